"""`truthserve beliefs`: its four actions, and the work of `export` and `import`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from editors.destination import staged
from editors.errors import InputError

if TYPE_CHECKING:
    from server.settings import Settings

ROWS_PER_WRITE = 64


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "beliefs",
        help="export, import, back up or restore beliefs",
        description="Move beliefs to and from files. All but restore are safe beside a server.",
    )
    actions = parser.add_subparsers(dest="action", required=True)
    out = actions.add_parser("export", help="write beliefs as JSON Lines, with nothing lost")
    out.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a new file (stdout)")
    out.add_argument("--namespace", metavar="NAME", help="only this one (all)")
    into = actions.add_parser("import", help="read an export, or CSV or JSON Lines of statements")
    into.add_argument("file", type=Path, metavar="FILE")
    into.add_argument("--namespace", metavar="NAME", help="where they go (their own, or default)")
    into.add_argument("--embedder", metavar="NAME", help="as for `serve` (all-MiniLM-L6-v2)")
    save = actions.add_parser("backup", help="copy the whole database as it is at one moment")
    save.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a new file (stdout)")
    load = actions.add_parser("restore", help="put a backup in place, while no server runs")
    load.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a backup (stdin)")
    load.add_argument("--replace", action="store_true", help="move an existing database aside")
    for one in (out, into, save, load):
        one.add_argument("--db", metavar="FILE", help="the database (beliefs.db under --home)")
        one.add_argument("--home", metavar="DIR", help="as for `serve` (~/.local/share/truthserve)")
    parser.set_defaults(run=run, namespace=None)


def run(flags: argparse.Namespace) -> None:
    from pydantic import TypeAdapter, ValidationError

    from server.beliefs import as_input_errors
    from server.commands import backups
    from server.settings import Settings
    from worldmodel.inputs import NamespaceName, explained

    settings = Settings.from_flags(flags)
    try:
        TypeAdapter(NamespaceName | None).validate_python(flags.namespace)
    except ValidationError as error:
        raise InputError(f"--namespace: {explained(error)}") from None
    database, file = settings.database, flags.file
    try:
        if flags.action in ("export", "backup"):
            _check_copy(database, file)
        with as_input_errors():
            if flags.action == "export":
                _export(database, file, flags.namespace)
            elif flags.action == "backup":
                backups.back_up(database, file)
            elif flags.action == "restore":
                backups.restore(database, file, flags.replace)
            elif _is_export(file):
                _import_export(settings, file, flags.namespace)
            else:
                _import_rows(settings, file, flags.namespace)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise InputError(f"The {flags.action} failed: {error.strerror}{place}.") from error


def _check_copy(database: Path, file: Path | None) -> None:
    if not database.is_file():
        raise InputError(f"There is no belief database at {database}. Name one with --db.")
    if file and file.exists():
        raise InputError(f"{file} exists already. Name a new file.")
    if file and not file.parent.is_dir():
        raise InputError(f"Cannot write {file}: there is no folder {file.parent}. Make it first.")


def _export(database: Path, file: Path | None, namespace: str | None) -> None:
    from tqdm import tqdm

    from worldmodel import transfer
    from worldmodel.store import Store

    with closing(Store(database)) as store, closing(transfer.export(store, namespace)) as lines:
        first = next(lines)
        counted = tqdm(lines, "Exporting", transfer.Header.model_validate_json(first).beliefs)
        encoded = (f"{line}\n".encode() for part in ([first], counted) for line in part)
        if file is None:
            sys.stdout.buffer.writelines(encoded)
            return
        with staged(file) as path:
            path.touch(0o600)
            with path.open("wb") as output:
                output.writelines(encoded)


def _is_export(file: Path) -> bool:
    from worldmodel import transfer

    with closing(_lines(file)) as lines:
        return transfer.header(next((line for line in lines if line.strip()), "")) is not None


def _import_export(settings: Settings, file: Path, namespace: str | None) -> None:
    from tqdm import tqdm

    from server.beliefs import open_world
    from worldmodel import transfer
    from worldmodel.errors import Invalid

    try:
        total = transfer.check(_lines(file), namespace)
    except Invalid as error:
        raise InputError(f"{file}: {error} Nothing was imported.") from error
    with open_world(settings) as world, tqdm(desc="Importing", total=total) as bar:
        done = transfer.restore(world, _lines(file), namespace, bar.update)
    print(f"Imported {done.added} beliefs.")
    if done.present:
        print(f"{done.present} more were there already, and gained only evidence that they lacked.")


def _import_rows(settings: Settings, file: Path, namespace: str | None) -> None:
    from tqdm import tqdm

    from server.belief_files import read_beliefs
    from server.beliefs import open_world
    from worldmodel.errors import BeliefError, Conflict, Invalid, NotFound

    rows, ids = list(read_beliefs(file, namespace)), set()
    with open_world(settings) as world, tqdm(desc="Importing", total=len(rows)) as bar:
        waiting = [rows[at : at + ROWS_PER_WRITE] for at in range(0, len(rows), ROWS_PER_WRITE)][
            ::-1
        ]
        while waiting:
            some = waiting.pop()
            try:
                ids |= {one.id for one in world.believe_all([body for _, body in some])}
                bar.update(len(some))
            except BeliefError as error:
                if len(some) == 1 or not isinstance(error, Conflict | Invalid | NotFound):
                    raise InputError(
                        f"{some[0][0]}: {error} The rows above it are in, and importing them "
                        "again changes nothing."
                    ) from error
                waiting += [[row] for row in reversed(some)]  # to find the row at fault
    print(f"Imported {len(rows)} rows, as {len(ids)} beliefs.")
    if keys := sorted({key for _, body in rows for key in body.metadata}):
        print(f"Kept as metadata: {', '.join(keys):.500}")


def _lines(file: Path) -> Generator[str, None, None]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            yield from lines
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8 CSV or JSONL.") from error
