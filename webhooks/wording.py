"""Text that pages, mails and the terminal share."""


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


def printable(text: str) -> str:
    """One line, so that a user's text can neither pass for a line of ours nor drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
