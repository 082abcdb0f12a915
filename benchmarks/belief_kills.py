"""Kills a server during belief writes, again and again, and looks for what it had acknowledged.

    python -m benchmarks.belief_kills [--kills 50]

The server is the real belief routes and store under uvicorn, with stand-in models and no engine,
so that it restarts at once. Each SIGKILL comes while it holds the database's write lock.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import signal
import socket
import sqlite3
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import uvicorn
from fastapi import FastAPI

from server import beliefs
from server.api.beliefs import router
from server.settings import Settings
from tests.support.beliefs import FOR, DiceJudge, open_world, recompute_from_scratch
from worldmodel.judges.calibration import Calibration

CLIENTS = 8
BATCH = 3
KINDS = ("create", "create", "batch", "evidence", "evidence", "assert", "retract", "delete")
GONE = None


def serve(database, listener):
    beliefs.open_world = lambda settings, panel: open_world(database, DiceJudge())
    app = FastAPI()
    app.include_router(router(beliefs.Beliefs(Settings(db=database), Calibration())))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


class Client:
    """Writes to a namespace of its own, and keeps what the server must hold there."""

    def __init__(self, number):
        self.namespace, self.dice = f"client{number}", random.Random(number)
        self.count = itertools.count()
        # By statement: (the texts of its evidence, asserted).
        self.expected, self.ids, self.evidence_ids = {}, {}, {}
        self.unanswered = {}  # the effect of the call that the kill cut off
        self.acknowledged = Counter()

    def write_until_killed(self, http):
        with suppress(httpx.TransportError):
            while True:
                kind = self.dice.choice(KINDS) if self.expected else "create"
                method, path, body, self.unanswered = self._call(kind)
                answer = http.request(method, path, json=body).raise_for_status().json()
                self.expected, self.unanswered = self._with_unanswered(), {}
                self._learn_ids(answer.get("data", [answer]))
                self.acknowledged[kind] += 1

    def faults(self, http):
        """Beliefs that differ. The call that was cut off may have happened, but only whole."""
        stored, query = [], {"namespace": self.namespace, "limit": 1000}
        while page := http.get("/beliefs", params=query).raise_for_status().json()["data"]:
            stored += page
            query["after"] = page[-1]["id"]
        found = {
            one["statement"]: (frozenset(e["text"] for e in one["evidence"]), one["asserted"])
            for one in stored
        }
        faults = min(
            sum(found.get(key) != allowed.get(key) for key in found.keys() | allowed.keys())
            for allowed in (self.expected, self._with_unanswered())
        )
        self.expected, self.unanswered = found, {}
        self._learn_ids(stored)
        return faults

    def _call(self, kind):
        """The method, path and body, and the effect."""
        if kind in ("create", "batch"):
            count = BATCH if kind == "batch" else 1
            statements = [f"the door is n{next(self.count)}" for _ in range(count)]
            fields = {"namespace": self.namespace, "evidence": ["a", "b"]}
            bodies = [{"statement": one, **fields} for one in statements]
            effect = dict.fromkeys(statements, (frozenset("ab"), None))
            if kind == "batch":
                return "POST", "/beliefs/batch", {"beliefs": bodies}, effect
            return "POST", "/beliefs", bodies[0], effect
        statement = self.dice.choice(list(self.expected))
        path, (texts, asserted) = f"/beliefs/{self.ids[statement]}", self.expected[statement]
        if kind == "evidence":
            text = f"sign {next(self.count)}"
            effect = {statement: (texts | {text}, asserted)}
            return "POST", f"{path}/evidence", {"text": text, **FOR}, effect
        if kind == "assert":
            return "PATCH", path, {"asserted": not asserted}, {statement: (texts, not asserted)}
        if kind == "retract" and texts:
            path += f"/evidence/{self.evidence_ids[statement, min(texts)]}"
            return "DELETE", path, None, {statement: (texts - {min(texts)}, asserted)}
        return "DELETE", path, None, {statement: GONE}

    def _with_unanswered(self):
        return {key: one for key, one in (self.expected | self.unanswered).items() if one != GONE}

    def _learn_ids(self, records):
        for one in records:
            if statement := one.get("statement"):
                self.ids[statement] = one["id"]
                self.evidence_ids |= {(statement, e["text"]): e["id"] for e in one["evidence"]}


def stop_inside_a_write(server, database, dice):
    process, deadline = psutil.Process(server.pid), time.monotonic() + 60
    while time.monotonic() < deadline:
        process.suspend()
        while process.status() != psutil.STATUS_STOPPED:
            time.sleep(0.001)
        with closing(sqlite3.connect(database, timeout=0)) as probe:
            try:
                probe.execute("begin immediate")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    return
                raise
        process.resume()
        time.sleep(dice.uniform(0, 0.02))
    raise RuntimeError("The server stopped writing.")


def consistent(database):
    """The file, the keyword index and every confidence."""
    with open_world(database, DiceJudge()) as world:

        def confidences():
            with world.store.reading() as db:
                return db.execute("select prior, confidence from beliefs order by seq").fetchall()

        with world.store.writing() as db:
            db.execute("insert into lookups_fts (lookups_fts, rank) values ('integrity-check', 1)")
            whole = db.execute("pragma integrity_check").fetchall() == [("ok",)]
        stored = confidences()
        recompute_from_scratch(world)
        return whole and confidences() == stored


def run(database, kills, port=0):
    """The acknowledged writes by kind, the beliefs that were wrong, and `consistent`."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["server.api.beliefs", "tests.support.beliefs", "uvicorn"])
    clients, dice, faults = [Client(number) for number in range(CLIENTS)], random.Random(0), 0
    for remaining in range(kills, -1, -1):
        with socket.create_server(("127.0.0.1", port)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            server = processes.Process(target=serve, args=(database, listener))
            server.start()
        with httpx.Client(base_url=url, timeout=120) as http, ThreadPoolExecutor(CLIENTS) as pool:
            try:
                faults += sum(client.faults(http) for client in clients)
                if not remaining:
                    break
                writing = [pool.submit(client.write_until_killed, http) for client in clients]
                time.sleep(dice.uniform(0.2, 1.5))
                stop_inside_a_write(server, database, dice)
            finally:
                os.kill(server.pid, signal.SIGKILL)
                server.join()
            for one in writing:
                one.result()
    return sum((client.acknowledged for client in clients), Counter()), faults, consistent(database)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--port", type=int, default=0, help="(any free one)")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        acknowledged, faults, whole = run(Path(folder, "beliefs.db"), flags.kills, flags.port)
    print(f"{flags.kills} kills, {acknowledged.total()} acknowledged writes: {dict(acknowledged)}")
    print(f"Beliefs lost, revived or half-written: {faults}. Database consistent: {whole}.")
    raise SystemExit(faults > 0 or not whole)


if __name__ == "__main__":
    main()
