import os

import pytest
import torch

from editors.frozen import FrozenModel
from tests.support.processes import SHARE_OF_CORES
from tests.support.tiny import make_model


def pytest_configure():
    if "OMP_NUM_THREADS" in SHARE_OF_CORES:
        os.environ["OMP_NUM_THREADS"] = SHARE_OF_CORES["OMP_NUM_THREADS"]
        torch.set_num_threads(int(SHARE_OF_CORES["OMP_NUM_THREADS"]))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server go to one worker, so that it starts once."""
    for item in items:
        mode = getattr(item, "callspec", None) and item.callspec.params.get("engine")
        shared = item.path.parent.name if "server" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(str(mode or shared)))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("tiny-llama"))


@pytest.fixture(scope="session")
def frozen(checkpoint):
    return FrozenModel(checkpoint, torch.device("cpu"), torch.float32)
