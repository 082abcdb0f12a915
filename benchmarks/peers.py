"""Other ways to steer a model: vllm-lens, and transformers with hooks, as the papers do."""

import subprocess
import time

import torch
from transformers import AutoTokenizer

from benchmarks.traffic import Timing
from editors.frozen import FrozenModel

LENS_LAYERS = 10
_VECTORS = """
import json, sys, torch
from vllm_lens import SteeringVector
width, first, count = map(int, sys.argv[1:])
layers = list(range(first, first + count))
vector = SteeringVector(activations=torch.randn(count, width) / width, layer_indices=layers)
print(json.dumps([vector.model_dump()]))
"""


def lens_body(python, config):
    """Adds a vector to each of the middle layers. Its own environment encodes them."""
    count = min(LENS_LAYERS, config["num_hidden_layers"])
    sizes = config["hidden_size"], (config["num_hidden_layers"] - count) // 2, count
    printed = subprocess.check_output([python, "-c", _VECTORS, *map(str, sizes)], text=True)
    return {"vllm_xargs": {"apply_steering_vectors": printed.splitlines()[-1]}}


class Hooked:
    """One padded batch through `generate`, with an editor on every token. It has no server."""

    def __init__(self, checkpoint, editor):
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.frozen = FrozenModel(checkpoint, device)
        self.editor = editor.to(device, self.frozen.dtype)
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.name, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    @torch.inference_mode()
    def __call__(self, chats, tokens):
        editor, control, steps = self.editor, [1.0], []

        def read(x, _):
            control[0] = editor.control(x, x.new_ones(*x.shape[:-1], 1))
            return x

        def edit(x, site):
            return editor(x, site, control[0]) if editor.reads else x + _delta(editor, x, site)

        def note(ids, scores):
            steps.append(time.perf_counter())
            return scores

        started = time.perf_counter()
        batch = self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        ).to(self.frozen.device)
        reads = [editor.reads] if editor.reads else []
        with self.frozen.tapping(reads, read), self.frozen.tapping(editor.sites, edit):
            self.frozen.model.generate(
                **batch,
                min_new_tokens=tokens,
                max_new_tokens=tokens,
                do_sample=False,
                logits_processor=[note],
            )
        seconds = time.perf_counter() - started
        between = (steps[-1] - steps[0]) / (tokens - 1)
        return Timing(len(chats) * tokens / seconds, steps[0] - started, between)


def _delta(editor, x, site):
    return editor.delta(x.flatten(0, 1), site).reshape(x.shape)
