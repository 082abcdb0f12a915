import pytest
import torch

from editors.frozen import FrozenModel
from tests.support.tiny import make_model


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("tiny-llama"))


@pytest.fixture(scope="session")
def frozen(checkpoint):
    return FrozenModel(checkpoint, torch.device("cpu"), torch.float32)
