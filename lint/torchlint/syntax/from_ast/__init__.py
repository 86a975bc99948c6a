"""Builds libcst's nodes from Python's own syntax tree, in a quarter of the time that libcst's parser takes.

The nodes are those that libcst's parser would give, with the same parentheses, commas and semicolons. Their whitespace
is libcst's default, so it says nothing about the file.
"""

import ast
import warnings

import libcst as cst

from torchlint.source.outline import Outline
from torchlint.syntax.from_ast.reader import Unsupported
from torchlint.syntax.from_ast.reuse import Earlier, Reuse
from torchlint.syntax.from_ast.statements import StatementBuilder
from torchlint.syntax.spans import Landmarks


def build(outline: Outline, earlier: Earlier | None = None) -> tuple[cst.Module, Landmarks] | None:
    """None for what is left to libcst's parser.

    That is code which the running Python rejects, and files with something rare: `match`, type parameters, or a name
    that is not ASCII. The tree shares with an `earlier` one the top-level statements that are the same.
    """
    reuse = Reuse(earlier, outline.text) if earlier else None
    start, end = (reuse.start, reuse.end) if reuse else (0, len(outline.text))
    if (parsed := _parse(outline, start, end)) is None:
        return build(outline) if reuse else None
    builder = StatementBuilder(outline, start, end)
    try:
        lines = builder.lines(parsed.body)
    except Unsupported:
        return None
    if reuse:
        lines = [*reuse.before, *lines, *reuse.after]
        reuse.add_landmarks(builder.landmarks)
    module = cst.Module(lines)
    builder.landmarks.starts[module] = 0
    return module, builder.landmarks


def _parse(outline: Outline, start: int, end: int) -> ast.Module | None:
    rows_above = "\n" * (outline.position(start).row - 1)
    text = rows_above + outline.text[start:end].replace("\r\n", "\n").replace("\r", "\n")
    try:
        if not text.isascii():
            if not outline.code.isascii():
                return None
            text.encode()  # Raises for a lone surrogate.
            # `ast` counts columns in bytes. Strings are read from the real text, so any one byte will do.
            text = text.encode("ascii", "replace").decode()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
