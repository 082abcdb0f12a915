"""How much each judge counts, for one language model."""

import json
import math
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, FiniteFloat

from worldmodel.errors import Invalid

FORMAT_VERSION = 1


class Weight(BaseModel):
    """Turns a judge's score into log-odds. With no weight, that judge is not called."""

    weight: FiniteFloat = Field(default=0.0, ge=0)
    centre: FiniteFloat = 0.0

    def __call__(self, score: float) -> float:
        return self.weight * (score - self.centre) if math.isfinite(score) else 0.0


class Calibration(BaseModel):
    """The defaults suit any model: its priors get a little weight, and its other views none."""

    format_version: int = FORMAT_VERSION
    fingerprint: str | None = None  # of the model's weights
    prior: Weight = Weight(weight=0.15)
    prior_cap: float = Field(default=1.0, ge=0, le=10)
    entailment: Weight = Weight(weight=1.0)
    shift: Weight = Weight()
    likelihood: Weight = Weight()
    data: dict[str, str] = {}  # file name -> SHA-256
    validation: dict[str, FiniteFloat] = {}

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise Invalid(
                    f"{path} has format version {fields['format_version']}. Upgrade truthserve."
                )
            return cls.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Invalid(f"Cannot read {path}. Restore it, or train again. ({error})") from error
