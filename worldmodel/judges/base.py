"""What the world model asks of a judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from worldmodel.errors import Invalid

MAX_JUDGED_CHARACTERS = 200_000  # minutes of work on a CPU

Stance = Literal["entails", "supports", "refutes", "neither"]


class Observation(NamedTuple):
    statement: str
    text: str
    context: str | None = None


def check_judgeable(observations: Sequence[Observation]) -> None:
    if sum(len(one.text) + len(one.context or "") for one in observations) > MAX_JUDGED_CHARACTERS:
        raise Invalid(
            f"One call can have {MAX_JUDGED_CHARACTERS} characters of evidence judged. Split it.",
            "evidence",
        )


class Pair(NamedTuple):
    newer: str
    older: str


class Effect(NamedTuple):
    """How one belief's log-odds shift if another is true, and if it is false."""

    if_true: float = 0.0
    if_false: float = 0.0


class Relation(NamedTuple):
    on_newer: Effect = Effect()
    on_older: Effect = Effect()
    contradictory: bool = False


@dataclass
class Docket:
    """All the questions of one write, so that they run as one batch."""

    statements: list[str] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)


@dataclass(frozen=True)
class Rulings:
    priors: Mapping[str, float]
    likelihoods: Mapping[Observation, tuple[float, float]]  # if the statement is true, and false
    relations: Mapping[Pair, Relation]


class Judge(Protocol):
    """Raises `ModelFailure` when it cannot answer."""

    def equivalent(self, pairs: Sequence[Pair]) -> list[bool]:
        """Whether the statements of each pair entail each other."""

    def rule(self, docket: Docket) -> Rulings: ...

    def stances(self, observations: Sequence[Observation]) -> Mapping[Observation, Stance]:
        """Which way each text settles its statement, if it does."""
