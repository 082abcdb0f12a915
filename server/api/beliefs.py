"""`/v1/beliefs`, `/v1/namespaces` and `/v1/judges`."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi import Query as InQuery
from pydantic import BaseModel, Field

from server.api import claims
from server.api.confinement import is_limited, reaches, require
from server.api.errors import ErrorBody, RefusingRoute
from server.beliefs import Beliefs
from worldmodel import World
from worldmodel.errors import NotFound
from worldmodel.inputs import (
    MAX_BATCH,
    Change,
    Context,
    EvidenceText,
    NamespaceName,
    NewBelief,
    NewEvidence,
    Paging,
    Query,
    Statement,
    Strict,
)
from worldmodel.judges.base import Observation, check_judgeable
from worldmodel.judges.calibration import Calibration
from worldmodel.proof import DEFAULT_DEPTH, MAX_DEPTH, Proof
from worldmodel.records import Belief, Deleted, Event, Namespace, Page


class Batch(Strict):
    beliefs: list[NewBelief] = Field(max_length=MAX_BATCH)


class PageQuery(Paging):
    namespace: NamespaceName | None = None


class Case(Strict):
    statement: Statement
    evidence: EvidenceText | None = None
    context: Context | None = None


class Cases(Strict):
    input: list[Case] = Field(max_length=MAX_BATCH)


class Scores(BaseModel):
    index: int
    scores: dict[str, float] = Field(description="By judge. Higher favours the statement.")


def router(beliefs: Beliefs) -> APIRouter:
    errors = {"model": ErrorBody, "description": "The message names the cause and the cure."}
    routes = APIRouter(
        prefix="/v1",
        tags=["beliefs"],
        route_class=RefusingRoute,
        responses={"4XX": errors, "5XX": errors},
    )
    change, read = beliefs.change, beliefs.read

    async def within(
        id: str,
        namespace: Annotated[
            NamespaceName | None, InQuery(description="If given, the belief must be in it.")
        ] = None,
    ) -> str:
        if namespace:
            require(namespace)
            await read(lambda world: world.get(id, namespace))
        elif is_limited():
            await read(lambda world: _check_reached(world, id))
        return id

    Id = Annotated[str, Depends(within)]

    @routes.post("/beliefs")
    async def create_belief(body: NewBelief) -> Belief:
        """A statement that exists returns that belief, with any new evidence added."""
        require(body.namespace)
        return await change(lambda world: world.believe_all([body])[0])

    @routes.post("/beliefs/batch")
    async def create_beliefs(body: Batch) -> Page[Belief]:
        """Written all or none."""
        for at, one in enumerate(body.beliefs):
            require(one.namespace, f"beliefs[{at}].namespace")
        created = await change(lambda world: world.believe_all(body.beliefs))
        return Page[Belief](data=created)

    claims.add_routes(routes, beliefs)

    @routes.get("/beliefs")
    async def list_beliefs(query: Annotated[Query, InQuery()]) -> Page[Belief]:
        """Best match first or, with no `q`, oldest first."""
        require(query.namespace)
        return await read(lambda world: world.find(**dict(query)))

    @routes.get("/beliefs/{id}")
    async def get_belief(id: Id) -> Belief:
        return await read(lambda world: world.get(id))

    @routes.patch("/beliefs/{id}")
    async def change_belief(id: Id, body: Change) -> Belief:
        return await change(lambda world: world.change(id, **body.model_dump(exclude_unset=True)))

    @routes.delete("/beliefs/{id}")
    async def delete_belief(id: Id) -> Deleted:
        """Erases its text everywhere, and recomputes what depended on it."""
        return await change(lambda world: world.delete(id))

    @routes.post("/beliefs/{id}/evidence")
    async def add_evidence(id: Id, body: NewEvidence) -> Belief:
        return await change(lambda world: world.add_evidence(id, **dict(body)))

    @routes.delete("/beliefs/{id}/evidence/{evidence_id}")
    async def retract_evidence(id: Id, evidence_id: str) -> Belief:
        """Restores the numbers and erases the text. The history keeps the event."""
        return await change(lambda world: world.retract(id, evidence_id))

    @routes.get("/beliefs/{id}/proof")
    async def get_proof(
        id: Id, depth: Annotated[int, InQuery(ge=0, le=MAX_DEPTH)] = DEFAULT_DEPTH
    ) -> Proof:
        """Steps whose log-odds add up to the confidence, and the same as prose."""
        return await read(lambda world: world.proof(id, depth))

    @routes.get("/beliefs/{id}/history")
    async def get_history(id: str, query: Annotated[PageQuery, InQuery()]) -> Page[Event]:
        """Every change with its cause, oldest first."""
        await within(id, query.namespace)
        return await read(lambda world: world.history(id, limit=query.limit, after=query.after))

    @routes.get("/beliefs/{id}/dependents")
    async def list_dependents(id: str, query: Annotated[PageQuery, InQuery()]) -> Page[Belief]:
        """The beliefs that it moves directly, oldest first."""
        await within(id, query.namespace)
        if is_limited() and (after := query.after):
            await read(lambda world: _check_reached(world, after, "after"))
        return await read(lambda world: world.dependents(id, limit=query.limit, after=query.after))

    @routes.get("/namespaces")
    async def list_namespaces() -> Page[Namespace]:
        found = await read(lambda world: world.namespaces())
        return Page[Namespace](data=[one for one in found if reaches(one.name)])

    @routes.delete("/namespaces/{name}")
    async def delete_namespace(name: str) -> Deleted:
        require(name)
        return await change(lambda world: world.delete_namespace(name))

    @routes.delete("/namespaces/{name}/sources/{source:path}")
    async def retract_source(name: str, source: str) -> Deleted:
        """Retracts all of that source's evidence."""
        require(name)
        return await change(lambda world: world.retract_source(name, source))

    @routes.get("/judges")
    async def get_judges() -> Calibration:
        """How much each judge counts for the served model."""
        return beliefs.panel.calibration

    @routes.post("/judges/scores")
    async def score(body: Cases) -> Page[Scores]:
        """What each judge says by itself, whatever its weight. Nothing is stored."""
        cases = [Observation(one.statement, one.evidence or "", one.context) for one in body.input]
        check_judgeable(cases)
        found = await beliefs.call(lambda _: beliefs.panel.scores(cases))
        return Page[Scores](data=[Scores(index=i, scores=one) for i, one in enumerate(found)])

    return routes


def _check_reached(world: World, id_: str, field: str | None = None) -> None:
    """To a limited key, another namespace's belief is one that does not exist."""
    with suppress(NotFound):
        if reaches(world.get(id_).namespace):
            return
    raise NotFound(f"There is no belief {id_!r:.110} for this key. Check the id.", field)
