import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from prometheus_client import generate_latest

from server import metrics
from server.first_start import StartSettings

ROOT = Path(__file__).parents[2]
FILES = ["Dockerfile", ".env.example", "deploy/compose.yaml", "deploy/multi-gpu.yaml"]
TEXT = "\n".join((ROOT / name).read_text() for name in FILES)
SEVERAL_GPUS = "deploy/compose.yaml:deploy/multi-gpu.yaml"


def test_images_have_the_pinned_vllm():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    versions = set(re.findall(r"vllm/vllm-openai(?:-cpu)?:v(\S+)", TEXT))
    assert [f"vllm=={one}" for one in versions] == project["optional-dependencies"]["gpu"]


def test_every_variable_is_a_setting():
    named = {name.lower() for name in re.findall(r"TRUTHSERVE_(\w+)", TEXT)}
    assert {"api_key", "skip_training"} <= named <= StartSettings.model_fields.keys()


def test_dashboard_shows_our_metrics_by_their_names():
    metrics.STEERED.labels("any")
    served = set(re.findall(r"^# TYPE (truthserve_\w+)", generate_latest().decode(), re.MULTILINE))
    panels = json.loads((ROOT / "deploy/monitoring/truthserve.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    shown = set(re.findall(r"(truthserve_\w+?)(?:_bucket|_count)?\b", queries))
    assert "truthserve_risk" in shown and shown <= served


@pytest.fixture
def compose(tmp_path):
    """Runs `docker compose config`, which needs no engine, on an edited `.env.example`."""
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.run([*command, "version"]).returncode:
        pytest.skip("needs Docker Compose")
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")

    def config(**settings):
        text = (ROOT / ".env.example").read_text()
        for name, value in settings.items():
            text = re.sub(f"(?m)^{name}=.*", f"{name}={value}", text)
        (tmp_path / ".env").write_text(text)
        environment = {name: os.environ[name] for name in ("PATH", "HOME")}
        words = [*command, "config", "--format=json"]
        return subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return config


def services(compose, **settings):
    result = compose(TRUTHSERVE_API_KEY="made-up", **settings)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.extended
def test_compose_asks_for_a_key(compose):
    result = compose()
    assert result.returncode and "TRUTHSERVE_API_KEY" in result.stderr


@pytest.mark.extended
@pytest.mark.parametrize(("files", "gpus"), [("deploy/compose.yaml", 1), (SEVERAL_GPUS, 4)])
def test_vllm_is_told_of_as_many_gpus_as_are_reserved(compose, monkeypatch, files, gpus):
    from server.engine import arguments

    flags = "--allow-unsupported-model --max-num-seqs 7"
    [server] = services(compose, COMPOSE_FILE=files, GPUS=4, SERVE_FLAGS=flags).values()
    monkeypatch.setattr(os, "environ", {**os.environ, **server["environment"]})
    args = arguments.parse(StartSettings(), server["command"][1:])
    [reserved] = server["deploy"]["resources"]["reservations"]["devices"]
    assert reserved["count"] == args.tensor_parallel_size == gpus
    assert (args.model, args.max_num_seqs) == ("Qwen/Qwen2.5-7B-Instruct", 7)
    assert args.api_key == ["made-up"]


@pytest.mark.extended
def test_cpu_and_monitoring_need_no_gpu_and_publish_only_on_loopback(compose):
    found = services(compose, COMPOSE_PROFILES="cpu,monitoring")
    assert found.keys() == {"truthserve-cpu", "prometheus", "grafana"}
    assert not any("deploy" in one for one in found.values())
    ports = [port for one in found.values() for port in one.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert found["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD"] == "made-up"
    mounted = [volume for one in found.values() for volume in one["volumes"]]
    assert all(Path(one["source"]).is_file() for one in mounted if one["type"] == "bind")
