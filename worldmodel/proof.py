"""Why a belief has its confidence, as a tree and as prose."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import BaseModel, Field
from sqlite_utils import Database

from worldmodel import views
from worldmodel.bayes import logit, moved
from worldmodel.graph import Graph
from worldmodel.inference import Link, Node, settle
from worldmodel.records import Belief, Evidence

DEFAULT_DEPTH, MAX_DEPTH = 3, 16
MAX_BELIEFS = 200

StepKind = Literal["start", "assumption", "revision", "evidence", "contradiction", "assertion"]


class Step(BaseModel):
    kind: StepKind
    id: str | None = Field(default=None, description="Of the evidence or the other belief.")
    text: str | None = None
    reason: str
    log_odds: float | None = Field(description="What it adds. Null for an assertion.")
    confidence: float = Field(description="After this step.")
    numbers: dict[str, float] = Field(default={}, description="What it was worked out from.")
    proof: "Tree | None" = Field(
        default=None, description="The other belief's, unless it is too deep or given elsewhere."
    )


class Tree(BaseModel):
    id: str
    statement: str
    prior: float
    confidence: float
    steps: list[Step]


class Proof(Tree):
    object: Literal["belief.proof"] = "belief.proof"
    prose: str


def prove(db: Database, seq: int, depth: int) -> Proof:
    graph = Graph(db)
    root, others = _tree(graph, seq)
    trees, shown = [root], {seq}
    waiting = deque((step, other, 1) for step, other in others)
    while waiting and len(trees) < MAX_BELIEFS:
        step, seq, level = waiting.popleft()
        if level <= depth and seq not in shown:
            step.proof, others = _tree(graph, seq)
            trees.append(step.proof)
            shown.add(seq)
            waiting += [(step, other, level + 1) for step, other in others]
    return Proof(**dict(root), prose="\n\n".join(map(_prose, trees)))


def _tree(graph: Graph, seq: int) -> tuple[Tree, list[tuple[Step, int]]]:
    graph.load_with_sources([seq])
    node, [belief] = graph.nodes[seq], views.beliefs(graph.db, [seq])
    [judged] = graph.db.execute("select judged from beliefs where seq = ?", [seq]).fetchone()
    reason = "as the judges estimate" if judged else "as given"
    steps = [Step(kind="start", reason=reason, log_odds=logit(node.start), confidence=node.start)]
    shift, others = 0.0, []
    for step, other in _steps(graph, node, belief):
        shift += step.log_odds or 0.0
        step.confidence = moved(node.start, shift)
        steps.append(step)
        others += [(step, other)] if other else []
    if node.asserted is not None:
        reason = f"it is asserted {'true' if node.asserted else 'false'}"
        steps.append(
            Step(kind="assertion", reason=reason, log_odds=None, confidence=node.confidence)
        )
    return Tree(**belief.model_dump(include=set(Tree.model_fields)), steps=steps), others


def _steps(graph: Graph, node: Node, belief: Belief) -> Iterator[tuple[Step, int | None]]:
    related = {one.id: one for one in belief.assumptions + belief.revised_by + belief.contradicts}
    exclusion = settle(node, graph.nodes)
    shifts = dict(node.influences())
    for link in node.links:
        if link.kind != "rival":
            other = related[graph.ids[link.source]]
            yield _link_step(link, other.id, other.statement, shifts), link.source
    evidence = {one.id: one for one in belief.evidence}
    ledger = node.ledger
    for entry, *weighed in zip(ledger.entries, ledger.counted, ledger.shifts, strict=True):
        yield _evidence_step(evidence[entry.id], entry.shift, *weighed), None
    if exclusion.rival:
        rival = related[graph.ids[exclusion.rival]]
        reason = "it contradicts this" + (", on newer evidence" if exclusion.overtaken else "")
        step = Step(
            kind="contradiction",
            id=rival.id,
            text=rival.statement,
            reason=reason,
            log_odds=exclusion.shift,
            confidence=0,
        )
        yield step, exclusion.rival


def _link_step(link: Link, id_: str, statement: str, shifts: Mapping[Link, float]) -> Step:
    numbers = {"log_odds_if_true": link.if_true, "log_odds_if_false": link.if_false}
    if link.heard is None:
        reason = "it is counted as evidence instead"
    else:
        numbers["probability"] = link.heard
        side = "for" if link.if_true > link.if_false else "against"
        reason = f"it would count {side} this, and is {link.heard:.1%} likely on other grounds"
    return Step(
        kind="revision" if link.kind == "later" else "assumption",
        id=id_,
        text=statement,
        reason=reason,
        log_odds=shifts.get(link, 0.0),
        confidence=0,
        numbers=numbers,
    )


def _evidence_step(evidence: Evidence, alone: float, counted: float, shift: float) -> Step:
    ratio = evidence.likelihood_if_true / evidence.likelihood_if_false
    side = "true" if ratio > 1 else "false"
    reasons = [
        "it has no bearing on this"
        if ratio == 1
        else f"it is {max(ratio, 1 / ratio):.3g} times as likely if this is {side}"
    ]
    reasons += [f"its source has a trust of {evidence.trust:g}"] * (evidence.trust < 1)
    reasons += ["it repeats its source"] * (counted != alone)
    reasons += ["newer evidence contradicts it"] * (shift != counted)
    return Step(
        kind="evidence",
        id=evidence.id,
        text=evidence.text,
        reason="; ".join(reasons),
        log_odds=shift,
        confidence=0,
        numbers=evidence.model_dump(include={"likelihood_if_true", "likelihood_if_false", "trust"}),
    )


def _prose(tree: Tree) -> str:
    """Points are differences of the rounded figures, so that they add up as printed."""
    labels = {"revision": "The newer belief", "contradiction": "The belief", "assertion": ""}
    start, *rest = tree.steps
    at = round(start.confidence * 1000)
    lines = [
        f"{_quoted(tree.statement)} is {round(tree.confidence * 1000) / 10}% likely.",
        f"It starts at {at / 10}%, {start.reason}.",
    ]
    for step in rest:
        before, at = at, round(step.confidence * 1000)
        label = labels.get(step.kind, f"The {step.kind}")
        cause = (
            f"{label} {_quoted(step.text)}: {step.reason}"
            if step.text
            else step.reason.capitalize()
        )
        lines.append(f"{(at - before) / 10:+} points, to {at / 10}%. {cause}.")
    return "\n".join(lines)


def _quoted(text: str) -> str:
    """On one line, so that stored text cannot pass for a step."""
    return json.dumps(" ".join(text.split()), ensure_ascii=False)
