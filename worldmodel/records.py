"""What callers get back."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

# A confidence between these settles nothing.
DISBELIEVED, BELIEVED = 1 / 3, 2 / 3

Verdict = Literal["supported", "contradicted", "unknown"]

Cause = Literal[
    "created",
    "evidence_added",
    "evidence_retracted",
    "asserted_true",
    "asserted_false",
    "assertion_lifted",
    "metadata_changed",
    "belief_added",
    "belief_changed",
    "belief_deleted",
]


class Page[T](BaseModel):
    object: Literal["list"] = "list"
    data: list[T]
    has_more: bool = False


class Evidence(BaseModel):
    id: str
    text: str
    source: str | None
    context: str | None
    observed_at: datetime | None
    trust: float
    likelihood_if_true: float
    likelihood_if_false: float
    judged: bool = Field(description="Whether the judges gave the likelihoods.")
    created_at: datetime


class Related(BaseModel):
    id: str
    statement: str
    confidence: float


class Belief(BaseModel):
    id: str
    object: Literal["belief"] = "belief"
    namespace: str
    statement: str
    prior: float = Field(description="Its probability given other beliefs, before its evidence.")
    confidence: float
    asserted: bool | None
    evidence: list[Evidence]
    assumptions: list[Related]
    revised_by: list[Related] = Field(description="Newer beliefs that move its prior.")
    contradicts: list[Related] = Field(description="Beliefs that cannot be true along with it.")
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    score: float | None = Field(default=None, description="In a search, how well it matches.")


class Checked(BaseModel):
    claim: str
    verdict: Verdict
    beliefs: list[Related] = Field(description="Those behind the verdict.")


class Event(BaseModel):
    id: str
    at: datetime
    cause: Cause
    subject: str | None = Field(description="The id of the evidence or belief that caused it.")
    prior: float
    confidence: float


class Namespace(BaseModel):
    name: str
    beliefs: int
    evidence: int


class Deleted(BaseModel):
    id: str
    object: Literal["belief.deleted", "namespace.deleted", "source.deleted"]
    deleted: Literal[True] = True
    beliefs: int = Field(description="How many were deleted or, for a source, lost evidence.")
    evidence: int
