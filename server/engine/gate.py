"""Holds a generation back until its risk is known, and retries or withholds it."""

import copy
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass, field, replace

from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams

from editors.transcript import Transcript
from server import metrics
from server.engine.watch import Watch
from server.options import Options
from server.report import ChoiceReport, Cost

Outputs = AsyncGenerator[RequestOutput, None]
# (options, sampling parameters, what to add to the request id) -> a watched generation
Start = Callable[[Options, SamplingParams, str], tuple[Watch, Outputs]]


@dataclass
class Attempt:
    """One choice of one generation."""

    report: ChoiceReport
    transcript: Transcript
    # What the route would have got, each with the number of token risks known by then.
    pieces: list[tuple[CompletionOutput, int]] = field(default_factory=list)


class Gate:
    def __init__(self, start: Start, options: Options, params: SamplingParams, end_token: int):
        self.start, self.options, self.params, self.end_token = start, options, params, end_token
        self.in_deltas = params.output_kind == RequestOutputKind.DELTA
        self.reports = [ChoiceReport() for _ in range(params.n)]

    async def run(self) -> Outputs:
        frame, attempts = await self._attempt(self.options, self.params, "")
        for report in self.reports:
            report.action = "kept"
        doubted = [i for i, attempt in enumerate(attempts) if self._is_too_risky(attempt)]
        if doubted and (strength := self.options.retry_strength):
            params = copy.copy(self.params)
            params.n = len(doubted)
            _, retries = await self._attempt(replace(self.options, strength=strength), params, "-2")
            for i, retry in zip(doubted, retries, strict=True):
                # As in the first attempt, all choices share one prompt.
                prompt = len(frame.prompt_token_ids) if i == doubted[0] else 0
                spent = Cost(prompt, len(attempts[i].transcript.tokens))
                self.reports[i].action, self.reports[i].unsent = "retried", spent
                attempts[i] = retry
        for report, attempt in zip(self.reports, attempts, strict=True):
            report.verdict = attempt.report.verdict
            if self._is_too_risky(attempt):
                self._withhold(report, attempt)
        for output in self._release(frame, attempts):
            yield output

    async def _attempt(
        self, options: Options, params: SamplingParams, suffix: str
    ) -> tuple[RequestOutput, list[Attempt]]:
        """Also gives the first output, which alone has the prompt's log-probabilities."""
        watch, outputs = self.start(options, params, suffix)
        attempts = list(map(Attempt, watch.reports, watch.transcripts))
        frame = None
        async for output in outputs:
            frame = frame or output
            for choice in output.outputs:
                attempt = attempts[choice.index]
                if not self.in_deltas:
                    attempt.pieces.clear()
                attempt.pieces.append((choice, len(attempt.report.token_risks)))
        assert frame
        return frame, attempts

    def _is_too_risky(self, attempt: Attempt) -> bool:
        verdict, bound = attempt.report.verdict, self.options.max_risk
        if verdict is None or verdict.risk is None or bound is None or verdict.risk <= bound:
            return False
        return not (self.options.offers_tools and attempt.transcript.may_call_tool())

    def _withhold(self, report: ChoiceReport, attempt: Attempt) -> None:
        """Routes skip a choice that has no token, so an end token stands in for the answer."""
        report.action = "withheld"
        metrics.WITHHELD.inc()
        prompt, completion = report.unsent
        report.unsent = Cost(prompt, completion + len(attempt.transcript.tokens) - 1)
        logprobs = [{self.end_token: Logprob(0.0, 1, "")}]
        blank = CompletionOutput(0, "", [self.end_token], None, logprobs, None, "content_filter")
        attempt.pieces = [(blank, 0)]

    def _release(self, frame: RequestOutput, attempts: list[Attempt]) -> Iterator[RequestOutput]:
        pieces = [(i, *piece) for i, attempt in enumerate(attempts) for piece in attempt.pieces]
        batches = [[piece] for piece in pieces] if self.in_deltas else [pieces]
        for batch in batches:
            output = copy.copy(frame)
            output.outputs, output.finished = [], batch is batches[-1]
            for index, choice, risks in batch:
                sent = self.reports[index].token_risks
                sent += attempts[index].report.token_risks[len(sent) : risks]
                output.outputs.append(replace(choice, index=index))
            yield output
