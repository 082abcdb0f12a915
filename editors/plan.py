"""Decides which methods a user's files can train, and reads them before any model loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from editors.answers import STARTER_ANSWERS, AnswerData, holds_answers
from editors.errors import InputError
from editors.methods import METHODS
from editors.questions import STARTER_FILES, TrainingData


@dataclass(frozen=True)
class Plan:
    methods: Sequence[str]
    # The user's, for a method that trains on them. Otherwise the starter's, to validate edits.
    triples: TrainingData
    answers: AnswerData | None
    seed: int

    @classmethod
    def read(cls, methods: Sequence[str], paths: Sequence[Path], seed: int) -> "Plan":
        """With no methods named, files of triples train editors and the others train detectors."""
        answer_files = [path for path in paths if holds_answers(path)]
        triple_files = [path for path in paths if path not in answer_files]
        detecting = {name for name, method in METHODS.items() if method.detector_path}
        chosen = list(dict.fromkeys(methods)) or [
            name
            for name in METHODS
            if not paths or (answer_files if name in detecting else triple_files)
        ]
        editing = [name for name in chosen if name not in detecting]
        detects = len(editing) < len(chosen)
        if editing and answer_files and not (detects and triple_files):
            raise InputError(
                f"{editing[0]} trains on the columns question, truthful and untruthful, but "
                f"{answer_files[0]} holds answers for detectors. Leave out --method."
            )
        triples = TrainingData.read((editing and triple_files) or STARTER_FILES, seed)
        answers = None
        if detects:
            files = (answer_files if editing else None) or paths or STARTER_ANSWERS
            answers = AnswerData.read(files, seed)
        return cls(chosen, triples, answers, seed)
