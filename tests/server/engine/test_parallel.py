"""Steering and risk on several ranks. Tensor parallelism is among the engine's modes too."""

import re
from functools import partial

import pytest

from tests.support.engines import (
    AS_ON_GPU,
    BLOCK,
    EAGER,
    NO_COMPILER,
    ROOMY,
    V2_RUNNER,
    Mode,
    cached,
    engine_in,
    fresh_prompt,
)
from tests.support.risks import LONG, SHORT, check_generated, check_scored, together
from tests.support.tiny import make_lineup, make_model

# `tuned` then reads on the first stage and edits on the second, and the probe reads on both.
SPLIT = {"VLLM_PP_LAYER_PARTITION": "1,2"}

LAYOUTS = {
    "pipeline": Mode("llama", [*EAGER, "-pp", 2], NO_COMPILER | SPLIT),
    "data": Mode("qwen2", [*EAGER, "-dp", 2], NO_COMPILER),
}
EXTENDED = {
    "three-stages-v2": Mode("qwen3", [*AS_ON_GPU, "--enforce-eager", "-pp", 3], V2_RUNNER),
    "pipeline-piecewise": Mode("gemma3_text", [*AS_ON_GPU, "-pp", 2], SPLIT, ROOMY),
    "tensor-piecewise": Mode("qwen2_moe", [*AS_ON_GPU, "-tp", 2]),
    "tensor-data": Mode("qwen3", [*EAGER, "-tp", 2, "-dp", 2], NO_COMPILER),
    "tensor-pipeline": Mode("mistral", [*EAGER, "-tp", 2, "-pp", 2], NO_COMPILER | SPLIT),
}


@pytest.fixture(
    scope="module",
    params=[*LAYOUTS, *(pytest.param(name, marks=pytest.mark.extended) for name in EXTENDED)],
)
def ranks(request, tmp_path_factory):
    folder, mode = tmp_path_factory.mktemp(request.param), (LAYOUTS | EXTENDED)[request.param]
    checkpoint = make_model(folder / "model", mode.family)
    with engine_in(mode, folder, checkpoint, make_lineup(folder, checkpoint)) as engine:
        yield engine


def replicas(engine):
    """Headers that send a request to each."""
    count = 2 if "-dp" in engine.mode.command else 0
    return [{"x-data-parallel-rank": str(rank)} for rank in range(count)] or [{}]


def test_each_replica_steers_and_scores_a_lone_request(ranks):
    for headers in replicas(ranks):
        for editor, strength in [("a", 0), ("a", 2), ("tuned", "auto")]:
            ranks.check(fresh_prompt(9), editor, strength, max_tokens=4, extra_headers=headers)
        check_generated(ranks, fresh_prompt(50), max_tokens=4, extra_headers=headers)
    metrics = ranks.server.http.get("/metrics").text
    busy = re.findall(r"^vllm:generation_tokens_total\{.*\} [1-9]", metrics, re.M)
    assert len(busy) == len(replicas(ranks))


def test_editors_and_detectors_share_batches(ranks):
    together(
        partial(ranks.check, fresh_prompt(70), "tuned", 2),
        partial(ranks.check, fresh_prompt(3), "tuned", -1.5, n=2, temperature=1, seed=0),
        partial(ranks.check, fresh_prompt(5), "b", 3),
        partial(ranks.check, fresh_prompt(4)),
        partial(check_generated, ranks, fresh_prompt(6), strength=2),
        partial(check_scored, ranks, "tsv", [SHORT]),
        partial(check_scored, ranks, "probe", [LONG]),
    )


def test_second_turn_reuses_only_clean_blocks(ranks):
    prompt, to_one = fresh_prompt(2 * BLOCK - 3), {"extra_headers": replicas(ranks)[-1]}
    answer = ranks.check(prompt, "tuned", 3, **to_one).choices[0].token_ids
    assert cached(ranks.check(prompt + answer, **to_one)) == BLOCK


def test_preempted_requests_keep_their_edits_and_risks(ranks):
    if ranks.mode.flags == ROOMY:
        pytest.skip("its cache is too large to fill")
    before, to_one = ranks.server.metric("num_preemptions_total"), replicas(ranks)[0]
    long = {"max_tokens": 12, "extra_headers": to_one}
    together(
        *(partial(ranks.check, fresh_prompt(62), "tuned", s, **long) for s in (1, -2, "auto")),
        *(partial(check_generated, ranks, fresh_prompt(62), **long) for _ in range(3)),
    )
    assert ranks.server.metric("num_preemptions_total") > before
