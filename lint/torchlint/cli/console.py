"""Standard output and standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from torchlint.reporters.terminal import Paint, printable

_SECONDS_BEFORE_PROGRESS = 1.0
_SECONDS_BETWEEN_REDRAWS = 0.1
_BAR_WIDTH = 30


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return os.environ.get("FORCE_COLOR", "0") not in ("", "0") or _is_capable_terminal(stream)


def _is_capable_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write(stream: TextIO, output: str | bytes) -> None:
    """A reader that has gone, as `head` does, is no error, and the run still ends with its own status."""
    if isinstance(output, str):
        output = output.encode(stream.encoding, "backslashreplace").decode(stream.encoding)
    try:
        click.echo(output, stream, nl=False, color=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes once more as it exits.
        if not isinstance(error, BrokenPipeError):
            raise


def error(message: str) -> None:
    write(sys.stderr, f"{Paint(wants_colour(sys.stderr))('error', 'red')}: {printable(message)}\n")


def warning(message: str) -> None:
    write(sys.stderr, f"{Paint(wants_colour(sys.stderr))('warning', 'yellow')}: {printable(message)}\n")


@contextmanager
def progress(total: int, *, quiet: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each file. The bar shows only in a long run, and leaves no trace."""
    is_shown = not quiet and _is_capable_terminal(sys.stderr)
    next_draw = time.monotonic() + _SECONDS_BEFORE_PROGRESS
    done, line = 0, ""

    def advance() -> None:
        nonlocal done, line, next_draw
        done += 1
        if is_shown and time.monotonic() >= next_draw:
            next_draw = time.monotonic() + _SECONDS_BETWEEN_REDRAWS
            line = f"[{'#' * (_BAR_WIDTH * done // total):-<{_BAR_WIDTH}}] {done}/{total} files"
            write(sys.stderr, f"\r{line}")

    try:
        yield advance
    finally:
        if line:
            write(sys.stderr, f"\r{' ' * len(line)}\r")
