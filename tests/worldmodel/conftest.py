import pytest

from tests.support.beliefs import DiceJudge, open_world


@pytest.fixture
def world(tmp_path):
    with open_world(tmp_path / "beliefs.db") as opened:
        yield opened


@pytest.fixture
def diced(world):
    world.judge = DiceJudge()
    return world
