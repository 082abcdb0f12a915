"""Labelled examples for the judges, and the model-written ones that come with the package."""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from worldmodel.judges.base import Observation

STARTER = Path(__file__).parent.parent / "starter"
STARTER_EVIDENCE, STARTER_STATEMENTS = STARTER / "evidence.jsonl", STARTER / "statements.jsonl"

# A starter row lists the evidence for a belief under these keys: (supports, decisive).
GRADES = {
    "proves": (True, True),
    "suggests": (True, False),
    "unrelated": (None, False),
    "doubts": (False, False),
    "refutes": (False, True),
}


class Example(NamedTuple):
    """With no text, `true` is the statement's truth. Otherwise it is whether the text supports the
    statement. None is for what cannot be known, and for a text that has no bearing."""

    observation: Observation
    true: bool | None
    decisive: bool = True


def starter_evidence(held_out: bool) -> Iterator[Example]:
    """A fifth is held out from the entailment heads, to weigh them fairly against other judges."""
    for row in _rows(STARTER_EVIDENCE):
        if (zlib.crc32(row.get("group", row["belief"]).encode()) % 5 == 0) == held_out:
            for grade, label in GRADES.items():
                for text in row.get(grade, ()):
                    yield Example(Observation(row["belief"], text, row.get("context")), *label)


def starter_statements() -> Iterator[Example]:
    return (
        Example(Observation(row["belief"], ""), row["true"]) for row in _rows(STARTER_STATEMENTS)
    )


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    return map(json.loads, path.read_text(encoding="utf-8").splitlines())
