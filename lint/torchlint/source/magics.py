"""Turns a cell that IPython accepts into Python of the same length."""

import ast
import re
import warnings
from enum import Enum, auto
from typing import NamedTuple

from torchlint.source.masking import mask_line
from torchlint.source.text import PHYSICAL_LINE, Span


class Namespace(Enum):
    """Where the names that a cell binds go."""

    KERNEL = auto()
    LOCAL = auto()
    """The cell sees the kernel's names, and keeps its own to itself."""
    PROCESS = auto()
    """The cell is a program of its own."""


_PYTHON_CELL_MAGICS = {
    **dict.fromkeys(("capture", "debug", "ipytest", "prun", "time"), Namespace.KERNEL),
    "timeit": Namespace.LOCAL,
    **dict.fromkeys(("pypy", "python", "python3"), Namespace.PROCESS),
}
_CELL_MAGIC = re.compile(r"(?:\s*#[^\r\n]*[\r\n])*\s*(%%(\w*)[^\r\n]*)")  # Colab puts `#@title` above it.
_FIRST_PROMPT = re.compile(r"\s*(?:>>>|In \[\d+\]:)\s")
_PROMPT = re.compile(r"(?<![^\r\n])[ \t]*(?:>>>|\.\.\.:?|In \[\d+\]:)(?: |(?=[\r\n]|\Z))")
_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*[ \t]+[^\s#]")
_CONTINUED_LINE = re.compile(r"(?:[^\r\n]*\\(?:\r\n|\r|\n))*[^\r\n]*")
_NOT_LINE_END = re.compile(r"[^\r\n]")

_ESCAPE = re.compile(r"""[!%?,;/]|[\w.*\[\]()"]+\?\??\s*\Z""")
_ASSIGNED_ESCAPE = re.compile(r"[^={!%]+=[ \t]*(?=!|%\w)")
_AUTOMAGIC = re.compile(
    "(?:aimport|alias|automagic|autoreload|cat|cd|conda|config|cp|env|history|less|ll|load|load_ext|ls|mamba|man"
    "|matplotlib|micromamba|mkdir|more|mv|pinfo|pip|prun|pushd|pycat|pylab|reload_ext|reset|rm|rmdir|run|sc|set_env"
    r"|store|sx|system|tensorboard|time|timeit|unload_ext|uv|who|whos|xdel|xmode)[ \t]+[^\s=(].{0,500}\Z"
)
_RUNS_A_STATEMENT = re.compile(
    r"%?(?:time(?:[ \t]+--no-raise-error)?"
    r"|prun(?:[ \t]+-(?:[lsTD][ \t]*[\w./]+|[rq]+))*"
    r"|(?P<timeit>timeit)(?:[ \t]+-(?:[nrpv][ \t]*\w+|[tcqo]+))*)[ \t]+"
)
_LONGEST_PARSED = 2000  # `ast` can overflow the stack.


class Python(NamedTuple):
    code: str
    """As long as the cell, with every line end in its place."""
    frozen: tuple[Span, ...] = ()
    """Where the code differs from the cell. No fix may touch these."""
    prelude: str = ""
    """What must stand before the code."""
    namespace: Namespace = Namespace.KERNEL


def hide_magics(text: str) -> Python | None:
    """None if a cell magic hands the cell to another language."""
    frozen: list[Span] = []
    namespace, position = Namespace.KERNEL, 0
    while header := _CELL_MAGIC.match(text, position):  # Most hand the rest to IPython again.
        if (chosen := _PYTHON_CELL_MAGICS.get(header[2])) is None:
            return None
        namespace = namespace if chosen is Namespace.KERNEL else chosen
        position = header.end()
        text = text[: header.start(1)] + blank(header[1]) + text[position:]
        frozen = [Span(-1, position + 1)]  # Nothing may be put before it either.
    if _FIRST_PROMPT.match(text):
        text = _PROMPT.sub(lambda prompt: blank(prompt.group()), text)
        frozen.append(Span(-1, len(text) + 1))
    text = _hide_line_magics(text, frozen)
    return Python(text, tuple(frozen), "if 1:\n" if _INDENTED.match(text) else "", namespace)


def blank(text: str) -> str:
    return _NOT_LINE_END.sub(" ", text)


def _hide_line_magics(text: str, frozen: list[Span]) -> str:
    """A magic counts only at the start of a logical line, so this follows brackets and strings."""
    pieces: list[str] = []
    copied = position = depth = 0
    continued = False
    while position < len(text) and (physical := PHYSICAL_LINE.match(text, position)):
        start = physical.start(2)
        line = mask_line(text, start)  # Not the whole text at once, since a quote in a magic opens no string.
        position = start + len(line) if line else physical.end()
        if line and depth <= 0 and not continued and (magic := _magic_at(text, start, line)):
            span, stand_in = magic
            pieces += (text[copied : span.start], stand_in, blank(text[span.start + len(stand_in) : span.end]))
            frozen.append(span)
            copied, depth = span.end, 0
            position = span.end if stand_in == "_" else position
        elif line:
            depth += _depth(line)
            continued = line.rstrip().endswith("\\")
    return "".join(pieces) + text[copied:]


def _magic_at(text: str, start: int, masked_line: str) -> tuple[Span, str] | None:
    """What to hide, and the Python to put at its start. `_` stands for a whole magic."""
    is_whole = _depth(masked_line) == 0 and not masked_line.endswith("\\")
    end = start + len(masked_line)
    if assigned := _ASSIGNED_ESCAPE.match(masked_line):
        start += assigned.end()
    elif not _ESCAPE.match(masked_line) and not (is_whole and _is_automagic(masked_line)):
        return None
    runner = _RUNS_A_STATEMENT.match(text, start, end) if is_whole else None
    if runner and (stand_in := _lead_in(text[runner.end() : end], bool(assigned), bool(runner["timeit"]))):
        return Span(start, runner.end()), stand_in
    rest = _CONTINUED_LINE.match(text, start)
    return Span(start, rest.end() if rest else start + 1), "_"


def _lead_in(code: str, is_assigned: bool, is_timeit: bool) -> str | None:
    """What replaces `%time` or its like so that `code`, which follows it, is linted. None to hide `code` too."""
    statements = _statements(code)
    if not statements or "\n" in code or any(hasattr(statement, "body") for statement in statements):
        return None
    are_expressions = [isinstance(statement, ast.Expr) for statement in statements]
    if is_assigned:
        return " " if are_expressions == [True] and not is_timeit else None
    if is_timeit and not all(are_expressions):  # What it binds is lost.
        return None
    return "_=" if are_expressions[0] else "_;"  # A result that is only timed has not been forgotten.


def _is_automagic(masked_line: str) -> bool:
    """A magic without its `%`. What could be Python, such as `ls -la`, stays Python."""
    return bool(_AUTOMAGIC.match(masked_line)) and _statements(re.sub('"+', '""', masked_line)) is None


def _statements(code: str) -> list[ast.stmt] | None:
    if len(code) > _LONGEST_PARSED:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(code).body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return None


def _depth(masked_line: str) -> int:
    return sum(map(masked_line.count, "([{")) - sum(map(masked_line.count, ")]}"))
