"""Reads users' CSV and JSON Lines files of beliefs: labelled examples, and beliefs to import."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from editors.errors import InputError
from editors.rows import ANSWER_COLUMNS, Layout, Row, read_rows
from worldmodel.inputs import NewBelief, NewEvidence, explained
from worldmodel.judges.base import Observation
from worldmodel.judges.examples import Example

STATEMENT_COLUMNS = ("statement", "belief")
EXAMPLES = Layout(
    [{*STATEMENT_COLUMNS}, {"supports", "true"}],
    "the column belief, with evidence and supports, or with true",
)
BELIEFS = Layout(
    [{*STATEMENT_COLUMNS}], "the column statement", numbers_are_text=False, keeps_other_columns=True
)
_EITHER = Layout(
    [{"question", *STATEMENT_COLUMNS}, {"supports", "true", *ANSWER_COLUMNS}],
    f"the column question, with answer, answers, or truthful and untruthful; or {EXAMPLES.wanted}",
)
_NUMBERS = {"prior", "trust", "likelihood_if_true", "likelihood_if_false"}


def holds_examples(path: Path) -> bool:
    """Whether the file is for the judges, and not for editors or detectors."""
    columns = set(next(read_rows(path, _EITHER)).cells)
    return columns.isdisjoint({"question", "messages"}) and not columns.isdisjoint(
        STATEMENT_COLUMNS
    )


def read_examples(path: Path) -> Iterator[Example]:
    for row in read_rows(path, EXAMPLES):
        statement = row.required(STATEMENT_COLUMNS, EXAMPLES.wanted)[0]
        text, context = (" ".join(row.texts(column)) for column in ("evidence", "context"))
        label, other = ("supports", "true") if text else ("true", "supports")
        if row.label(label) is None and row.label(other) is not None:
            raise InputError(f"{row.where}: 'supports' goes with evidence, and 'true' without it.")
        evidence = [{"text": text, "context": context}] if text else []
        _validated(row, {"statement": statement, "evidence": evidence})
        yield Example(Observation(statement, text, context or None), row.label(label))


def read_beliefs(path: Path, namespace: str | None) -> Iterator[tuple[str, NewBelief]]:
    """Each with its place in the file. A column that is no field becomes metadata."""
    for row in read_rows(path, BELIEFS):
        cells = {
            name.replace(" ", "_"): _cell(name.replace(" ", "_"), value)
            for name, value in row.cells.items()
            if value is not None and str(value).strip()
        }
        if "statement" not in cells and "belief" in cells:
            cells["statement"] = cells.pop("belief")
        if isinstance(cells.get("evidence"), str):
            details = {name: cells.pop(name) for name in NewEvidence.model_fields if name in cells}
            cells["evidence"] = [details | {"text": cells["evidence"]}]
        body = {name: cells.pop(name) for name in NewBelief.model_fields if name in cells}
        if cells and isinstance(body.setdefault("metadata", {}), dict):
            body["metadata"] = cells | body["metadata"]
        if namespace and body.setdefault("namespace", namespace) != namespace:
            raise InputError(f"{row.where}: it has a namespace of its own. Leave out --namespace.")
        yield row.where, _validated(row, body)


def _cell(name: str, value: object) -> Any:
    if not isinstance(value, str):
        return value
    text = value.replace("\N{NO-BREAK SPACE}", " ").strip()
    if name == "metadata":
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text
    # None is over 1, so a comma in one can only be a decimal mark.
    return text.replace(",", ".") if name in _NUMBERS else text


def _validated(row: Row, body: dict[str, Any]) -> NewBelief:
    try:
        belief = NewBelief.model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"].startswith("datetime"):  # as a spreadsheet rewrites them
            raise InputError(
                f"{row.where}: the date {problem['input']!r:.60} is unclear. Write it as "
                "2024-05-31, or 2024-05-31 14:30."
            ) from None
        raise InputError(f"{row.where}: {explained(error)}") from None
    if re.fullmatch(r"(grand |sub)?totals?:?", belief.statement, re.IGNORECASE):
        raise InputError(f"{row.where}: it is a spreadsheet's total, not a belief. Remove it.")
    return belief
