"""Decides which methods a user's files can train, and reads them before any model loads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from editors.answers import STARTER_ANSWERS, AnswerData, holds_answers
from editors.errors import InputError
from editors.methods import METHODS
from editors.questions import STARTER_FILES, STARTER_TRAPS, TrainingData

# On the starter data, the other methods are slow to train and no better.
USUAL = ("tuned", "probe", "logistic")


@dataclass(frozen=True)
class Plan:
    methods: Sequence[str]
    # By method that edits. For one that trains as a detector, they only validate its edit.
    triples: Mapping[str, TrainingData]
    answers: AnswerData | None
    seed: int

    @classmethod
    def read(cls, methods: Sequence[str], paths: Sequence[Path], seed: int) -> "Plan":
        """With no methods named, files of triples train editors and the others train detectors."""
        answer_files = [path for path in paths if holds_answers(path)]
        triple_files = [path for path in paths if path not in answer_files]
        detecting = {name for name, method in METHODS.items() if method.detector_path}
        chosen = list(dict.fromkeys(methods or (USUAL if not paths else ()))) or [
            name
            for name in (*USUAL, "tsv")
            if (answer_files if name in detecting else triple_files)
        ]
        editing = [name for name in chosen if name not in detecting]
        detects = len(editing) < len(chosen)
        if editing and answer_files and not (detects and triple_files):
            raise InputError(
                f"{editing[0]} trains on the columns question, truthful and untruthful, but "
                f"{answer_files[0]} holds answers for detectors. Leave out --method."
            )
        own = TrainingData.read(triple_files, seed) if editing and triple_files else None
        triples = {
            name: own
            or TrainingData.read(STARTER_TRAPS if name == "tuned" else STARTER_FILES, seed)
            for name in chosen
            if METHODS[name].editor_path
        }
        answers = None
        if detects:
            files = (answer_files if editing else None) or paths or STARTER_ANSWERS
            answers = AnswerData.read(files, seed)
        return cls(chosen, triples, answers, seed)
