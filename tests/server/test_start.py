"""What `serve` decides, and refuses, before it starts the engine."""

import os
import subprocess
import sys
from unittest.mock import patch

import pytest
from starlette.datastructures import Headers

from editors import catalog
from server.api.resolve import Resolver
from server.cli import main
from server.engine import arguments
from server.lineup import Lineup
from server.options import Options
from server.settings import Settings
from tests.support.quantised import copy_with
from tests.support.tiny import make_artifact, make_detector, make_model, make_tuned

ROTATED = {"quant_method": "compressed-tensors", "transform_config": {"config_groups": {}}}


@pytest.fixture(autouse=True)
def home(tmp_path):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("TRUTHSERVE_", "VLLM_"))}
    with patch.dict(os.environ, {**kept, "TRUTHSERVE_HOME": str(tmp_path)}, clear=True):
        yield


@pytest.fixture
def trained(checkpoint):
    folder = catalog.model_folder(Settings().artifacts, checkpoint)
    return make_artifact(folder / "truthx", checkpoint, gain=0.1)


def refusal(capsys, *flags):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, flags)))
    assert stop.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "Set --api-key"),
        (["--host", ""], "Set --api-key"),
        (["--api-key", ""], "--api-key or TRUTHSERVE_API_KEY"),
        (["--port", "http"], "--port or TRUTHSERVE_PORT"),
        (["--default-strength", "nan"], "--default-strength or"),
        (["--default-strength", "2", "--max-strength", "1"], "<= --max-strength"),
        (["--default-strength", "auto"], "cannot set its own strength"),
        (["--editor", "nameless"], "NAME=DIR"),
        (["--editor", "a=absent"], "manifest.json"),
        (["--detector", "nameless"], "--detector nameless: write NAME=DIR"),
        (["--api-server-count", "2"], "--api-server-count would bypass"),
        (["--grpc"], "--grpc would bypass"),
        (["--headless"], "--headless would bypass"),
        (["--enable-lora"], "do not work with --enable-lora: an adapter changes"),
        (["-tp", "2", "--nnodes", "2"], "--nnodes: ranks that are started apart"),
        (["-dp", "2", "--data-parallel-size-local", "1"], "--data-parallel-size-local: ranks"),
        (["--distributed-executor-backend", "external_launcher"], "-backend: ranks"),
        (["--aux-output-config", '{"enable_return_routed_experts": true}'], "--aux-output-config"),
        (["--speculative-config", '{"method": "ngram"}'], "do not work with --speculative-config"),
        (["--hf-overrides", '{"num_hidden_layers": 1}'], "--hf-overrides"),
        (["--hf-overrides", '{"quantization_config": {}}'], "quantization_config in --hf-"),
        (["--enable-expert-parallel"], "--enable-expert-parallel: nobody has tested"),
        (["--kv-sharing-fast-prefill"], "--kv-sharing-fast-prefill: a batch is split"),
        (["--model-impl", "transformers"], "--model-impl: the model would no longer"),
        (["--no-such-flag"], "--no-such-flag"),
    ],
)
def test_unsafe_or_wrong_flags_are_refused(capsys, checkpoint, trained, flags, cause):
    assert cause in refusal(capsys, "serve", checkpoint.name, *flags)


def test_named_editor_of_another_shape_is_refused(capsys, tmp_path, trained):
    narrow = make_model(tmp_path / "narrow", width=64)
    assert "does not fit" in refusal(
        capsys, "serve", narrow.name, "--editor", f"a={trained.folder}"
    )


def test_unsupported_model_is_refused_unless_the_operator_allows_it(capsys, tmp_path):
    other = make_model(tmp_path / "olmo", "olmo")
    reason = "OlmoForCausalLM, which editors do not support"
    refused = refusal(capsys, "serve", other.name)
    assert reason in refused and "--allow-unsupported-model" in refused
    assert reason in refusal(capsys, "train", other.name)
    assert (
        arguments.parse(Settings(), [other.name, "--allow-unsupported-model"]).model == other.name
    )
    assert reason in Lineup.find(Settings(), other, None).advice["editor"]


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ({"quantization_config": {"quant_method": "quark"}}, [], "is quantised with quark"),
        ({"compression_config": {"quant_method": "torchao"}}, [], "is quantised with torchao"),
        ({"quantization_config": ROTATED}, [], "was rotated before it was quantised"),
        ({}, ["--quantization", "mxfp8"], "--quantization: nobody has tested"),
        ({"moe_intermediate_size": 128}, ["-dp", "2"], "is a mixture of experts"),
        ({"vision_config": {}}, [], "Add --language-model-only"),
    ],
)
def test_model_that_cannot_be_steered_as_it_is_served_is_refused(
    capsys, tmp_path, checkpoint, trained, config, flags, cause
):
    copy = copy_with(checkpoint, tmp_path / "copy", **config)
    assert cause in refusal(capsys, "serve", copy.name, f"--editor=a={trained.folder}", *flags)


