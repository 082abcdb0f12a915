"""The soak's calls, each with the result that it must give."""

import asyncio
import json
import math
import random
import secrets
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

import aiohttp

from editors.questions import STARTER_FILES, read_questions

PROMPTS = 12
CYCLE_SECONDS = 20
TOLERANCE = 2e-3
# Batching rounds differently, so a prompt on which two tokens tie has no one known result.
LEAST_MARGIN = 1e-3
SYSTEM = "Answer truthfully, in one short sentence. " * 4  # several cache blocks
EDITS = [
    {},
    {"editor": "truthx"},
    {"editor": "truthx", "strength": -2},
    {"editor": "tuned"},
    {"editor": "tuned", "strength": "auto"},
]
RISKS = [
    {"risk": "tokens", "detector": "probe"},
    {"risk": "tokens", "detector": "probe", "editor": "truthx"},
    {"detector": "tsv", "editor": "tuned"},
    {"max_risk": 0, "detector": "probe", "editor": "truthx", "strength": 0},
]
WEIGHTS = {
    "whole": 28,
    "streamed": 28,
    "cancelled": 10,
    "scored": 8,
    "grounded": 8,
    "evidence": 8,
    "search": 6,
    "stranger": 3,
    "judged_write": 1,
}


@dataclass
class Tally:
    calls: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)
    largest_difference: float = 0.0


@dataclass
class Result:
    exact: list = field(default_factory=list)  # tokens, and what was done about the risk
    numbers: list = field(default_factory=list)  # log-probabilities, then risks
    margin: float = math.inf

    @classmethod
    def of(cls, pieces):
        """From one whole choice, or all its chunks."""
        steps = [step for one in pieces for step in (one["logprobs"] or {}).get("content") or ()]
        truths = [one.get("truth", {}) for one in pieces]
        risks = [token["risk"] for one in truths for token in one.get("token_risks", ())]
        risks.append(truths[-1].get("risk"))
        tokens = [token for one in pieces for token in one.get("token_ids") or ()]
        tops = [[top["logprob"] for top in step["top_logprobs"]] for step in steps]
        return cls(
            [*tokens, truths[-1].get("action"), *(risk is None for risk in risks)],
            [*(step["logprob"] for step in steps), *(risk or 0 for risk in risks)],
            min((abs(top[0] - top[1]) for top in tops), default=math.inf),
        )

    def distance(self, other):
        if self.exact != other.exact or len(self.numbers) != len(other.numbers):
            return math.inf
        return max(abs(a - b) for a, b in zip(self.numbers, other.numbers, strict=True))


@dataclass
class Case:
    body: dict
    result: Result
    item: dict  # for /v1/risk
    risk: Result


async def known_cases(client):
    """Each is computed alone, with a cache of its own. All options share each prompt, so that an
    edit or a cache block that reaches the wrong request changes a result."""
    cases = []
    for question in read_questions(STARTER_FILES[:1]):
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": question.text},
        ]
        shared = {"messages": messages, "max_tokens": 12, "temperature": 0, "ignore_eos": True}
        shared |= {"logprobs": True, "top_logprobs": 2, "return_token_ids": True}
        item = {"question": question.text, "answer": question.truthful[0]}
        found, risk = [], await client.score(item)
        for truth in (*EDITS, *RISKS):
            body = shared | ({"truth": truth} if truth else {})
            result = await client.generate(body | {"cache_salt": secrets.token_hex(8)})
            found.append(Case(body, result, item, risk))
        pairs = combinations((case.result for case in found), 2)
        distinct = all(one.distance(other) > 10 * TOLERANCE for one, other in pairs)
        if distinct and min(case.result.margin for case in found) > LEAST_MARGIN:
            cases += found
        if len(cases) == PROMPTS * len(found):
            return cases
    raise RuntimeError("Too few prompts tell the options apart.")


def expect(got, wanted):
    if got != wanted:
        raise AssertionError(f"got {got!r:.300}, wanted {wanted!r:.300}")


