"""Scores a generation's choices as their tokens arrive."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from torch import Tensor
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams

from editors.transcript import Transcript
from server.drift import NO_DRIFT, Drifts
from server.engine.inbox import Inbox
from server.engine.steering import DETECTOR_PREFIX, Reading
from server.options import Options
from server.report import ChoiceReport
from server.scoring import Claimed, Scorer, rounded


class Watch:
    def __init__(
        self,
        scorer: Scorer,
        drifts: Drifts,
        options: Options,
        prompt: Mapping[str, Any],
        sampling_params: SamplingParams,
        inbox: Inbox,
    ) -> None:
        assert options.detector
        self.scorer, self.inbox, self.name = scorer, inbox, options.detector
        self.detector = scorer.detectors[self.name]
        self.prompt, self.cache_salt = prompt["prompt_token_ids"], prompt.get("cache_salt")
        self.in_deltas = sampling_params.output_kind == RequestOutputKind.DELTA
        self.hides_stop = not sampling_params.include_stop_str_in_output
        self.by_token = options.risk == "tokens"
        self.drifts, self.drift = drifts, NO_DRIFT
        self.edit, self.settle = options.edit, options.settle
        self.transcripts = [Transcript(scorer.chat, self.prompt) for _ in range(sampling_params.n)]
        self.reports = [ChoiceReport() for _ in self.transcripts]

    @property
    def reading(self) -> Reading | None:
        """What to ask of the generating pass."""
        if not self.detector.streams:
            return None
        return Reading(DETECTOR_PREFIX + self.name, len(self.prompt) - 1, self.inbox.ticket)

    async def follow(
        self, outputs: AsyncGenerator[RequestOutput, None]
    ) -> AsyncGenerator[RequestOutput, None]:
        """Each output is reported on before its route sees it."""
        async with aclosing(outputs):
            if self.edit and self.detector.streams:
                self.drift = await self.drifts.of(self.name, self.edit)
            async for output in outputs:
                for choice in output.outputs:
                    self._note(choice)
                if finished := [choice for choice in output.outputs if choice.finished()]:
                    await asyncio.gather(*map(self._judge, finished))
                yield output

    def _note(self, choice: CompletionOutput) -> None:
        transcript = self.transcripts[choice.index]
        start = len(transcript.tokens)
        prose = [
            transcript.add(token) for token in choice.token_ids[0 if self.in_deltas else start :]
        ]
        if self.by_token and prose:
            risks = self.detector.token_risks(self._readings(choice.index, start)).tolist()
            self.reports[choice.index].token_risks += (
                {"token": piece, "risk": rounded(risk) if is_prose else None}
                for piece, risk, is_prose in zip(
                    transcript.pieces[start:], risks, prose, strict=True
                )
                if piece
            )

    async def _judge(self, choice: CompletionOutput) -> None:
        transcript = self.transcripts[choice.index]
        stop = (
            choice.stop_reason if isinstance(choice.stop_reason, str) and self.hides_stop else None
        )
        passages = await asyncio.to_thread(transcript.passages, stop)
        settled = await self.settle(passages.sentences) if self.settle else {}
        if settled:
            passages = await asyncio.to_thread(transcript.passages, stop, settled)
        claimed = Claimed(self.prompt, transcript.tokens, passages)
        readings = None
        if self.detector.streams and self.drift.is_all and transcript.tokens:
            readings = self._readings(choice.index, 0)
        verdict = await self.scorer.judge(
            self.name, claimed, readings, self.cache_salt, settled.values()
        )
        self.reports[choice.index].verdict = verdict

    def _readings(self, choice: int, start: int) -> Tensor:
        stop = len(self.transcripts[choice].tokens)
        return self.inbox.readings(choice, start, stop) - self.drift.offset
