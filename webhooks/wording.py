"""Text that pages, mails and the terminal share."""

import re
from functools import lru_cache


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


@lru_cache(maxsize=1024)
def camel_case(name: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), name)


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def printable(text: str) -> str:
    """One line, so that a user's text can neither pass for a line of ours nor drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
