"""Waiting for something that another process does."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 20.0


def eventually(check: Callable[[], T], timeout: float = PATIENCE, *, what: str = "") -> T:
    """Return the first truthy result of `check`. An AssertionError from it means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            if result := check():
                return result
            last = f"the last result was {result!r}"
        except AssertionError as error:
            last = str(error)
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout:g} s for {what or 'a condition'}: {last}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.15)


def throughout(check: Callable[[], object], seconds: float) -> None:
    """Fail if `check` turns falsy at any time in the next `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        assert check(), f"The condition did not hold for {seconds:g} s"
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
