import pytest

from tests.support.engines import MODES, engine_in
from tests.support.tiny import make_lineup, make_model

pytest.register_assert_rewrite("tests.support.risks")


@pytest.fixture(scope="package", params=MODES)
def engine(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    mode = MODES[request.param]
    checkpoint = make_model(folder / "model", mode.family)
    with engine_in(mode, folder, checkpoint, make_lineup(folder, checkpoint)) as engine:
        yield engine
