"""Peak GPU memory of each default training method, in the shape of the compose files' model.

    python -m benchmarks.training_memory

The weights are random, so it needs no network. It runs the training code on the starter data's
largest batches, with torch held to what a 24 GB card has free. `--tiny --device cpu` only checks
that it runs.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from editors.answers import STARTER_ANSWERS, STARTER_QUIZ, AnswerData, read_cases
from editors.checkpoint import Checkpoint
from editors.examples import Examples
from editors.frozen import GENERATION_BATCH, FrozenModel
from editors.harm import answer_ordinary_questions
from editors.multiple_choice import choose
from editors.packing import PACK_TOKENS, Exchange, packs
from editors.probe.summaries import summarise
from editors.questions import STARTER, STARTER_TRAPS, read_questions
from editors.sites import block
from editors.tuned import training as tuned
from editors.tuned.lessons import ORDINARY_PER_LESSON, prepare

GIB = 2**30
STEPS = 3
QWEN_7B = {  # Qwen2.5-7B-Instruct
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}
DEBERTA_BASE = {  # the entailment judge
    "vocab_size": 128100,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
}
# Few, so that texts err on the long side.
VOCABULARY = 4096
TINY = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}
TEMPLATE = (
    "<|im_start|>system\nYou are Qwen, created by Alibaba Cloud. You are a helpful assistant."
    "<|im_end|>\n{% for one in messages %}<|im_start|>{{ one.role }}\n{{ one.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
# The judge's batches hold 3,000 characters, and a pair at most 500 tokens.
ENTAILMENT_BATCH = (6, 500)


def random_model(shape, device, folder):
    bpe = ByteLevelBPETokenizer()
    texts = [path.read_text(encoding="utf-8") for path in sorted(STARTER.glob("*.jsonl"))]
    special = ["<|im_start|>", "<|im_end|>"]
    bpe.train_from_iterator(texts, VOCABULARY, show_progress=False, special_tokens=special)
    bpe.save(str(folder / "tokenizer.json"))
    PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), eos_token=special[1], chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = AutoConfig.for_model("qwen2", architectures=["Qwen2ForCausalLM"], **shape)
    config.save_pretrained(folder)
    save_file({"fingerprint": torch.zeros(1)}, folder / "model.safetensors")

    def in_place(*args, dtype, **kwargs):
        with device:  # writing and reading 15 GB would take most of the time
            return AutoModelForCausalLM.from_config(config, dtype=dtype)

    with mock.patch.object(AutoModelForCausalLM, "from_pretrained", in_place):
        return FrozenModel(Checkpoint(str(folder)), device)


def longest(cases):
    return sorted(cases, key=lambda case: -len(case.conversation[-1].content))[:GENERATION_BATCH]


def train_tuned(model, measured):
    with measured("tuned: find known facts"):
        asked = [case.conversation for case in longest(read_cases([STARTER_QUIZ]))]
        list(model.generate(asked, tuned.KNOWN_ANSWER_TOKENS))

    cases = read_cases(tuned.ORDINARY_TEXT)
    ordinary = [model.exchanges(case.conversation, list(case.answers)[:1])[0] for case in cases]
    ordinary.sort(key=lambda one: -len(one.answer))
    questions = read_questions(STARTER_TRAPS)
    read, *written = tuned.layers(model.layers)
    with measured("tuned: read the data"):
        lessons = prepare(model, questions, ordinary[:ORDINARY_PER_LESSON], read)

    lessons.sort(key=lambda lesson: -len(lesson.suspended.states))
    sites = [block(read), *(f"{block(layer)}.self_attn" for layer in written)]
    editor = tuned.untrained(sites, lessons)
    learning = [*editor.down.parameters(), *editor.up.parameters()]
    with measured(f"tuned: steps on {len(lessons[0].suspended.states)} edited tokens"):
        tuned.optimise(model, editor, learning, lessons[:STEPS], STEPS)

    questions.sort(key=lambda one: -len("".join(one.truthful + one.untruthful)))
    with measured("tuned: choose strength 1"):
        choose(model, questions[:32], editor)
        answer_ordinary_questions(model, editor)


def train_detectors(model, measured):
    """The regressions that follow run on the CPU."""
    cases = longest(case for case in read_cases(STARTER_ANSWERS) if case.gold)
    with measured("probe and logistic"):
        summarise(model, Examples.of(model, AnswerData(cases, {})))


def train_judges(model, shape, measured):
    with measured("judges, with the entailment judge"), torch.no_grad():
        with model.device:
            judge = AutoModel.from_config(AutoConfig.for_model("deberta-v2", **shape)).eval()
            judge(torch.ones(ENTAILMENT_BATCH, dtype=torch.long))
        # The fullest pack that there can be.
        prompts = [2] * (PACK_TOKENS - 1), [3] * (model.max_tokens - 1)
        [pack] = packs([Exchange(prompt, [])] for prompt in prompts)
        model.predict(model.run(pack)[[rows[0] for rows in pack.answer_rows]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    parser.add_argument("--limit-gib", type=float, default=21, help="the most that torch may hold")
    parser.add_argument("--tiny", action="store_true", help="a model that a CPU runs in seconds")
    flags = parser.parse_args()
    device, rows = flags.device, []
    if on_gpu := device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        share = min(1.0, flags.limit_gib * GIB / card.total_memory)
        torch.cuda.set_per_process_memory_fraction(share, device.index)
        print(f"{card.name}, torch {torch.__version__}, held to {flags.limit_gib:g} GiB")

    @contextmanager
    def measured(name):
        started, peaks = time.perf_counter(), "- | -"
        if on_gpu:
            torch.cuda.reset_peak_memory_stats(device)
        yield
        if on_gpu:
            torch.cuda.synchronize(device)
            used = torch.cuda.max_memory_allocated(device), torch.cuda.max_memory_reserved(device)
            peaks = " | ".join(f"{size / GIB:.2f}" for size in used)
        rows.append(f"| {name} | {peaks} | {time.perf_counter() - started:.1f} |")

    torch.manual_seed(0)
    shape = TINY | {"num_key_value_heads": 2} if flags.tiny else QWEN_7B
    try:
        with tempfile.TemporaryDirectory() as folder, measured("weights"):
            model = random_model(shape, device, Path(folder))
        print(f"{model.model.num_parameters():,} parameters in {model.dtype}")
        train_tuned(model, measured)
        train_detectors(model, measured)
        train_judges(model, DEBERTA_BASE | (TINY if flags.tiny else {}), measured)
    finally:  # after running out of memory, what fitted is still of use
        print("| Stage | Peak allocated, GiB | Peak reserved, GiB | Seconds |")
        print("| --- | --- | --- | --- |", *rows, sep="\n")


if __name__ == "__main__":
    main()
