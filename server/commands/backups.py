"""`truthserve beliefs backup` and `restore`."""

import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from editors.destination import SCRATCH_PREFIX, staged
from editors.errors import InputError
from worldmodel import backup


def back_up(database: Path, file: Path | None) -> None:
    def checked_copy(path: Path) -> int:
        backup.copy(database, path)
        return backup.check(path, str(database))

    if file:
        with staged(file) as path:
            count = checked_copy(path)
    elif sys.stdout.isatty():
        raise InputError("A backup is not text. Name a file, or redirect the output.")
    else:
        # Beside the database, since /tmp may be small.
        with tempfile.TemporaryDirectory(dir=database.parent, prefix=SCRATCH_PREFIX) as scratch:
            count = checked_copy(path := Path(scratch, database.name))
            with path.open("rb") as copy:
                shutil.copyfileobj(copy, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    print(f"Backed up {count} beliefs.", file=sys.stderr)


def restore(database: Path, file: Path | None, replace: bool) -> None:
    database = database.resolve()
    if database.exists() and not replace:
        raise InputError(f"{database} exists already. Add --replace, which keeps it beside.")
    if file and (log := file.with_name(f"{file.name}-wal")).exists():
        raise InputError(
            f"Part of {file} is still in {log.name}. Run `truthserve beliefs backup --db {file}`, "
            "and restore that."
        )
    if not file and sys.stdin.isatty():
        raise InputError("Name a backup, or redirect one to the input.")
    database.parent.mkdir(parents=True, exist_ok=True)
    with staged(database) as path:
        path.touch(0o600)
        opened = file.open("rb") if file else nullcontext(sys.stdin.buffer)
        with opened as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
        count = backup.check(path, str(file or "The input"))
        kept = backup.vacate(database)
    print(f"Restored {count} beliefs to {database}.")
    if kept:
        print(f"What was there is now in {kept}. Delete that when you no longer need it.")
