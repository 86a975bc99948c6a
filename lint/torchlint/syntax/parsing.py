"""Parses with libcst, which reads newer syntax than the running Python, and words the errors in broken code.

libcst sees each logical line on one physical line, without comments or blank lines. That is faster, and it keeps line
ends, form feeds and continuation marks, some of which libcst loses or rejects, out of the tree. So a tree's whitespace
says nothing about the file: read that from the text.
"""

import re
import symtable
import warnings
from collections.abc import Sequence
from contextlib import nullcontext

import libcst as cst

from torchlint.source.outline import LogicalLine, Outline
from torchlint.source.text import LINE_END, Position, SourceError
from torchlint.syntax.internals import without_validation
from torchlint.syntax.spans import Landmarks

_FIRST_WORDS = re.compile(r"@|(?:async\s+)?(\w*)\s*(\w*)")
_TEMPLATE_PREFIX = re.compile(r"""\b(?:t|rt|tr)(?=["'])""", re.IGNORECASE)

# For each kind of header: what must come before it, what after it, and a stand-in that binds the same name.
_CLAUSES = {
    "@": ("", "\ndef _(): pass", "@_"),
    "case": ("match _:\n ", "", "case _ if _:"),
    "class": ("", "", "class {name}(_):"),
    "def": ("", "", "def {name}(*_, **__):"),
    "elif": ("if _: pass\n", "", "elif _:"),
    "else": ("if _: pass\n", "", "else:"),
    "except": ("try: pass\n", "", "except _:"),
    "finally": ("try: pass\n", "", "finally:"),
    "for": ("", "", "while _:"),
    "if": ("", "", "if _:"),
    "match": ("", "", "match _:"),
    "try": ("", "\nfinally: pass", "try:"),
    "while": ("", "", "while _:"),
    "with": ("", "", "with _:"),
}


def python_error(text: str) -> SyntaxError | None:
    """Why the running Python rejects `text`, if it does. It may just be too old for the syntax."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            symtable.symtable(text, "<source>", "exec")  # Parses like `ast.parse`, but builds no tree objects.
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))
    return None


def parse(outline: Outline) -> tuple[cst.Module, Landmarks]:
    """Raises `SourceError`."""
    error = python_error(outline.text)
    if error and (isinstance(error, TabError) or outline.code.rstrip().endswith("\\")):  # libcst never sees the layout.
        raise _source_error(outline, error)
    with nullcontext() if error else without_validation():
        module, lost = _parse_lines(outline)
    return module, Landmarks(starts={module: 0}, lost=lost)


def _parse_lines(outline: Outline) -> tuple[cst.Module, list[LogicalLine]]:
    """The module, and the valid lines that libcst rejects."""
    lines = outline.lines
    texts = {line.start: outline.joined(line) for line in lines}

    def source() -> str:
        return "".join([f"{' ' * line.indent}{texts[line.start]}\n" for line in lines])

    try:
        return cst.parse_module(source()), []
    except Exception:  # libcst raises many unrelated types.
        _raise_if_broken_where_python_says(outline)
    lost = [line for line in lines if _libcst_error(_alone(texts[line.start]))]
    for line in lost:
        if error := _error_in_line(texts[line.start]):
            raise SourceError(f"syntax error: {error.msg}", line.start)
        texts[line.start] = _stand_in(texts[line.start])
    try:
        return cst.parse_module(source()), lost
    except Exception as error:
        raise _structural_error(outline, lines, error) from None


def _clause(line: str) -> tuple[str, str] | None:
    """The keyword and name of a header."""
    words = _FIRST_WORDS.match(line)
    if words is None or (keyword := words.group(1) or line[:1]) not in _CLAUSES:
        return None
    if keyword in ("match", "case") and not line.endswith(":") and (keyword == "match" or not python_error(line)):
        return None
    return keyword, words.group(2) or "_"


def _alone(line: str) -> str:
    """A program around one logical line."""
    if (clause := _clause(line)) is None:
        return f"{line}\n"
    before, after, _ = _CLAUSES[clause[0]]
    body = "\n case _: pass" if clause[0] == "match" else " pass" if line.endswith(":") else ""
    return f"{before}{line}{body}{after}\n"


def _stand_in(line: str) -> str:
    if (clause := _clause(line)) is None:
        return "_"
    header = _CLAUSES[clause[0]][2].format(name=clause[1])
    return header if line.endswith(":") or clause[0] == "@" else f"{header} _"


def _libcst_error(program: str) -> bool:
    try:
        cst.parse_module(program)
    except Exception:
        return True
    return False


def _error_in_line(line: str) -> SyntaxError | None:
    return python_error(_TEMPLATE_PREFIX.sub("f", _alone(line)))


def _source_error(outline: Outline, error: SyntaxError) -> SourceError:
    return SourceError(f"syntax error: {error.msg}", outline.offset(Position(error.lineno or 1, error.offset or 1)))


def _raise_if_broken_where_python_says(outline: Outline) -> None:
    """Python words its errors best, but may only have stumbled on newer syntax."""
    if error := python_error(outline.text):
        found = _source_error(outline, error)
        line = outline.joined(outline.lines[max(outline.index_at(found.offset), 0)])
        if isinstance(error, IndentationError) or (_libcst_error(_alone(line)) and _error_in_line(line)):
            raise found


def _structural_error(outline: Outline, lines: Sequence[LogicalLine], error: Exception) -> SourceError:
    """Each line is valid, but they don't fit together."""
    if not isinstance(error, cst.ParserSyntaxError):
        return SourceError(f"syntax error: {error}", lines[0].start)
    row = 0
    for line in lines:
        row += 1 + len(LINE_END.findall(outline.joined(line)))
        if row >= error.raw_line:
            break
    return SourceError("syntax error: this statement does not fit the block around it", line.start)
