"""Trains the artifacts that a model lacks, in a process whose end frees the GPU."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys

from editors import catalog
from editors.checkpoint import Checkpoint
from editors.destination import SCRATCH_PREFIX
from editors.errors import InputError
from editors.methods import METHODS
from editors.plan import USUAL
from server.commands.train import JUDGES
from server.judges import find_calibration
from server.settings import Settings

# With -P, a folder named `server` in the working directory cannot stand in for ours.
TRAIN = [sys.executable, "-P", "-m", "server", "train"]
SKIP = "To serve with what there is, set TRUTHSERVE_SKIP_TRAINING=1."


class StartSettings(Settings):
    skip_training: bool = False
    training_device: str | None = None


def missing(settings: Settings, checkpoint: Checkpoint) -> list[str]:
    """The usual methods with no artifact, except in a role for which the operator names one."""
    found = catalog.discover(checkpoint, settings.artifacts)
    methods = [
        name
        for name in USUAL
        if name not in found
        and not (settings.detector if METHODS[name].detector_path else settings.editor)
    ]
    if not (settings.judges or find_calibration(settings, checkpoint, None).fingerprint):
        methods.append(JUDGES)
    return methods


def train_missing(settings: StartSettings, checkpoint: Checkpoint) -> None:
    """Each artifact is saved as it is finished, so the next start goes on from there."""
    if not missing(settings, checkpoint):
        return
    try:
        checkpoint.check_trainable()
        folder = catalog.model_folder(settings.artifacts, checkpoint)
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("w")
    except InputError as error:
        raise InputError(f"{error} {SKIP}") from error
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}. {SKIP}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another process, which is training into {folder}.", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        for left_by_a_kill in folder.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(left_by_a_kill)
        if methods := missing(settings, checkpoint):
            print(f"Training {', '.join(methods)} for {checkpoint.name}. {SKIP}", file=sys.stderr)
            _train(settings, checkpoint, methods, lock.fileno())


def _train(settings: StartSettings, checkpoint: Checkpoint, methods: list[str], lock: int) -> None:
    options = {
        "home": settings.home,
        "revision": checkpoint.revision,
        "download-dir": checkpoint.cache_dir,
        "device": settings.training_device,
    }
    command = [*TRAIN, checkpoint.name, *(f"--method={name}" for name in methods)]
    command += [f"--{name}={value}" for name, value in options.items() if value]
    token = {"HF_TOKEN": checkpoint.token} if isinstance(checkpoint.token, str) else {}
    # As an exception, a stop makes `run` end the child too.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        status = subprocess.run(command, pass_fds=[lock], env={**os.environ, **token}).returncode
    finally:
        signal.signal(signal.SIGTERM, before)
    if status:
        killed = status == -signal.SIGKILL
        how = "was killed, perhaps for lack of memory" if killed else "failed, as it says above"
        raise InputError(f"Training {how}. What it finished is kept. {SKIP}")
