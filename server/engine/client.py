"""Attaches the options in force to whatever a route asks the engine to generate."""

import copy
from typing import Any

from vllm.engine.protocol import EngineClient
from vllm.exceptions import VLLMValidationError
from vllm.renderers.inputs.preprocess import extract_prompt_len

from server.engine.steering import Steering
from server.options import EXTRA_ARGS_KEY, current_options


def steer_generation(engine: EngineClient) -> None:
    generate = engine.generate

    # Not a generator itself, so that a refusal comes before a stream's first byte.
    def steered(prompt: Any, sampling_params: Any, *args: Any, **kwargs: Any) -> Any:
        extra_args = sampling_params.extra_args or {}
        if EXTRA_ARGS_KEY in extra_args:
            raise VLLMValidationError(
                f"The extra argument {EXTRA_ARGS_KEY} is reserved. Use x-truth-strength."
            )
        if options := current_options.get():
            length = extract_prompt_len(engine.model_config, prompt)
            start = length if options.from_token is None else options.from_token
            if start > length:
                raise VLLMValidationError(
                    f"truth.from_token is past the prompt's {length} tokens. Lower it.",
                    parameter="truth.from_token",
                )
            if options.editor and options.strength:
                # The position before a token is the one that predicts it.
                steering = Steering(options.editor, options.strength, max(start - 1, 0))
                sampling_params = copy.copy(sampling_params)
                sampling_params.extra_args = {**extra_args, EXTRA_ARGS_KEY: list(steering)}
        return generate(prompt, sampling_params, *args, **kwargs)

    engine.generate = steered
