"""What can go wrong. Each message names the cause and the cure, and no write is left half done."""


class BeliefError(Exception):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Invalid(BeliefError):
    """The input cannot be used."""


class NotFound(BeliefError):
    """There is no such belief, evidence or namespace."""


class Conflict(BeliefError):
    """The input disagrees with what is stored."""


class ModelFailure(BeliefError):
    """A judge or the embedder could not load or answer."""


class StoreFailure(BeliefError):
    """The database cannot be read or written."""


class DiskFull(StoreFailure):
    """There is no room for the write."""
