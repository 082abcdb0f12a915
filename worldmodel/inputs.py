"""What callers send, with its limits."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    model_validator,
)

from worldmodel.text import digest, wording

DEFAULT_NAMESPACE = "default"
MAX_STATEMENT = 1000
MAX_EVIDENCE = 1000  # on one belief, and in one write
MAX_BATCH = 256
MAX_RESULTS = 1000
MAX_METADATA_BYTES = 16 * 2**10
MAX_METADATA_DEPTH = 16


def _check_namespace(name: str) -> str:
    if "/" in name or not name.isprintable() or not name.strip(". "):
        raise ValueError("use a printable name with no slash, and more than dots or spaces")
    return name


def check_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    level: Sequence[Any] = [metadata]
    for _ in range(MAX_METADATA_DEPTH):
        groups = (one.values() if isinstance(one, dict) else one for one in level)
        level = [one for group in groups for one in group if isinstance(one, dict | list)]
    if level:
        raise ValueError(f"it is nested more than {MAX_METADATA_DEPTH} deep. Flatten it")
    try:
        size = len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError):
        raise ValueError("use only JSON values, finite numbers and whole characters") from None
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"it is over {MAX_METADATA_BYTES} bytes. Store less")
    return metadata


def _check_not_a_day_count(given: Any) -> Any:
    """A year or a spreadsheet's day number would pass for Unix seconds in the early 1970s."""
    if re.fullmatch(r"\d{1,8}(\.\d*)?", str(given)):
        raise ValueError(f"{given} is ambiguous. Write a date such as 2024-05-01")
    return given


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("use a time between the years 1 and 9999") from None


def _text(longest: int, shortest: int = 1) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=shortest, max_length=longest)


Statement = Annotated[str, _text(MAX_STATEMENT)]
EvidenceText = Annotated[str, _text(8000)]
Context = Annotated[str, _text(4000, 0)]
Id = Annotated[str, _text(100)]
Source = Annotated[str, _text(500)]
NamespaceName = Annotated[
    str, Field(min_length=1, max_length=200), AfterValidator(_check_namespace)
]
Probability = Annotated[float, Field(gt=0, lt=1)]
Metadata = Annotated[dict[str, Any], AfterValidator(check_metadata)]
Time = Annotated[datetime, BeforeValidator(_check_not_a_day_count), AfterValidator(_in_utc)]


class Strict(BaseModel):
    """Refuses unknown fields, and reads null as leaving a field out."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class NewEvidence(Strict):
    text: EvidenceText
    source: Source | None = None
    context: Context | None = Field(
        default=None, description="The conversation, or why the source is trusted."
    )
    observed_at: Time | None = Field(default=None, description="With no zone, in UTC.")
    trust: float = Field(default=1.0, ge=0, le=1)
    likelihood_if_true: Probability | None = None
    likelihood_if_false: Probability | None = None

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.likelihood_if_true is None) != (self.likelihood_if_false is None):
            raise ValueError("give both likelihood_if_true and likelihood_if_false, or neither")
        return self

    @property
    def likelihoods(self) -> tuple[float, float] | None:
        if self.likelihood_if_true is None or self.likelihood_if_false is None:
            return None
        return self.likelihood_if_true, self.likelihood_if_false

    @property
    def identity(self) -> bytes:
        """Equal for evidence that is sent again."""
        when = self.observed_at.isoformat() if self.observed_at else None
        return digest(wording(self.text), self.source, when, wording(self.context or ""))


def _as_evidence(given: Any) -> Any:
    return {"text": given} if isinstance(given, str) else given


EvidenceOrText = Annotated[
    NewEvidence, BeforeValidator(_as_evidence, json_schema_input_type=NewEvidence | str)
]


class NewBelief(Strict):
    statement: Statement
    namespace: NamespaceName = DEFAULT_NAMESPACE
    prior: Probability | None = Field(
        default=None, description="Its probability while any named assumptions hold."
    )
    evidence: list[EvidenceOrText] = Field(default=[], max_length=MAX_EVIDENCE)
    assumptions: list[Id] | None = Field(
        default=None, max_length=32, description="Belief ids. Otherwise they are found by search."
    )
    metadata: Metadata = {}


class Change(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    asserted: StrictBool | None = Field(default=None, description="Null lifts an assertion.")
    metadata: Metadata | None = Field(default=None, description="Replaces the whole of it.")


class Paging(Strict):
    limit: int = Field(default=100, ge=1, le=MAX_RESULTS)
    after: Id | None = Field(default=None, description="The last id of the page before.")


class Query(Paging):
    namespace: NamespaceName = DEFAULT_NAMESPACE
    q: Annotated[str, _text(MAX_STATEMENT, 0)] | None = Field(
        default=None, description="Search by meaning and by keyword."
    )
    min_confidence: float = Field(default=0.0, ge=0, le=1)


def explained(error: ValidationError) -> str:
    """The first problem, as a sentence that starts with its field."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    return f"{field}{': ' if field else ''}{problem['msg'].removeprefix('Value error, ')}."