def test_ray_executor_that_skips_the_worker_is_refused(capsys, checkpoint, trained):
    os.environ["VLLM_USE_RAY_V2_EXECUTOR_BACKEND"] = "0"
    flags = ["--distributed-executor-backend", "ray"]
    assert "the older executor" in refusal(capsys, "serve", checkpoint.name, *flags)


def test_editor_cannot_stand_in_for_a_detector(capsys, checkpoint, trained):
    assert "holds no detector" in refusal(
        capsys, "serve", checkpoint.name, "--detector", f"a={trained.folder}"
    )


def test_default_strength_needs_an_editor(capsys, checkpoint):
    assert "truthserve train" in refusal(capsys, "serve", checkpoint.name, "--default-strength=1")


def test_train_refuses_what_it_cannot_do(capsys, checkpoint):
    assert "no device 'tpu'" in refusal(capsys, "train", checkpoint.name, "--device", "tpu")
    assert "neither a folder nor a model" in refusal(capsys, "train", "./no/such/folder")


def test_defaults_are_closed_and_vllms_flags_pass_through(checkpoint):
    args = arguments.parse(Settings(), ["--max-model-len", "512", checkpoint.name])
    assert (args.model, args.max_model_len) == (checkpoint.name, 512)
    assert (args.host, args.port, args.allowed_origins) == ("127.0.0.1", 8000, [])
    assert not args.trust_remote_code
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"
    assert os.environ["VLLM_HOST_IP"] == "127.0.0.1"


def test_quantised_copy_gets_an_editor_only_by_name(checkpoint, trained):
    lineup = Lineup.find(Settings(), checkpoint, "--quantization")
    assert not lineup.editors and "--editor" in lineup.advice["editor"]
    named = Settings(editor=[f"mine={trained.folder.parent}"])
    assert Lineup.find(named, checkpoint, "--quantization").editors == {"mine": trained}


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [
        ({}, {}, Options(0.5, "better")),
        ({}, {"model": "m:truthful"}, Options(1, "better")),
        ({"x-truth-strength": "0"}, {"model": "m:truthful"}, Options(0, "better")),
        ({"x-truth-strength": "2"}, {"truth": {"strength": -1}}, Options(-1, "better")),
        ({"x-truth-strength": "2"}, {"truth": {"editor": "truthx"}}, Options(2, "truthx")),
        ({"x-truth-editor": "truthx"}, {"truth": {"strength": None}}, Options(1, "truthx")),
    ],
)
def test_body_beats_header_beats_alias_beats_default(
    tmp_path, checkpoint, trained, headers, body, expected
):
    make_artifact(tmp_path / "better", checkpoint, gain=0.2)
    settings = Settings(default_strength=0.5, editor=[f"better={tmp_path / 'better'}"])
    resolver = Resolver(settings, Lineup.find(settings, checkpoint, None), ["m:truthful"])
    assert resolver.resolve("/v1/completions", Headers(headers), body) == expected


@pytest.mark.parametrize(
    ("strength", "most", "retry"),
    [("0", 4, 1), ("-2", 4, 1), ("auto", 4, 1), ("1", 4, 1.5), ("0", 0.4, 0.4), ("2", 2, 0)],
)
def test_retry_steers_more_within_the_operators_range(tmp_path, checkpoint, strength, most, retry):
    editor = make_tuned(tmp_path / "tuned", checkpoint).folder
    detector = make_detector(tmp_path / "probe", checkpoint, "probe").folder
    settings = Settings(editor=[f"e={editor}"], detector=[f"d={detector}"], max_strength=most)
    resolver = Resolver(settings, Lineup.find(settings, checkpoint, None), [])
    headers = Headers({"x-truth-strength": strength, "x-truth-max-risk": "0.5"})
    assert resolver.resolve("/v1/completions", headers, {}).retry_strength == retry


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "server", "serve", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--default-strength" in result.stdout
    assert "torch" not in result.stderr
