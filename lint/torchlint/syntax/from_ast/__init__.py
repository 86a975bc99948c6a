"""Builds libcst's nodes from Python's own syntax tree, in a quarter of the time that libcst's parser takes.

The nodes are those that libcst's parser would give, with the same parentheses, commas and semicolons. Their whitespace
is libcst's default, so it says nothing about the file.
"""

import ast
import warnings

import libcst as cst

from torchlint.source.outline import Outline
from torchlint.syntax.from_ast.reader import Unsupported
from torchlint.syntax.from_ast.statements import StatementBuilder
from torchlint.syntax.spans import Landmarks


def build(outline: Outline) -> tuple[cst.Module, Landmarks] | None:
    """None for what is left to libcst's parser.

    That is code which the running Python rejects, and files with something rare: `match`, type parameters, or a name
    that is not ASCII.
    """
    if (parsed := _parse(outline)) is None:
        return None
    builder = StatementBuilder(outline)
    try:
        return builder.module(parsed), builder.landmarks
    except Unsupported:
        return None


def _parse(outline: Outline) -> ast.Module | None:
    text = outline.text.replace("\r\n", "\n").replace("\r", "\n")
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
