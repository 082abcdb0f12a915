import pytest

from tests.support.app import App
from tests.support.processes import TRUTHSERVE, running


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """The default model with its shipped editor, behind a key."""
    features = ["--enable-scale-out", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    command = [*TRUTHSERVE, "--enforce-eager", "--max-body-bytes", 2**20, *features]
    with running(command, tmp_path_factory.mktemp("default"), key="test-key") as server:
        yield server


@pytest.fixture
def app(server):
    return App(server)
