"""Settings, from flags and `TRUTHSERVE_*` variables."""

import os
import re
from argparse import Namespace
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from editors.errors import InputError
from editors.strength import AUTO, parse

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
STRENGTH_LIMIT = 4.0


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _check_device(name: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ValueError(f"there is no device {name!r}. Use cpu, cuda or cuda:N")
    return name


def _default_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "truthserve")


Strength = Annotated[float, Field(ge=-STRENGTH_LIMIT, le=STRENGTH_LIMIT)]
Texts = Annotated[
    list[Annotated[str, Field(min_length=1)]], NoDecode, BeforeValidator(_split_commas)
]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRUTHSERVE_", env_ignore_empty=True)

    model: str = DEFAULT_MODEL
    home: Path = Field(default_factory=_default_home)
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    api_key: Texts = Field(default=[], repr=False)
    limited_key: Texts = Field(default=[], repr=False)
    editor: Texts = []
    detector: Texts = []
    default_strength: Annotated[float, BeforeValidator(parse)] = 0.0
    min_strength: Strength = -STRENGTH_LIMIT
    max_strength: Strength = STRENGTH_LIMIT
    max_body_bytes: int = Field(default=32 * 2**20, gt=0)
    max_queued: int = Field(default=4096, gt=0)
    max_belief_calls: int = Field(default=256, gt=0)
    shutdown_timeout: int = Field(default=30, ge=0)
    stall_timeout: float = Field(default=300, gt=0)
    db: Path | None = None
    embedder: str | None = None
    belief_device: Annotated[str, AfterValidator(_check_device)] = "cpu"
    belief_tokens: int = Field(default=400, gt=0)
    judges: Path | None = None

    @classmethod
    def from_flags(cls, flags: Namespace) -> Self:
        given = {name: getattr(flags, name, None) for name in cls.model_fields}
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            for name in map(str, problem["loc"][:1]):
                message = f"--{name.replace('_', '-')} or TRUTHSERVE_{name.upper()}: {message}."
            raise InputError(message) from None

    @property
    def artifacts(self) -> Path:
        return self.home.expanduser() / "artifacts"

    @property
    def database(self) -> Path:
        return (self.db or self.home / "beliefs.db").expanduser()

    def allows(self, strength: float) -> bool:
        """The stock model is always allowed, and `auto` goes up to 1."""
        most = 1 if strength == AUTO else strength
        return strength == 0 or self.min_strength <= most <= self.max_strength

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min_strength > self.max_strength or not self.allows(self.default_strength):
            raise ValueError("Keep --min-strength <= --default-strength <= --max-strength.")
        return self
