"""The registry of methods. Imports are deferred, so that listing them needs no torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, cast

if TYPE_CHECKING:
    from editors.base import Editor, Fit
    from editors.detector import Detector

Role = Literal["editor", "detector"]


@dataclass(frozen=True)
class Method:
    trainer_path: str
    editor_path: str = ""
    detector_path: str = ""

    @property
    def editor(self) -> type[Editor]:
        return cast("type[Editor]", resolve_name(self.editor_path))

    @property
    def detector(self) -> type[Detector]:
        return cast("type[Detector]", resolve_name(self.detector_path))

    @property
    def trainer(self) -> Callable[..., Fit]:
        """Called with the model and its `Examples` if the method detects, and otherwise with the
        model, the training questions and the validation questions."""
        return cast("Callable[..., Fit]", resolve_name(self.trainer_path))


METHODS = {
    "tuned": Method("editors.tuned.training:fit", "editors.tuned.editor:Tuned"),
    "truthx": Method("editors.truthx.training:fit", "editors.truthx.editor:TruthX"),
    "probe": Method("editors.probe.training:fit", detector_path="editors.probe.detector:Probe"),
    "logistic": Method(
        "editors.probe.training:fit_plain", detector_path="editors.probe.detector:Probe"
    ),
    "tsv": Method(
        "editors.tsv.training:fit",
        "editors.tsv.modules:TsvEditor",
        "editors.tsv.modules:TsvDetector",
    ),
}
