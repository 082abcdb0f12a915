"""Puts the judges' yes-or-no questions to the running engine, unsteered."""

import asyncio
import math
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import wait

import numpy as np
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, SamplingParams

from editors.chat import Chat
from editors.conversation import asking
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

    def __call__(self, prompts: Sequence[str]) -> list[float]:
        try:
            chat = self.chat()
            tokens = [chat.prompt(asking(prompt)) for prompt in prompts]
            answers = asyncio.run_coroutine_threadsafe(
                self._all(tokens, *chat.yes_and_no()), self.loop
            )
            while not wait([answers], timeout=1).done and not self.loop.is_closed():
                pass
            return answers.result(timeout=0)
        except Exception as error:
            raise ModelFailure(
                f"The served model could not judge this, so nothing was changed. Try again, or "
                f"give the numbers yourself. ({error!r:.300})"
            ) from error

    async def _all(
        self, prompts: Sequence[list[int]], yes: list[int], no: list[int]
    ) -> list[float]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._one(prompt, yes, no)) for prompt in prompts]
        return [task.result() for task in tasks]

    async def _one(self, prompt: list[int], yes: list[int], no: list[int]) -> float:
        if len(prompt) >= self.client.model_config.max_model_len or not (yes and no):
            return math.nan
        one_token = SamplingParams(
            max_tokens=1,
            temperature=0,
            logprob_token_ids=yes + no,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        request = (
            tokens_input(prompt, cache_salt=self.salt),
            one_token,
            f"judge-{secrets.token_hex(8)}",
        )
        async with self.room:
            [output] = [one async for one in self.client.stock_generate(*request)]
        [logprobs] = output.outputs[0].logprobs
        said_yes, said_no = (
            np.logaddexp.reduce([logprobs[t].logprob for t in ids]) for ids in (yes, no)
        )
        return float(said_yes - said_no)
