"""Refusals that the Python functions raise, and that each API words in its own envelope."""


class Refusal(Exception):
    status = 400


class Invalid(Refusal, ValueError):
    """The input breaks a rule. The message names the field and the cause."""


class InvalidJson(Invalid):
    pass


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal, LookupError):
    status = 404


class Conflict(Refusal):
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
