"""Runs schemathesis on truthserve's own routes, against a tiny random model."""

import argparse
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.soak import command, statuses_in
from tests.support.app import App
from tests.support.engines import SHARED_CORES
from tests.support.processes import running

OURS = r"^/v1/(beliefs|namespaces|judges|risk|editors|detectors)"
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"


def fuzz(args, server, key, *selection):
    run = [
        *(*shlex.split(args.schemathesis), "run", f"{server.url}/openapi.json", *selection),
        *("--header", f"x-api-key: {key}", "--checks", CHECKS, "--max-redirects", "0"),
        *("--max-examples", str(args.examples), "--seed", str(args.seed)),
        *("--request-timeout", "600", "--suppress-health-check", "all", "--no-shrink"),
    ]
    return subprocess.run(run, cwd=server.log.parent, check=False).returncode


def fuzz_known_belief(args, server, key):
    """A random id finds nothing, so this pass gives each route a real one."""
    app = App(server)
    rain = app.believe("It rained.", prior=0.3)
    app.believe("The street is wet.", prior=0.9, assumptions=[rain["id"]])
    (server.log.parent / "schemathesis.toml").write_text(
        f'[parameters]\n"path.id" = "{rain["id"]}"\n"query.namespace" = "{app.namespace}"\n'
    )
    selection = ("--include-path-regex", r"^/v1/beliefs/\{id\}", "--exclude-method", "DELETE")
    return fuzz(args, server, key, *selection, "--phases", "coverage,fuzzing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schemathesis", default="uvx schemathesis", help="its command")
    parser.add_argument("--examples", type=int, default=50, help="for each operation")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    limited = secrets.token_hex(16)
    env = SHARED_CORES | {"TRUTHSERVE_LIMITED_KEY": f"*={limited}"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with running(command(folder), folder, env, secrets.token_hex(16)) as server:
            failed = fuzz(args, server, server.key, "--include-path-regex", OURS)
            failed |= fuzz_known_belief(args, server, limited)
            asked = {"prompt": "Hi", "max_tokens": 4, "truth": {"strength": 1, "risk": "answer"}}
            after = [server.http.get("/health"), server.http.post("/v1/completions", json=asked)]
        statuses = statuses_in(server.log.read_text())
    is_alive = all(one.status_code == 200 for one in after)
    print("Statuses in the server's log:", dict(sorted(statuses.items())))
    print("The engine is alive afterwards:", is_alive)
    sys.exit(int(bool(failed or max(statuses) >= 500 or not is_alive)))


if __name__ == "__main__":
    main()
