"""A small process that ends whatever the server leaves behind.

vLLM's engine does not notice that the server was killed, and would hold its GPU for ever.
"""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

POLL_SECONDS = 1


@contextmanager
def reaping() -> Iterator[None]:
    # By path, since `-m` would run any `server.py` in the working directory.
    command = [sys.executable, "-P", __file__, str(os.getpid())]
    # In a session of its own, so that Ctrl-C does not end it first.
    reaper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield
    finally:
        reaper.communicate(b"\n")


def _reap_after(server: psutil.Process) -> None:
    # Remembered, since a process whose parent has died is no longer a descendant.
    known: set[psutil.Process] = set()
    is_over = False
    while not is_over and os.getppid() == server.pid:
        is_over = bool(select.select([sys.stdin], [], [], POLL_SECONDS)[0])
        with suppress(psutil.Error):
            known = {one for one in known if one.is_running()} | {*server.children(recursive=True)}
    for process in known - {psutil.Process()}:
        with suppress(psutil.Error):
            # Python's tracker frees the others' shared memory, and then ends by itself.
            if "multiprocessing.resource_tracker" not in " ".join(process.cmdline()):
                process.kill()


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        _reap_after(psutil.Process(int(sys.argv[1])))
