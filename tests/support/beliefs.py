"""Quick stand-ins for the models, so that the arithmetic and the store can be tested in bulk."""

import random
from functools import cache

import numpy as np

from worldmodel import World
from worldmodel.graph import recompute
from worldmodel.judges.base import Effect, Relation, Rulings
from worldmodel.text import digest, words

FOR = {"likelihood_if_true": 0.9, "likelihood_if_false": 0.1}
AGAINST = {"likelihood_if_true": 0.1, "likelihood_if_false": 0.9}
SUPPORTS = Relation(Effect(2, -2), Effect(2, -2))
CONTRADICTS = Relation(contradictory=True)


class WordEmbedder:
    """Texts are as near as the words that they share."""

    def __init__(self, name="words", dimension=64):
        self.name, self.dimension = name, dimension

    def embed(self, texts):
        sums = np.array([sum(_vector(w, self.dimension) for w in sorted(words(t))) for t in texts])
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


@cache
def _vector(word, dimension):
    return np.random.default_rng(int.from_bytes(digest(word))).normal(size=dimension)


class FixedJudge:
    """Even priors, and the same relation between any two neighbours."""

    def __init__(self, relation=None):
        self.relation, self.dockets = relation or Relation(), []

    def equivalent(self, pairs):
        return [False] * len(pairs)

    def rule(self, docket):
        self.dockets.append(docket)
        return Rulings(
            {one: self.prior(one) for one in docket.statements},
            {one: self.likelihoods(one) for one in docket.observations},
            {pair: self.relate(pair) for pair in docket.pairs},
        )

    def prior(self, statement):
        return 0.5

    def likelihoods(self, observation):
        return 0.8, 0.2

    def relate(self, pair):
        return self.relation


class DiceJudge(FixedJudge):
    """Arbitrary rulings, but always the same for the same question."""

    def prior(self, statement):
        return random.Random(statement).uniform(0.1, 0.9)

    def likelihoods(self, observation):
        dice = random.Random(repr(observation))
        return dice.uniform(0.02, 0.98), dice.uniform(0.02, 0.98)

    def relate(self, pair):
        dice = random.Random(repr(pair))
        effects = (Effect(dice.uniform(-3, 3), dice.uniform(-3, 0)) for _ in range(2))
        return Relation(*effects, contradictory=dice.random() < 0.2)


def open_world(path, judge=None):
    return World(path, judge or FixedJudge(), WordEmbedder())


def everything(world, namespace="default"):
    return world.find(namespace=namespace, limit=1000).data


def numbers(world, namespace="default"):
    return {one.statement: (one.prior, one.confidence) for one in everything(world, namespace)}


def recompute_from_scratch(world):
    with world.store.writing() as db:
        db.execute("update links set heard = 0.123")
        db.execute("update beliefs set prior = 0.123, exclusion = -1.23, confidence = 0.123")
        recompute(db, [(seq, None) for (seq,) in db.execute("select seq from beliefs").fetchall()])


def random_evidence(dice):
    given = dice.choice([FOR, AGAINST, {}])
    return given | {
        "text": f"sign {dice.randrange(12)} {list(given.values())}",
        "source": dice.choice([None, "ann", "bob"]),
        "observed_at": f"202{dice.randrange(4)}-01-01",
    }


def churn(world, dice, steps):
    """Every kind of change, at random. Yields after each."""
    for step in range(steps):
        known = everything(world)
        one = dice.choice(known) if known else None
        action = dice.choice("nnneeeardds") if len(known) > 3 else "n"
        if action == "n":
            world.believe(
                f"the {dice.choice(['red', 'blue'])} {dice.choice(['door', 'car'])} is n{step}",
                prior=dice.choice([None, None, dice.uniform(0.01, 0.99)]),
                assumptions=dice.choice([None, None, [one.id] if one else []]),
                evidence=[random_evidence(dice) for _ in range(dice.randrange(3))],
                metadata={"step": step},
            )
        elif action == "e":
            world.add_evidence(one.id, **random_evidence(dice))
        elif action == "a":
            world.change(one.id, asserted=dice.choice([True, False, None]))
        elif action == "r" and one.evidence:
            world.retract(one.id, dice.choice(one.evidence).id)
        elif action == "d" and dice.random() < 0.4:
            world.delete(one.id)
        elif action == "s" and dice.random() < 0.3:
            world.retract_source("default", "ann")
        yield
