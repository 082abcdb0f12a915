"""Tiny random models and editors, in the same files as real ones."""

from functools import cache

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from editors.artifact import Artifact, DataRecord
from editors.base import Fit
from editors.checkpoint import Checkpoint
from editors.questions import STARTER_FILES, TrainingData, read_questions
from editors.training import triples_record
from editors.truthx.autoencoder import AutoEncoder
from server.settings import DEFAULT_MODEL

WIDTH = 128
VOCABULARY = 1024
SITES = ["model.layers.0.self_attn", "model.layers.0.mlp", "model.layers.1.self_attn"]

WINDOW = 20
ALTERNATING = {
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "query_pre_attn_scalar": 48,
}
# Every expert is chosen, or rounding would now and then route a token differently.
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 128}
# By transformers' name, with what sets each apart made large enough to see.
FAMILIES = {
    "llama": {},
    "mistral": {},
    "qwen2": {},
    "qwen3": {},
    "qwen2_moe": {**EXPERTS, "shared_expert_intermediate_size": 128},
    "qwen3_moe": {**EXPERTS, "mlp_only_layers": [1]},
    "gemma": {},
    "gemma2": {**ALTERNATING, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 4.0},
    "gemma3_text": ALTERNATING,
    "gemma3": ALTERNATING,
    "phi3": {"sliding_window": WINDOW, "pad_token_id": None, "num_key_value_heads": 1},
}
VISION = {
    "vision_config": {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 32,
    },
    "mm_tokens_per_image": 4,
}


@cache
def small_tokenizer():
    """The default model's, with its chat template but few tokens, which makes sampling quick."""
    texts = [question.text for question in read_questions(STARTER_FILES)]
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    return tokenizer.train_new_from_iterator(texts, VOCABULARY, show_progress=False)


def make_model(folder, family="llama", seed=0, width=WIDTH):
    tokenizer = small_tokenizer()
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": width // 2,
        "max_position_embeddings": 8192,
        "sliding_window": None,
        "initializer_range": 0.1,
        "tie_word_embeddings": True,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        **FAMILIES.get(family, {}),
    }
    if family == "gemma3":
        settings = {"text_config": settings, **VISION}
    config = AutoConfig.for_model(family, **settings)
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config)
    for layer in model.get_decoder().layers:
        # Or Gemma's scaled embedding outweighs its layers, and it only repeats its input.
        if hasattr(layer, "post_feedforward_layernorm"):
            torch.nn.init.uniform_(layer.post_feedforward_layernorm.weight, 1, 4)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Checkpoint(str(folder))


def random_fit(seed=0, sites=SITES, alpha=0.3, gated_alpha=2.0, gain=0.0, width=WIDTH):
    torch.manual_seed(seed)
    tensors = {
        **{k: v + 0.05 * torch.randn_like(v) for k, v in AutoEncoder(width).state_dict().items()},
        "means": 0.2 * torch.randn(len(sites), width),
        "centres": 0.1 * torch.randn(len(sites), 2, width // 4),
        "alpha": torch.tensor(alpha),
        "gated_alpha": torch.tensor(gated_alpha),
    }
    return Fit(sites, tensors, {"mc2_gain": gain})


def make_artifact(folder, checkpoint, **fit):
    data = TrainingData.read(STARTER_FILES[:1], seed=0)
    return Artifact.save(
        folder, "truthx", ["editor"], random_fit(**fit), checkpoint, triples_record(data), 0
    )


def tuned_fit(width=WIDTH):
    torch.manual_seed(4)
    tensors = {
        **{name: torch.tensor(0.9) for name in ("size", "alpha")},
        "mean": 0.1 * torch.randn(width),
        "precision": 0.1 * (1 + torch.rand(width)),
        **{f"up.{site}.weight": torch.randn(width, 4) for site in range(2)},
    }
    for layer, outputs in {"gate": 1, "probe": 1, "down": 4}.items():
        tensors[f"{layer}.weight"] = 0.5 * torch.randn(outputs, width)
        tensors[f"{layer}.bias"] = torch.full((outputs,), 0.5)
    return Fit(["model.layers.0", "model.layers.1.self_attn", "model.layers.2.mlp"], tensors)


def make_tuned(folder, checkpoint, width=WIDTH):
    record = DataRecord(files={}, training_questions=0, validation_questions=0)
    return Artifact.save(folder, "tuned", ["editor"], tuned_fit(width), checkpoint, record, 0)


def make_lineup(folder, checkpoint):
    """Editors and detectors of every kind, by name."""
    other_sites = ["model.layers.0.mlp", "model.layers.1.mlp"]
    return {
        "a": make_artifact(folder / "a", checkpoint, seed=1),
        "b": make_artifact(folder / "b", checkpoint, seed=2, sites=other_sites),
        "tuned": make_tuned(folder / "tuned", checkpoint),
        "probe": make_detector(folder / "probe", checkpoint, "probe"),
        "tsv": make_detector(folder / "tsv", checkpoint, "tsv"),
    }


def make_detector(folder, checkpoint, method, width=WIDTH):
    torch.manual_seed(3)
    tensors = {"calibration": torch.tensor([1.5, 0.2])}
    if method == "probe":
        sites, roles = ["model.layers.0", "model.layers.1"], ["detector"]
        tensors["weights"] = 0.5 * torch.randn(2, width, 2)
        tensors["token_calibration"] = torch.tensor([0.7, -0.1])
    else:
        sites, roles = ["model.layers.0.mlp", "model.layers.2"], ["detector", "editor"]
        tensors["vector"], tensors["alpha"] = 2 * torch.randn(width), torch.tensor(-0.5)
        tensors["calibration"] = torch.tensor([0.2, 0.1])  # or every risk would be 0 or 1
        tensors["prototypes"] = torch.nn.functional.normalize(torch.randn(2, width))
    record = DataRecord(files={}, training_questions=0, validation_questions=0)
    return Artifact.save(folder, method, roles, Fit(sites, tensors), checkpoint, record, 0)
