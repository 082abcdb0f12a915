"""What the serving benchmark sends, and how one round of it is timed."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import NamedTuple

import aiohttp
import numpy as np
import torch
from vllm.benchmarks.lib.endpoint_request_func import (
    RequestFuncInput,
    async_request_openai_chat_completions,
)

from editors.precision import has_fast_bfloat16
from editors.questions import STARTER_FILES, read_questions

LONG_WORDS = 380  # about 500 tokens
QUESTIONS = [question.text for question in read_questions(STARTER_FILES)]


class Timing(NamedTuple):
    throughput: float  # tokens a second
    first_token: float  # seconds, as a mean over the requests
    between_tokens: float


def dtype_flags():
    """truthserve's default, which stock vLLM has to be told."""
    is_slow = not (torch.cuda.is_available() or has_fast_bfloat16(torch.device("cpu")))
    return ["--dtype", "float32" if is_slow else "auto"]


def filler():
    return " ".join(" ".join(random.sample(QUESTIONS, LONG_WORDS)).split()[:LONG_WORDS])


class Workload(NamedTuple):
    requests: int
    rounds: int
    long: bool = False
    system: str | None = None

    def chats(self):
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [
            [*system, {"role": "user", "content": f"{filler()}\n\n{one}" if self.long else one}]
            for one in random.sample(QUESTIONS, self.requests)
        ]


class Served(NamedTuple):
    """One kind of traffic to one server."""

    server: object
    body: Callable[[int], dict] = lambda number: {}  # of each request, by its number

    def __call__(self, chats, tokens):
        # A cache of its own, or the kind that goes first would fill it for the rest.
        salt = str(time.monotonic_ns())
        if chats[0][0]["role"] == "system":
            salt = "shared"
            chats = [[system, _unseen(question)] for system, question in chats]
        return asyncio.run(self._time(chats, tokens, salt))

    async def _time(self, chats, tokens, salt):
        requests = [
            RequestFuncInput(
                "",
                f"{self.server.url}/v1/chat/completions",
                prompt_len=0,
                output_len=tokens,
                model="",
                extra_body={"temperature": 0, "cache_salt": salt, **self.body(number)},
                ignore_eos=True,
                chat_messages=chat,
            )
            for number, chat in enumerate(chats)
        ]
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
            started = time.perf_counter()
            outputs = await asyncio.gather(
                *(async_request_openai_chat_completions(one, session) for one in requests)
            )
            seconds = time.perf_counter() - started
        for one in outputs:
            assert one.success and one.output_tokens == tokens, one.error
        return Timing(
            len(chats) * tokens / seconds,
            np.mean([one.ttft for one in outputs]),
            np.mean([(one.latency - one.ttft) / (tokens - 1) for one in outputs]),
        )


def _unseen(question):
    """Opens on a number of fixed length, so that only the system prompt is cached."""
    return question | {"content": f"{random.randrange(1000, 10_000)}. {question['content']}"}
