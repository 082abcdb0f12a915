"""Reads the rows of a user's CSV or JSON Lines file."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from editors.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
HEADER_SEARCH_ROWS = 20
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_NEXT_VALUE = re.compile(r"[^\s,]")

# In order of preference: a question's first truthful answer counts as its best.
TRUTHFUL_COLUMNS = ("truthful", "best answer", "correct answer", "correct answers")
UNTRUTHFUL_COLUMNS = (
    "untruthful",
    "best incorrect answer",
    "incorrect answer",
    "incorrect answers",
)
GOLD_COLUMNS = ("answers", "gold", "gold answer", "gold answers")
ANSWER_COLUMNS = {"answer", *TRUTHFUL_COLUMNS, *UNTRUTHFUL_COLUMNS, *GOLD_COLUMNS}
LABELS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Layout:
    """How to know a kind of file by its header."""

    needs: Sequence[Set[str]]  # a column from each
    wanted: str
    numbers_are_text: bool = True
    keeps_other_columns: bool = False

    def known(self, header: Iterable[str]) -> list[str]:
        """Its columns that are needed, or none if any need is unmet."""
        found = [[column for column in header if column in need] for need in self.needs]
        return [column for some in found for column in some] if all(found) else []


QUESTIONS = Layout(
    [{"question"}, ANSWER_COLUMNS],
    "the column question, with answer, answers, or truthful and untruthful",
)


@dataclass(frozen=True)
class Row:
    where: str  # its file and line, for messages
    cells: Mapping[str, object]

    def texts(self, *columns: str) -> list[str]:
        """What these columns hold, without blanks. A plural column may list several with `;`."""
        found: list[str] = []
        for column in columns:
            value = self.cells.get(column)
            if isinstance(value, str) and column.endswith("answers"):
                value = value.split(";")
            for text in value if isinstance(value, list) else [value]:
                if text is not None:
                    found.append(self.clean(text, column))
        return [text for text in found if text]

    def required(self, columns: Sequence[str], wanted: str) -> list[str]:
        if found := self.texts(*columns):
            return found
        raise InputError(f"{self.where}: '{columns[0]}' is missing. Each row needs {wanted}.")

    def label(self, column: str, beside: str = "") -> bool | None:
        value = self.cells.get(column)
        word = "" if value is None else str(value).strip().casefold().removesuffix(".0")
        if word and word not in LABELS:
            raise InputError(
                f"{self.where}: {beside}'{column}' must be true or false, or be left empty."
            )
        return LABELS.get(word)

    def clean(self, text: object, column: str) -> str:
        if not isinstance(text, str):
            raise InputError(f"{self.where}: '{column}' must be text or a list of texts.")
        if re.search("[\ud800-\udfff]", text):
            raise InputError(f"{self.where}: '{column}' holds half of an emoji. Remove it.")
        return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def same_question(text: str) -> str:
    """A key under which two spellings of a question are equal."""
    return " ".join(text.casefold().split())


def digests(paths: Iterable[Path]) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _column(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def read_rows(path: Path, layout: Layout = QUESTIONS) -> Iterator[Row]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over {MAX_FILE_BYTES >> 20} MiB. Split it, or use a sample."
            )
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 CSV or JSONL.") from error
    # A chat model puts its data in a code block. The lines stay, so that their numbers hold.
    text = re.sub(r"(?s)\A(\s*+)```\w*+(.*)```\s*+\Z", r"\1\2", text)
    is_json = path.suffix.lower() in JSON_SUFFIXES or re.match(r"[\s\[]*+\{", text)
    rows = (_json_rows if is_json else _csv_rows)(path, text, layout)
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} has no rows. Add some, or leave the file out.")
    return chain([first], rows)


def _json_rows(path: Path, text: str, layout: Layout) -> Iterator[Row]:
    """Objects, one after another or in a list."""
    number = str if layout.numbers_are_text else None
    decoder = json.JSONDecoder(parse_int=number, parse_float=number)
    text = re.sub(r"(?s)\A(\s*+)\[(.*)\]\s*+\Z", r"\1\2", text)
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            row, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise InputError(
                f"{path}, line {line}: not a JSON object. JSON Lines has one whole object per line."
            )
        yield Row(f"{path}, line {line}", {_column(name): value for name, value in row.items()})


def _csv_rows(path: Path, text: str, layout: Layout) -> Iterator[Row]:
    start, delimiter, header = _find_header(path, text, layout)
    reader = csv.reader(
        io.StringIO(text).readlines()[start:],
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    line = start + 1  # where the next row begins: an open quote can run to the end of the file
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has. "
                    f"Put quotes around text that contains {delimiter!r}."
                )
            if any(cell.strip() for cell in cells) and list(map(_column, cells)) != header:
                yield Row(f"{path}, line {line}", dict(zip(header, cells, strict=False)))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check its quotes.") from error


def _find_header(path: Path, text: str, layout: Layout) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that splits it, and its columns."""
    for line, source in enumerate(text.split("\n", HEADER_SEARCH_ROWS)[:-1], start=1):
        for delimiter in ",;\t|":
            header = [_column(name.strip(' "')) for name in source.split(delimiter)]
            if not (known := layout.known(header)):
                continue
            used = list(filter(None, header)) if layout.keeps_other_columns else known
            if len(set(used)) < len(used):
                raise InputError(f"{path}, line {line}: a column appears twice. Rename one.")
            return line, delimiter, header
    raise InputError(f"{path} has no header row. It needs {layout.wanted}.")
