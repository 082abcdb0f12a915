import pytest

from tests.support.engines import MODES, PROMPTS, engine_in
from tests.support.tiny import make_lineup, make_model

pytest.register_assert_rewrite("tests.support.risks")


@pytest.fixture(autouse=True)
def own_prompts(request):
    """Or they would depend on which tests ran earlier on this worker."""
    PROMPTS.seed(request.node.name)


@pytest.fixture(scope="package", params=MODES)
def engine(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    mode = MODES[request.param]
    checkpoint = make_model(folder / "model", mode.family)
    with engine_in(mode, folder, checkpoint, make_lineup(folder, checkpoint)) as engine:
        yield engine
