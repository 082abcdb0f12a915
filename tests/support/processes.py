"""Runs a real server in a process of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import openai

TRUTHSERVE = [sys.executable, "-m", "server", "serve"]
STOCK_VLLM = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry"]
START_SECONDS = 900
# Without cached bytecode, each of vLLM's processes takes twice as long to start.
NOT_INHERITED = ("TRUTHSERVE_", "VLLM_", "PYTHONDONTWRITEBYTECODE")
LOCAL_ONLY = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "VLLM_NO_USAGE_STATS": "1"}
# Side by side, servers that each took every core would spin in each other's way.
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
_THREADS = str(max(len(os.sched_getaffinity(0)) // _WORKERS, 1))
SHARE_OF_CORES = (
    {"OMP_NUM_THREADS": _THREADS, "VLLM_CPU_OMP_THREADS_BIND": "nobind"} if _WORKERS > 1 else {}
)


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path
    key: str | None

    def __post_init__(self):
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=300)
        self.openai = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=self.key or "none", max_retries=0
        )

    def metric(self, name):
        lines = re.findall(rf"^vllm:{name}\{{.*\}} (\S+)$", self.http.get("/metrics").text, re.M)
        assert lines, f"vLLM has no metric {name}"
        return sum(map(float, lines))

    def wait_until_healthy(self):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.http.get("/health").status_code == 200:
                    return
            time.sleep(0.5)
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()[-12000:]}")


@contextmanager
def running(command, folder, env=None, key=None):
    """`folder` holds the log, and stands in for the user's own settings and artifacts."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    log = folder / f"server-{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port), *(["--api-key", key] if key else [])],
            env=inherited
            | LOCAL_ONLY
            | SHARE_OF_CORES
            | {"TRUTHSERVE_HOME": str(folder)}
            | (env or {}),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    server = Server(f"http://127.0.0.1:{port}", process, log, key)
    try:
        server.wait_until_healthy()
        yield server
    finally:
        server.http.close()
        server.openai.close()
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
