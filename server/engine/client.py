"""Attaches the options in force to whatever a route asks the engine to generate."""

import copy
import uuid
from contextlib import aclosing
from typing import Any

from torch import Tensor
from vllm.engine.protocol import EngineClient
from vllm.exceptions import VLLMValidationError
from vllm.inputs import tokens_input
from vllm.renderers.inputs.preprocess import extract_prompt_len
from vllm.sampling_params import RequestOutputKind, SamplingParams

from editors.chat import Chat
from server import metrics
from server.drift import Drifts
from server.engine.gate import Gate, Outputs
from server.engine.inbox import Inboxes
from server.engine.steering import DETECTOR_PREFIX, Order, Reading, Scoring, Steering
from server.engine.watch import Watch
from server.grants import current_grant
from server.lineup import Lineup
from server.options import EXTRA_ARGS_KEY, Edit, Options, current_options
from server.report import current_report
from server.scoring import Scorer


class Client:
    """Takes the place of the engine's `generate`."""

    def __init__(self, engine: EngineClient, lineup: Lineup, chat: Chat | None) -> None:
        """`chat` is None when there are no detectors."""
        self.model_config = engine.model_config
        self._engine_generate, engine.generate = engine.generate, self.generate
        for name in lineup.editors:
            metrics.STEERED.labels(name)  # or a rate would miss each editor's first request
        if chat:
            detectors = {name: one.load_detector() for name, one in lineup.detectors.items()}
            self.scorer = Scorer(detectors, chat, self.read, self.model_config.max_model_len)
            self.drifts = Drifts(self.scorer, lineup.editors)
            self.inboxes = Inboxes(engine.output_processor)

    # Not a generator itself, so that a refusal comes before a stream's first byte.
    def generate(self, prompt: Any, sampling_params: Any, request_id: str, **kwargs: Any) -> Any:
        if EXTRA_ARGS_KEY in (sampling_params.extra_args or {}):
            raise VLLMValidationError(
                f"The extra argument {EXTRA_ARGS_KEY} is reserved. Use x-truth-strength."
            )
        options = current_options.get()
        if options is None:
            return self.stock_generate(prompt, sampling_params, request_id, **kwargs)
        if options.beliefs and not options.grounded:
            raise VLLMValidationError(
                "Beliefs need a prompt of text. Use a chat, completions or responses route."
            )
        if options.detector and not prompt.get("prompt_token_ids"):
            raise VLLMValidationError("Risk needs a prompt of text or tokens, not embeddings.")
        first = self._first_position(prompt, options)
        if options.edit:
            metrics.STEERED.labels(options.editor).inc()
        if options.grounded:
            metrics.GROUNDED.inc()
        if options.detector is None:
            scoring = None
            if options.answer_only and sampling_params.prompt_logprobs is not None:
                scoring = Scoring(first, uuid.uuid4().hex)
            ordered = _ordering(sampling_params, _steering(options.edit, first), scoring)
            outputs = self.stock_generate(prompt, ordered, request_id, **kwargs)
            return _nulling(outputs, first + 1) if scoring else outputs

        def start(options: Options, params: SamplingParams, suffix: str) -> tuple[Watch, Outputs]:
            watch = Watch(self.scorer, self.drifts, options, prompt, params, self.inboxes.open())
            ordered = _ordering(params, _steering(options.edit, first), watch.reading)
            outputs = self.stock_generate(prompt, ordered, request_id + suffix, **kwargs)
            return watch, watch.follow(outputs)

        if options.max_risk is None:
            watch, outputs = start(options, sampling_params, "")
            current_report.get().extend(watch.reports)
            return outputs
        gate = Gate(start, options, sampling_params, self.scorer.chat.tokenizer.eos_token_id)
        current_report.get().extend(gate.reports)
        return gate.run()

    def stock_generate(self, prompt: Any, *args: Any, **kwargs: Any) -> Any:
        """A limited key has a prefix cache of its own: a hit in a shared one would confirm a guess
        at another's prompt, and so at the beliefs in it."""
        if grant := current_grant.get():
            prompt = {**prompt, "cache_salt": grant.tag + (prompt.get("cache_salt") or "")}
        return self._engine_generate(prompt, *args, **kwargs)

    async def read(
        self, name: str, tokens: list[int], first: int, salt: str | None, edit: Edit | None
    ) -> Tensor:
        """One prefill, batched with all other traffic, and free of the request's own options."""
        inbox, key = self.inboxes.open(), DETECTOR_PREFIX + name
        steering = _steering(edit, first)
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

    def _first_position(self, prompt: Any, options: Options) -> int:
        length = extract_prompt_len(self.model_config, prompt)
        start = length if options.from_token is None else options.from_token
        if start > length:
            raise VLLMValidationError(
                f"truth.from_token is past the prompt's {length} tokens. Lower it.",
                parameter="truth.from_token",
            )
        # The position before a token is the one that predicts it.
        return max(start - 1, 0)


def _steering(edit: Edit | None, first_position: int) -> Steering | None:
    return Steering(*edit, first_position) if edit else None


async def _nulling(outputs: Outputs, count: int) -> Outputs:
    """Gives null for the first `count` prompt tokens, whether or not the engine scored them."""
    async with aclosing(outputs):
        async for output in outputs:
            if output.prompt_logprobs:
                rest = list(output.prompt_logprobs)
                del rest[: len(rest) - (len(output.prompt_token_ids) - count)]
                output.prompt_logprobs = [None] * count + rest
            yield output


def _ordering(sampling_params: Any, *given: Order | None) -> Any:
    if orders := {type(order).__name__: list(order) for order in given if order}:
        sampling_params = copy.copy(sampling_params)
        sampling_params.extra_args = {**(sampling_params.extra_args or {}), EXTRA_ARGS_KEY: orders}
    return sampling_params
