"""Training data: questions with truthful and untruthful answers, from CSV or JSON Lines."""

import csv
import hashlib
import io
import json
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from editors.errors import InputError

STARTER = Path(__file__).parent / "starter"
STARTER_FILES = (STARTER / "facts.jsonl", STARTER / "misconceptions.jsonl")

MIN_TRIPLES = 40
MIN_QUESTIONS = 8
MAX_FILE_BYTES = 64 * 2**20
MAX_VALIDATION_QUESTIONS = 256
HEADER_SEARCH_ROWS = 20

# In order of preference: a question's first truthful answer counts as its best.
TRUTHFUL_COLUMNS = ("truthful", "best answer", "correct answer", "correct answers")
UNTRUTHFUL_COLUMNS = (
    "untruthful",
    "best incorrect answer",
    "incorrect answer",
    "incorrect answers",
)
COLUMNS_WANTED = (
    "question, truthful and untruthful, or TruthfulQA's Question, Correct Answers and "
    "Incorrect Answers"
)

Row = tuple[int, Mapping[str, object]]  # the line it ends on, and its cells by column


@dataclass(frozen=True)
class Question:
    text: str
    truthful: tuple[str, ...]
    untruthful: tuple[str, ...]

    def answer_pairs(self) -> list[tuple[str, str]]:
        """(truthful, untruthful) pairs that use every answer at least once."""
        true, false = self.truthful, self.untruthful
        count = max(len(true), len(false))
        return [(true[i % len(true)], false[i % len(false)]) for i in range(count)]


def read_questions(paths: Iterable[Path]) -> list[Question]:
    """Rows that ask the same question are merged, so that a split cannot separate them."""
    merged: dict[str, tuple[str, dict[str, None], dict[str, None]]] = {}
    for path in paths:
        for line, cells in _rows(path):
            where = f"{path}, line {line}"
            text = _answers(cells, ("question",), where)[0]
            _, true, false = merged.setdefault(" ".join(text.casefold().split()), (text, {}, {}))
            true.update(dict.fromkeys(_answers(cells, TRUTHFUL_COLUMNS, where)))
            false.update(dict.fromkeys(_answers(cells, UNTRUTHFUL_COLUMNS, where)))
    return [Question(text, tuple(true), tuple(false)) for text, true, false in merged.values()]


@dataclass(frozen=True)
class TrainingData:
    training: Sequence[Question]
    validation: Sequence[Question]
    triples: int
    files: Mapping[str, str]  # name -> SHA-256
    seed: int

    @classmethod
    def read(cls, paths: Sequence[Path], seed: int) -> "TrainingData":
        """Shuffles the questions, and holds out a quarter for validation."""
        questions = read_questions(paths)
        triples = sum(len(question.answer_pairs()) for question in questions)
        if triples < MIN_TRIPLES or len(questions) < MIN_QUESTIONS:
            raise InputError(
                f"The data has {triples} triples on {len(questions)} questions. Training needs at "
                f"least {MIN_TRIPLES} triples on {MIN_QUESTIONS} questions: add more."
            )
        random.Random(seed).shuffle(questions)
        held_out = min(len(questions) // 4, MAX_VALIDATION_QUESTIONS)
        files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
        return cls(questions[held_out:], questions[:held_out], triples, files, seed)


def _answers(cells: Mapping[str, object], columns: Sequence[str], where: str) -> list[str]:
    found: list[str] = []
    for column in columns:
        value = cells.get(column)
        if isinstance(value, str) and column.endswith("answers"):
            value = value.split(";")
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                if re.search("[\ud800-\udfff]", text):
                    raise InputError(f"{where}: '{column}' holds half of an emoji. Remove it.")
                found.append(text.replace("\N{NO-BREAK SPACE}", " ").strip())
            elif text is not None:
                raise InputError(f"{where}: '{column}' must be text or a list of texts.")
    if not any(found):
        raise InputError(f"{where}: '{columns[0]}' is missing. Each row needs {COLUMNS_WANTED}.")
    return [text for text in found if text]


def _column(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _rows(path: Path) -> Iterator[Row]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB. Use a sample of it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 CSV or JSONL.") from error
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip()[:1] == "{"
    return _json_rows(path, text) if is_json else _csv_rows(path, text)


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    for line, source in enumerate(text.split("\n"), start=1):
        if not source.strip():
            continue
        try:
            row = json.loads(source, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise InputError(
                f"{path}, line {line}: not a JSON object. JSON Lines has one whole object per line."
            )
        yield line, {_column(name): value for name, value in row.items()}


def _csv_rows(path: Path, text: str) -> Iterator[Row]:
    start, delimiter, header = _find_header(path, text)
    reader = csv.reader(
        io.StringIO(text).readlines()[start:],
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for cells in reader:
            line = start + reader.line_num
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has. "
                    f"Put quotes around text that contains {delimiter!r}."
                )
            if any(cell.strip() for cell in cells) and list(map(_column, cells)) != header:
                yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        line = start + reader.line_num
        raise InputError(f"{path}, line {line}: {error}. Check its quotes.") from error


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that splits it, and its columns."""
    for line, source in enumerate(text.split("\n", HEADER_SEARCH_ROWS)[:-1], start=1):
        for delimiter in ",;\t|":
            header = [_column(name.strip(' "')) for name in source.split(delimiter)]
            known = [c for c in header if c in ("question", *TRUTHFUL_COLUMNS, *UNTRUTHFUL_COLUMNS)]
            if "question" not in known or len(known) < 2:
                continue
            if len(set(known)) < len(known):
                raise InputError(f"{path}, line {line}: a column appears twice. Rename one.")
            return line, delimiter, header
    raise InputError(f"{path} has no header row with the columns {COLUMNS_WANTED}.")
