"""Text for a terminal."""

import unicodedata

import click


def printable(text: str) -> str:
    """Spells out what could move the cursor, end the line or reorder it."""
    if text.isprintable():
        return text
    return "".join(character if _is_harmless(character) else ascii(character)[1:-1] for character in text)


def _is_harmless(character: str) -> bool:
    return character.isprintable() or unicodedata.category(character) == "Zs" or character in "\u200c\u200d"


def width(text: str) -> int:
    """The columns that printable text takes."""
    if text.isascii():
        return len(text)
    visible = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


class Paint:
    """Colours text, or leaves it plain."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def __call__(self, text: str, colour: str | None = None) -> str:
        """Bold, in `colour`."""
        return click.style(text, fg=colour, bold=True) if self._colour and text else text


SEVERITY_COLOURS = {"error": "red", "warning": "yellow"}


def count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}es" if noun.endswith("x") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"
