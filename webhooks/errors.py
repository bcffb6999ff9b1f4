"""Refusals that the Python functions raise, and that each door words in its own spelling and envelope."""

from collections.abc import Callable, Sequence


class Refusal(Exception):
    status = 400

    def worded(self, spell: Callable[[str], str]) -> str:
        """`spell` gives a door's name for a Python argument."""
        return str(self)


class FieldRefusal(Refusal):
    """`field` is the Python argument at fault, if any one is, and `path` the place inside its value.

    `index` is the event's place in a batch. A `cause` that names arguments has a `{}` for each of `mentions`.
    """

    def __init__(self, field: str, cause: str, *, path: str = "", mentions: Sequence[str] = ()) -> None:
        super().__init__(field, cause)
        self.field, self.path = field, path
        self.index: int | None = None
        self._cause, self._mentions = cause, mentions

    def __str__(self) -> str:
        return self.worded(str)

    @property
    def cause(self) -> str:
        return self._worded_cause(str)

    def worded(self, spell: Callable[[str], str]) -> str:
        event = "" if self.index is None else f"events[{self.index}]"
        place = ".".join(filter(None, [event, spell(self.field) + self.path]))
        return ": ".join(filter(None, [place, self._worded_cause(spell)]))

    def _worded_cause(self, spell: Callable[[str], str]) -> str:
        return self._cause.format(*map(spell, self._mentions)) if self._mentions else self._cause


class Invalid(FieldRefusal, ValueError):
    """The input breaks a rule."""


class Unknown(Invalid):
    """Its `field` is no argument, but a name that the caller wrote, so no door respells it."""

    def worded(self, spell: Callable[[str], str]) -> str:
        return super().worded(str)


class Missing(Invalid):
    pass


class InvalidJson(Invalid):
    pass


class Forbidden(Refusal):
    status = 403


class NotOwn(FieldRefusal, Forbidden):
    """An argument names another app."""


class NotFound(Refusal, LookupError):
    status = 404


class NoSuchRow(Invalid, NotFound):
    """An argument names a row that doesn't exist."""


class Conflict(FieldRefusal):
    status = 409


class TooLarge(Invalid):
    status = 413


class Unauthorized(Refusal):
    status = 401


class RateLimited(Refusal):
    status = 429

    def __init__(self, message: str, *, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Busy(Refusal):
    """Nothing was stored, and the same call may succeed later."""

    status = 503
