"""Puts the world model's questions to the running engine, unsteered."""

import asyncio
import math
import secrets
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

import numpy as np
from vllm.inputs import tokens_input
from vllm.outputs import CompletionOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams

from editors.chat import Chat
from editors.conversation import Conversation, asking
from server.engine.client import Client
from worldmodel.errors import ModelFailure

# So that a large write leaves room in the engine's batches for other traffic.
MAX_IN_FLIGHT = 32


class Oracle:
    """Made on the event loop, and called from any other thread."""

    def __init__(self, client: Client, chat: Callable[[], Chat]) -> None:
        self.client, self.chat = client, chat
        self.loop = asyncio.get_running_loop()
        self.room = asyncio.Semaphore(MAX_IN_FLIGHT)
        # A cache of its own, or a client could learn stored text from its cached-token counts.
        self.salt = secrets.token_hex(16)

    def ask(self, prompts: Sequence[str]) -> list[float]:
        """The log-odds of yes over no: NaN for a prompt that is too long."""
        with _failing("judge", "Try again, or give the numbers yourself."):
            chat = self.chat()
            yes, no = chat.yes_and_no()
            if not (yes and no):
                return [math.nan] * len(prompts)
            tokens = [chat.prompt(asking(prompt)) for prompt in prompts]
            outputs = self._wait(
                self._generate(one, 1, logprob_token_ids=yes + no) for one in tokens
            )
            return [_log_odds(one, yes, no) if one else math.nan for one in outputs]

    def write(self, conversations: Sequence[Conversation], limits: Sequence[int]) -> list[str]:
        """The next turn of each, in at most so many tokens: empty for one that is too long."""
        with _failing("read", "Try again."):
            chat = self.chat()
            tokens = [chat.prompt(one) for one in conversations]
            outputs = self._wait(map(self._generate, tokens, limits))
            return [
                chat.text([t for t in one.token_ids if t not in chat.control]) if one else ""
                for one in outputs
            ]

    def _wait[T](self, work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        async def together() -> list[T]:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(one) for one in work]
            return [task.result() for task in tasks]

        answers = asyncio.run_coroutine_threadsafe(together(), self.loop)
        while not wait([answers], timeout=1).done and not self.loop.is_closed():
            pass
        return answers.result(timeout=0)

    async def _generate(
        self, prompt: list[int], limit: int, **sampling: Any
    ) -> CompletionOutput | None:
        if len(prompt) + limit > self.client.model_config.max_model_len:
            return None
        greedy = SamplingParams(
            max_tokens=limit,
            temperature=0,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
            **sampling,
        )
        request = (
            tokens_input(prompt, cache_salt=self.salt),
            greedy,
            f"judge-{secrets.token_hex(8)}",
        )
        async with self.room:
            [output] = [one async for one in self.client.stock_generate(*request)]
        return output.outputs[0]


def _log_odds(output: Any, yes: list[int], no: list[int]) -> float:
    [logprobs] = output.logprobs
    said_yes, said_no = (
        np.logaddexp.reduce([logprobs[t].logprob for t in ids]) for ids in (yes, no)
    )
    return float(said_yes - said_no)


@contextmanager
def _failing(job: str, cure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ModelFailure(
            f"The served model could not {job} this, so nothing was changed. {cure} "
            f"({error!r:.300})"
        ) from error
