import pytest

from tests.support import keys
from tests.support.app import App
from tests.support.processes import TRUTHSERVE, running


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """The default model with its shipped editor, behind a full key and two limited ones."""
    features = ["--enable-scale-out", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    sizes = ["--max-body-bytes", 2**20, "--kv-cache-memory-bytes", 2**30]
    command = [*TRUTHSERVE, "--enforce-eager", *sizes, *features, *keys.FLAGS]
    stores = {"VLLM_ENABLE_RESPONSES_API_STORE": "1"}
    with running(command, tmp_path_factory.mktemp("default"), stores, "test-key") as server:
        yield server


@pytest.fixture
def app(server):
    return App(server)
