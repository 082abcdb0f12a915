import pytest
import torch


@pytest.fixture(scope="package", autouse=True)
def needs_a_gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
