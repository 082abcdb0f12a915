"""What training must allow for in some model families, to compute what vLLM will."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from editors.chat import Chat
from editors.checkpoint import Checkpoint
from editors.conversation import Conversation, Message
from editors.errors import InputError


def load(checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    """The model, with Gemma 2's caps on scores in force however its parts are called."""
    capped = checkpoint.config.get("attn_logit_softcapping")
    model = AutoModelForCausalLM.from_pretrained(
        checkpoint.name,
        revision=checkpoint.commit,
        cache_dir=checkpoint.cache_dir,
        dtype=dtype,
        use_safetensors=True,
        trust_remote_code=False,
        attn_implementation="eager" if capped else None,  # the default ignores the cap
    )
    config = model.config.get_text_config()
    if cap := getattr(config, "final_logit_softcapping", None):
        config.final_logit_softcapping = None
        model.lm_head.register_forward_hook(lambda head, x, logits: cap * torch.tanh(logits / cap))
    return model


def attention_mask(
    config: Any, visible: Tensor, distances: Tensor, like: Tensor
) -> Tensor | dict[str, Tensor]:
    """A mask of ours replaces the model's own, and so must hold its sliding window too.

    `visible` and `distances`, in positions, are [queries, keys].
    """

    def additive(allowed: Tensor) -> Tensor:
        return torch.where(allowed, 0.0, torch.finfo(like.dtype).min).to(like)[None, None]

    window = getattr(config, "sliding_window", None)
    if not window or distances[visible].max() < window:
        return additive(visible)
    near = additive(visible & (distances < window))
    if getattr(config, "layer_types", None):
        return {"full_attention": additive(visible), "sliding_attention": near}
    return near


class Skipped(nn.Module):
    """Keeps a layer's place, since models look up a layer's mask and rotation by its index."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return x


def end_of_turn(chat: Chat, stop_tokens: set[int]) -> int:
    """The token that closes an answer. In Gemma and Phi, it is not the one that closes a text."""
    tokenizer, answer = chat.tokenizer, "Because"
    if tokenizer.chat_template:
        turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": answer}]
        closing = tokenizer.apply_chat_template(turns, tokenize=False).rpartition(answer)[2]
        for token in tokenizer.encode(closing, add_special_tokens=False):
            if token in stop_tokens:
                return int(token)
    return int(tokenizer.eos_token_id)


def prompt(chat: Chat, conversation: Conversation) -> list[int]:
    """Where the template has no system role, as in Gemma 2, that text opens the first turn."""
    try:
        return chat.prompt(conversation)
    except InputError:
        if [message.role for message in conversation[:2]] != ["system", "user"]:
            raise
        system, user, *rest = conversation
        return chat.prompt((Message("user", f"{system.content}\n\n{user.content}"), *rest))
