"""Attaches the options in force to whatever a route asks the engine to generate."""

import copy
from typing import Any

from torch import Tensor
from vllm.engine.protocol import EngineClient
from vllm.exceptions import VLLMValidationError
from vllm.inputs import tokens_input
from vllm.renderers.inputs.preprocess import extract_prompt_len
from vllm.sampling_params import RequestOutputKind, SamplingParams

from editors.chat import Chat
from server.drift import Drifts
from server.engine.inbox import Inboxes
from server.engine.steering import DETECTOR_PREFIX, Reading, Steering
from server.engine.watch import Watch
from server.lineup import Lineup
from server.options import EXTRA_ARGS_KEY, Edit, Options, current_options
from server.scoring import Scorer


class Client:
    """Takes the place of the engine's `generate`."""

    def __init__(self, engine: EngineClient, lineup: Lineup, chat: Chat | None) -> None:
        """`chat` is None when there are no detectors."""
        self.model_config = engine.model_config
        self.stock_generate, engine.generate = engine.generate, self.generate
        if chat:
            detectors = {name: one.load_detector() for name, one in lineup.detectors.items()}
            self.scorer = Scorer(detectors, chat, self.read, self.model_config.max_model_len)
            self.drifts = Drifts(self.scorer)
            self.inboxes = Inboxes(engine.output_processor)

    # Not a generator itself, so that a refusal comes before a stream's first byte.
    def generate(self, prompt: Any, sampling_params: Any, *args: Any, **kwargs: Any) -> Any:
        if EXTRA_ARGS_KEY in (sampling_params.extra_args or {}):
            raise VLLMValidationError(
                f"The extra argument {EXTRA_ARGS_KEY} is reserved. Use x-truth-strength."
            )
        options = current_options.get()
        if options is None:
            return self.stock_generate(prompt, sampling_params, *args, **kwargs)
        steering = self._steering(prompt, options)
        if options.detector is None:
            ordered = _ordering(sampling_params, steering, None)
            return self.stock_generate(prompt, ordered, *args, **kwargs)
        if not prompt.get("prompt_token_ids"):
            raise VLLMValidationError("Risk needs a prompt of text or tokens, not embeddings.")
        watch = Watch(
            self.scorer, self.drifts, options, prompt, sampling_params, self.inboxes.open()
        )
        ordered = _ordering(sampling_params, steering, watch.reading)
        return watch.follow(self.stock_generate(prompt, ordered, *args, **kwargs))

    async def read(
        self, name: str, tokens: list[int], first: int, salt: str | None, edit: Edit | None
    ) -> Tensor:
        """One prefill, batched with all other traffic, and free of the request's own options."""
        inbox, key = self.inboxes.open(), DETECTOR_PREFIX + name
        steering = Steering(*edit, first) if edit else None
        if self.scorer.detectors[name].steering():
            steering = Steering(key, 1.0, 0)
        one_token = SamplingParams(
            max_tokens=1, temperature=0, detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY
        )
        ordered = _ordering(one_token, steering, Reading(key, first, inbox.ticket))
        prompt = tokens_input(tokens, cache_salt=salt)
        async for _ in self.stock_generate(prompt, ordered, f"risk-{inbox.ticket}"):
            pass
        return inbox.readings(0, 0, len(tokens) - first)

    def _steering(self, prompt: Any, options: Options) -> Steering | None:
        length = extract_prompt_len(self.model_config, prompt)
        start = length if options.from_token is None else options.from_token
        if start > length:
            raise VLLMValidationError(
                f"truth.from_token is past the prompt's {length} tokens. Lower it.",
                parameter="truth.from_token",
            )
        # The position before a token is the one that predicts it.
        return Steering(*options.edit, max(start - 1, 0)) if options.edit else None


def _ordering(sampling_params: Any, steering: Steering | None, reading: Reading | None) -> Any:
    given = {"steering": steering, "reading": reading}
    if orders := {name: list(order) for name, order in given.items() if order}:
        sampling_params = copy.copy(sampling_params)
        sampling_params.extra_args = {**(sampling_params.extra_args or {}), EXTRA_ARGS_KEY: orders}
    return sampling_params