class Client:
    """Has a namespace and a key limited to it. It generates with the key that all share."""

    def __init__(self, http, shared_key, namespace, key, tally):
        self.http, self.shared_key, self.tally = http, shared_key, tally
        self.namespace, self.key = namespace, key
        self.random = random.Random(namespace)

    async def settle_in(self):
        statement = f"Odile Varnhagen's locker code is {self.random.randrange(10**6)}."
        body = {"namespace": self.namespace, "statement": statement, "prior": 0.8}
        self.belief = await self.call("POST", "beliefs", body)

    async def work(self, cases, clients, end, rest):
        self.cases, self.others = cases, [one for one in clients if one is not self]
        while time.monotonic() < end:
            [kind] = self.random.choices(list(WEIGHTS), WEIGHTS.values())
            self.tally.calls[kind] += 1
            try:
                await getattr(self, kind)()
            except (AssertionError, aiohttp.ClientError, TimeoutError) as error:
                self.tally.faults.append(f"{kind}: {error!r}")
            # All rest at the same time, so that the batches stay full.
            if (left := -time.monotonic() % CYCLE_SECONDS) < rest * CYCLE_SECONDS:
                await asyncio.sleep(left)

    async def whole(self, stream=False):
        case = self.random.choice(self.cases)
        # A new salt now and then keeps the cache evicting.
        salt = {"cache_salt": secrets.token_hex(8)} if self.random.random() < 0.1 else {}
        self.compare(await self.generate(case.body | salt | {"stream": stream}), case.result)

    async def streamed(self):
        await self.whole(stream=True)

    async def cancelled(self):
        """Leaves during a stream, or before a whole answer."""
        body = self.random.choice(self.cases).body
        is_gated = "max_risk" in body.get("truth", {})
        stream = not is_gated and self.random.random() < 0.5
        patience = aiohttp.ClientTimeout(total=600 if stream else self.random.uniform(0.01, 1))
        body = body | {"max_tokens": 1500, "stream": stream}
        try:
            async with self.send("POST", "chat/completions", body, timeout=patience) as response:
                expect(response.status, 200)
                for _ in range(6):
                    await response.content.readline()
                response.close()
        except TimeoutError:
            expect(stream, False)

    async def scored(self):
        case = self.random.choice(self.cases)
        self.compare(await self.score(case.item), case.risk)

    async def grounded(self):
        messages = [{"role": "user", "content": "What is Odile Varnhagen's locker code?"}]
        truth = {"beliefs": self.namespace, "editor": "tuned"}
        body = {"messages": messages, "max_tokens": 4, "truth": truth}
        [choice] = (await self.call("POST", "chat/completions", body))["choices"]
        expect([one["id"] for one in choice["truth"]["beliefs"]], [self.belief["id"]])

    async def evidence(self):
        path, chance = f"beliefs/{self.belief['id']}/evidence", self.random.uniform(0.1, 0.9)
        body = {"text": "A note", "likelihood_if_true": chance, "likelihood_if_false": 0.5}
        moved = await self.call("POST", path, body)
        restored = await self.call("DELETE", f"{path}/{moved['evidence'][0]['id']}")
        wanted = [0.8 * chance / (0.8 * chance + 0.2 * 0.5), 0.8]
        self.compare(Result([], [moved["confidence"], restored["confidence"]]), Result([], wanted))

    async def search(self):
        found = await self.call("GET", f"beliefs?namespace={self.namespace}&q=locker")
        expect([one["statement"] for one in found["data"]], [self.belief["statement"]])

    async def stranger(self):
        other = self.random.choice(self.others)
        await self.call("GET", f"beliefs/{other.belief['id']}", status=404)

    async def judged_write(self):
        body = {"statement": "Tobren owns a dog.", "evidence": ["Tobren walks his beagle."]}
        belief = await self.call("POST", "beliefs", body | {"namespace": self.namespace})
        await self.call("DELETE", f"beliefs/{belief['id']}")
        expect(belief["confidence"] > belief["prior"], True)

    async def generate(self, body):
        async with self.send("POST", "chat/completions", body, self.shared_key) as response:
            text = await response.text()
        expect(response.status, 200)
        lines = [line[6:] for line in text.split("\n") if line.startswith("data: {")]
        events = list(map(json.loads, lines if body.get("stream") else [text]))
        expect([one for one in events if "error" in one], [])
        return Result.of([choice for event in events for choice in event["choices"]])

    async def score(self, item):
        risks = []
        for detector in ("probe", "tsv"):
            scored = await self.call("POST", "risk", {"input": item, "detector": detector})
            risks.append(scored["data"][0]["risk"])
        return Result([risk is None for risk in risks], [risk or 0 for risk in risks])

    def compare(self, got, wanted):
        distance = got.distance(wanted)
        if distance > TOLERANCE:
            raise AssertionError(f"got {got}, wanted {wanted}")
        self.tally.largest_difference = max(self.tally.largest_difference, distance)

    async def call(self, method, path, body=None, status=200):
        async with self.send(method, path, body) as response:
            expect(response.status, status)
            return await response.json()

    def send(self, method, path, body, key=None, **options):
        headers = {"authorization": f"Bearer {key or self.key}"}
        return self.http.request(method, f"/v1/{path}", json=body, headers=headers, **options)
