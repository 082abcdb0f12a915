"""A tiny model served by real vLLM in one of its modes, beside transformers as the reference."""

import random
import re
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

import torch

from editors.checkpoint import Checkpoint
from editors.frozen import FrozenModel
from editors.packing import Exchange, packs
from editors.strength import parse
from editors.transcript import Transcript
from tests.support.processes import Server, running
from tests.support.tiny import VOCABULARY

FORKING = [sys.executable, Path(__file__).with_name("forking.py")]
SERVE = [*FORKING, "serve"]
EAGER = [*SERVE, "--enforce-eager"]
AS_ON_GPU = [*FORKING, "as_on_gpu", "serve"]
BLOCK = 32
# Small enough that long prompts are chunked, and that a few requests together are preempted.
CRAMPED = [
    *("--dtype", "float32", "--max-model-len", 256, "--block-size", BLOCK),
    *("--max-num-batched-tokens", 48, "--max-num-seqs", 8, "--num-gpu-blocks-override", 13),
    *("--kv-cache-memory-bytes", 2**26, "--enable-prompt-tokens-details"),
]
# In Gemma, layers with and without a sliding window have blocks of their own.
ROOMY = ("--num-gpu-blocks-override", 64)
TOLERANCE = 2e-3
# The worker inside the engine's process, as on a single GPU. It also starts sooner.
NO_WORKER_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
# Even in eager mode, vLLM compiles parts of its sampler, which takes longer than all the tests.
NO_COMPILER = {"TORCHDYNAMO_DISABLE": "1"}
SHARED_CORES = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1", **NO_COMPILER}
V2_RUNNER = {"VLLM_USE_V2_MODEL_RUNNER": "1", "TRITON_INTERPRET": "1", **NO_COMPILER}


@dataclass(frozen=True)
class Mode:
    family: str
    command: list
    env: dict = field(default_factory=dict)
    flags: tuple = ()  # these win over the usual ones


# The modes share out the model families, which keeps the number of server starts down.
MODES = {
    "eager": Mode("mistral", EAGER, NO_COMPILER),
    "compiled": Mode("llama", SERVE, NO_WORKER_PROCESS),
    "piecewise-async": Mode("llama", AS_ON_GPU, NO_WORKER_PROCESS),
    "v2-runner": Mode("qwen3", [*AS_ON_GPU, "--enforce-eager"], NO_WORKER_PROCESS | V2_RUNNER),
    "tensor-parallel": Mode("qwen2_moe", [*EAGER, "-tp", 2], NO_COMPILER),
}

PROMPTS = random.Random(0)


def fresh_prompt(length):
    """Tokens that no earlier request has put in the cache."""
    return [PROMPTS.randrange(100, VOCABULARY) for _ in range(length)]


def complete(server, prompt, max_tokens=6, truth=None, extra=None, **options):
    return server.openai.completions.create(
        model="",
        prompt=prompt,
        max_tokens=max_tokens,
        logprobs=0,
        extra_body={"ignore_eos": True, "return_token_ids": True, **(extra or {})}
        | ({"truth": truth} if truth else {}),
        **{"temperature": 0, **options},
    )


def cached(response):
    details = response.usage.prompt_tokens_details
    return details.cached_tokens if details else 0


@dataclass
class Engine:
    server: Server
    mode: Mode
    checkpoint: Checkpoint
    artifacts: dict

    def __post_init__(self):
        self.reference = FrozenModel(self.checkpoint, torch.device("cpu"), torch.float32)
        self.editors = {name: a.load() for name, a in self.artifacts.items() if "editor" in a.roles}
        vocabulary = self.reference.chat.backend.get_vocab()
        self.words = sorted(i for word, i in vocabulary.items() if re.fullmatch("Ġ[a-z]{4,}", word))
        self.lock = Lock()  # the reference's hooks are on one shared model

    def expected(self, prompt, answer, editor="a", strength=0):
        exchange = Exchange(prompt, answer)
        with self.lock:
            return self.reference.logprobs([exchange], self.editors[editor], parse(strength))[0]

    def readings(self, name, prompt, answer, editor=None, strength=0):
        """From the last prompt token on, by the code that training runs."""
        detector = self.artifacts[name].load_detector()
        [pack] = packs([[Exchange(prompt, answer)]])
        steering = detector.steering()
        with (
            self.lock,
            self.reference.tapping(
                steering.sites if steering else [], lambda x, site: x + steering.delta(x, site)
            ),
        ):
            states = self.reference.states(pack, detector.reads, self.editors.get(editor), strength)
        return detector.read(states)[pack.answer_rows[0]]

    def risk(self, name, prompt, answer, rows=None):
        passages = Transcript(self.reference.chat, prompt, answer).passages().rows
        readings = self.readings(name, prompt, answer)[:rows]
        return self.artifacts[name].load_detector().risk(readings, passages)

    def compare(self, prompt, answer, logprobs, editor, strength):
        served, expected = torch.tensor(logprobs), self.expected(prompt, answer, editor, strength)
        torch.testing.assert_close(served, expected, atol=TOLERANCE, rtol=0)
        if parse(strength):
            stock = self.expected(prompt, answer)
            assert (served - stock).abs().max() > 20 * TOLERANCE, "the edit is too weak to see"

    def check(self, prompt, editor="a", strength=0, **options):
        """Generate, and require what transformers gives for this request all alone."""
        truth = {"editor": editor, "strength": strength} if strength else None
        response = complete(self.server, prompt, truth=truth, **options)
        for choice in response.choices:
            self.compare(prompt, choice.token_ids, choice.logprobs.token_logprobs, editor, strength)
        return response


@contextmanager
def engine_in(mode, folder, checkpoint, artifacts):
    flags = [
        f"--{role}={name}={one.folder}" for name, one in artifacts.items() for role in one.roles
    ]
    command = [*mode.command, checkpoint.name, *CRAMPED, *mode.flags, *flags]
    with running(command, folder, mode.env) as server:
        yield Engine(server, mode, checkpoint, artifacts)
