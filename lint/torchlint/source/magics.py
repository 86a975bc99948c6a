"""Turns a cell that IPython accepts into Python of the same length."""

import ast
import re
import warnings
from typing import NamedTuple

from torchlint.source.masking import mask
from torchlint.source.text import PHYSICAL_LINE, Span

_PYTHON_CELL_MAGICS = frozenset(
    {"capture", "debug", "ipytest", "prun", "pypy", "python", "python3", "time", "timeit"},
)
_CELL_MAGIC = re.compile(r"\s*%%(\w*)[^\r\n]*")
_FIRST_PROMPT = re.compile(r"\s*(?:>>>|In \[\d+\]:)\s")
_PROMPT = re.compile(r"(?<![^\r\n])[ \t]*(?:>>>|\.\.\.:?|In \[\d+\]:)(?: |(?=[\r\n]|\Z))")
_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*[ \t]+[^\s#]")
_CONTINUED_LINE = re.compile(r"(?:[^\r\n]*\\(?:\r\n|\r|\n))*[^\r\n]*")
_NOT_LINE_END = re.compile(r"[^\r\n]")

_ESCAPE = re.compile(r"""[!%?,;/]|[\w.*\[\]()"]+\?\??\s*\Z""")
_ASSIGNED_ESCAPE = re.compile(r"""[\w.,*()\[\]" \t]+=[ \t]*(?=!|%\w)""")
_AUTOMAGIC = re.compile(
    "(?:alias|automagic|autoreload|cat|cd|conda|config|cp|env|history|ll|load|load_ext|ls|man|matplotlib|mkdir|mv|pip"
    r"|reload_ext|reset|rm|rmdir|run|set_env|store|time|timeit|who|whos)[ \t]+[^\s=(].{0,500}\Z"
)
_TIMED_STATEMENT = re.compile(r"%time[ \t]+(?=[\w., \t]+=(?!=))")


class Python(NamedTuple):
    code: str
    """As long as the cell, with every line end in its place."""
    frozen: tuple[Span, ...] = ()
    """Where the code differs from the cell. No fix may touch these."""
    prelude: str = ""
    """What must stand before the code."""


def hide_magics(text: str) -> Python | None:
    """None if a cell magic hands the cell to another language."""
    frozen = []
    if header := _CELL_MAGIC.match(text):
        if header.group(1) not in _PYTHON_CELL_MAGICS:
            return None
        text = _blank(header.group()) + text[header.end() :]
        frozen.append(Span(-1, header.end() + 1))  # Nothing may be put before it either.
    if _FIRST_PROMPT.match(text):
        text = _PROMPT.sub(lambda prompt: _blank(prompt.group()), text)
        frozen.append(Span(-1, len(text) + 1))
    text = _hide_line_magics(text, frozen)
    return Python(text, tuple(frozen), "if 1:\n" if _INDENTED.match(text) else "")


def _hide_line_magics(text: str, frozen: list[Span]) -> str:
    """A magic counts only at the start of a logical line, so this follows brackets and strings."""
    pieces: list[str] = []
    copied = position = depth = 0
    continued = False
    code, code_start = mask(text).code, 0
    while position < len(text) and (line := PHYSICAL_LINE.match(code, position - code_start)):
        start, position = code_start + line.start(2), code_start + line.end()
        if line.group(2) and depth <= 0 and not continued and (magic := _magic_at(text, start, line.group(2))):
            span, stand_in = magic
            pieces += (text[copied : span.start], stand_in, _blank(text[span.start + len(stand_in) : span.end]))
            frozen.append(span)
            copied = position = span.end
            if '"' in code[span.start - code_start : span.end - code_start]:  # A quote in it opens no string.
                code, code_start = mask(text[position:]).code, position
            depth = 0
        else:
            depth += _depth(line.group(2))
            continued = line.group(2).rstrip().endswith("\\")
    return "".join(pieces) + text[copied:]


def _magic_at(text: str, start: int, masked_line: str) -> tuple[Span, str] | None:
    is_whole = _depth(masked_line) == 0 and not masked_line.endswith("\\")
    if is_whole and (timed := _TIMED_STATEMENT.match(masked_line)):  # Its assignment binds names for later cells.
        return Span(start, start + timed.end()), "_;"
    if assigned := _ASSIGNED_ESCAPE.match(masked_line):
        start += assigned.end()
    elif not _ESCAPE.match(masked_line) and not (is_whole and _is_automagic(masked_line)):
        return None
    rest = _CONTINUED_LINE.match(text, start)
    return Span(start, rest.end() if rest else start + 1), "_"


def _is_automagic(masked_line: str) -> bool:
    """A magic without its `%`. What could be Python, such as `ls -la`, stays Python."""
    if not _AUTOMAGIC.match(masked_line):
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(re.sub('"+', '""', masked_line))
    except (SyntaxError, ValueError, MemoryError):
        return True
    return False


def _depth(masked_line: str) -> int:
    return sum(map(masked_line.count, "([{")) - sum(map(masked_line.count, ")]}"))


def _blank(text: str) -> str:
    return _NOT_LINE_END.sub(" ", text)
