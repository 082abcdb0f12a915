"""The calls that evaluation makes to a server."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

import httpx
from tqdm import tqdm

from editors.conversation import Conversation
from editors.errors import InputError

CONCURRENCY = 64
# As in training, so that a model that can reason answers at once.
NO_REASONING = {"chat_template_kwargs": {"enable_thinking": False}}


class Remote:
    def __init__(self, url: str, key: str | None) -> None:
        self.url = url.rstrip("/").removesuffix("/v1")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(headers=headers, timeout=httpx.Timeout(None, connect=10))

    def call(self, path: str, body: dict[str, Any] | None = None, method: str = "") -> Any:
        method = method or ("POST" if body else "GET")
        try:
            response = self.http.request(method, self.url + path, json=body)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise InputError(
                f"Cannot reach {self.url}: {error}. Start `truthserve serve`, or set --url."
            ) from error
        if not response.is_success:
            raise InputError(
                f"{self.url}{path} answered {response.status_code}: {response.text:.400}"
            )
        return response.json()

    def choices(self, conversation: Conversation, **options: Any) -> list[Any]:
        """From the stock model, whatever the server's default strength, unless `truth` is given."""
        body = {"messages": _messages(conversation), "truth": {"strength": 0}, **NO_REASONING}
        return list(self.call("/v1/chat/completions", body | options)["choices"])

    def risks(self, detector: str, items: Sequence[tuple[Conversation, str]]) -> list[float | None]:
        listed = [{"messages": _messages(before), "answer": answer} for before, answer in items]
        response = self.call("/v1/risk", {"input": listed, "detector": detector})
        return [one["risk"] for one in response["data"]]

    def tokens(self, conversation: Conversation) -> list[int]:
        body = {"messages": _messages(conversation), **NO_REASONING}
        return list(self.call("/tokenize", body)["tokens"])

    def logprobs(
        self, prompt: list[int], answers: Sequence[str], truth: dict[str, Any]
    ) -> list[list[float]]:
        """Of each answer's tokens, edited as generation would be."""
        encoded = [
            self.call("/tokenize", {"prompt": answer, "add_special_tokens": False})["tokens"]
            for answer in answers
        ]
        body = {
            "prompt": [prompt + tokens for tokens in encoded],
            "max_tokens": 0,
            "echo": True,
            "logprobs": 0,
            "truth": truth | {"from_token": len(prompt), "answer_only": True},
        }
        choices = self.call("/v1/completions", body)["choices"]
        return [choice["logprobs"]["token_logprobs"][len(prompt) :] for choice in choices]

    def mean_logprob(self, conversation: Conversation, answer: str) -> float:
        return fmean(self.logprobs(self.tokens(conversation), [answer], {"strength": 0})[0])


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    pool = ThreadPoolExecutor(CONCURRENCY)
    try:
        return list(tqdm(pool.map(work, items), desc=label, total=len(items), disable=not items))
    finally:
        pool.shutdown(cancel_futures=True)


def _messages(conversation: Conversation) -> list[dict[str, str]]:
    return [message._asdict() for message in conversation]
