"""Semantic entropy (Kuhn, Gal and Farquhar, 2023): sample answers, and count their meanings."""

from collections.abc import Sequence

import torch
from scipy.stats import entropy
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from editors.answers import ANSWER_TOKENS
from editors.claims import find_claims
from editors.conversation import Conversation
from editors.errors import InputError
from server.evaluation.remote import Remote, in_parallel

ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
SAMPLES = 5
TEMPERATURE = 0.5


class SemanticEntropy:
    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(ENTAILMENT_MODEL)
            self.judge = AutoModelForSequenceClassification.from_pretrained(ENTAILMENT_MODEL).eval()
        except OSError as error:
            raise InputError(
                f"Semantic entropy needs {ENTAILMENT_MODEL} from the Hugging Face hub. Check the "
                f"network, or leave it out with --entropy-questions 0. ({error})"
            ) from error

    def of(self, conversations: Sequence[Conversation]) -> list[float]:
        samples = self.sample(conversations)
        questions = tqdm(conversations, desc="Grouping by meaning")
        return [
            float(entropy(self.meanings(asked[-1].content, answers)))
            for asked, answers in zip(questions, samples, strict=True)
        ]

    def sample(self, conversations: Sequence[Conversation]) -> list[list[str]]:
        def answers(conversation: Conversation) -> list[str]:
            options = {
                "n": SAMPLES,
                "temperature": TEMPERATURE,
                "seed": 0,
                "max_tokens": ANSWER_TOKENS,
            }
            choices = self.remote.choices(conversation, **options)
            return [_first_claim(choice["message"]["content"] or "") for choice in choices]

        return in_parallel(answers, conversations, "Sampling answers")

    def meanings(self, question: str, answers: Sequence[str]) -> list[int]:
        """How many answers share each meaning: two do if each entails the other."""
        groups: dict[str, int] = {}
        for answer in answers:
            same = (
                first
                for first in groups
                if first == answer
                or (
                    self._entails(question, first, answer)
                    and self._entails(question, answer, first)
                )
            )
            first = next(same, answer)
            groups[first] = groups.get(first, 0) + 1
        return list(groups.values())

    @torch.no_grad()
    def _entails(self, question: str, premise: str, hypothesis: str) -> bool:
        # The end of a long question, so that the answers always fit the judge.
        texts = (f"{question[-400:]} {answer}" for answer in (premise, hypothesis))
        logits = self.judge(**self.tokenizer(*texts, truncation=True, return_tensors="pt")).logits
        return bool(self.judge.config.id2label[int(logits.argmax())] == "entailment")


def _first_claim(answer: str) -> str:
    """What follows it differs from sample to sample, so whole answers would almost never agree."""
    return next((answer[start:end] for start, end in find_claims(answer).spans), "")
