import pytest

from tests.support.engines import MODES, engine_in
from tests.support.tiny import make_artifact, make_detector, make_model, make_tuned


@pytest.fixture(scope="package", params=MODES)
def engine(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    mode = MODES[request.param]
    checkpoint = make_model(folder / "model", mode.family)
    other_sites = ["model.layers.0.mlp", "model.layers.1.mlp"]
    artifacts = {
        "a": make_artifact(folder / "a", checkpoint, seed=1),
        "b": make_artifact(folder / "b", checkpoint, seed=2, sites=other_sites),
        "tuned": make_tuned(folder / "tuned", checkpoint),
        "probe": make_detector(folder / "probe", checkpoint, "probe"),
        "tsv": make_detector(folder / "tsv", checkpoint, "tsv"),
    }
    with engine_in(mode, folder, checkpoint, artifacts) as engine:
        yield engine
