"""Reads from the text what `ast` leaves out: parentheses, commas and other punctuation."""

import ast
import keyword
import re
from bisect import bisect_right
from collections.abc import Sequence

import libcst as cst

from torchlint.source.outline import Outline
from torchlint.syntax.spans import LAYOUT, Landmarks

Placed = ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias

Comma = cst.Comma | cst.MaybeSentinel

# A tree shares its punctuation, which has no parent and no span.
ABSENT = cst.MaybeSentinel.DEFAULT
COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
EQUAL = cst.AssignEqual()
LEFT_PAREN = cst.LeftParen()
RIGHT_PAREN = cst.RightParen()
ASYNC = cst.Asynchronous()

# A `(` right after a name or a bracket opens the arguments of a call, unless the name may be a keyword.
_AFTER_A_KEYWORD = "|".join(rf"(?<={word}\()" for word in keyword.kwlist)
_GROUP = re.compile(rf"\((?:(?<![\w)\]]\()|{_AFTER_A_KEYWORD}){LAYOUT.pattern}")
_BLANKS = " \t\f\r\n\\"
_TOKEN = re.compile(r"[^ \t\f\r\n\\]|\Z")


class Unsupported(Exception):
    """Syntax that is left to libcst's parser."""


class Reader:
    def __init__(self, outline: Outline, start: int, end: int) -> None:
        """For the statements between two offsets."""
        self.landmarks = Landmarks()
        self._text = outline.text
        self._code = outline.code
        self._rows = [0, *outline.line_starts]
        self._has_semicolons = ";" in outline.code
        self._inner = self.landmarks.inner
        self._paren_before = {group.end(): group.start() for group in _GROUP.finditer(outline.code, start, end)}
        """For each token after a `(` that may group an expression, where that is."""
        self._rows_with_groups = {bisect_right(outline.line_starts, token) for token in self._paren_before}

    def _start_of(self, node: Placed) -> int:
        return self._rows[node.lineno] + node.col_offset

    def _end_of(self, node: Placed) -> int:
        return self._rows[node.end_lineno] + node.end_col_offset  # type: ignore[index, operator]

    def _token_after(self, offset: int) -> int:
        """Where the next token starts."""
        return _TOKEN.search(self._code, offset).start()  # type: ignore[union-attr]

    def _is_next(self, mark: str, offset: int) -> bool:
        found = self._code[offset : offset + 1]
        return (_TOKEN.search(self._code, offset)[0] if found in _BLANKS else found) == mark  # type: ignore[index]

    def _comma_after(self, offset: int) -> Comma:
        return COMMA if self._is_next(",", offset) else ABSENT

    def _comma_before(self, end: int, last: Placed) -> Comma:
        """The one after the last item of something that reaches to `end`."""
        return COMMA if "," in self._code[self._rows[last.end_lineno] + last.end_col_offset : end] else ABSENT  # type: ignore[index, operator]

    def _commas(self, items: Sequence[Placed], whole: Placed) -> list[Comma]:
        return [*[COMMA] * (len(items) - 1), self._comma_before(self._end_of(whole), items[-1])] if items else []

    def _parenthesized(self, start: int, end: int, after: int = -1) -> tuple[int, int, int]:
        """How many pairs of parentheses that open later than `after` enclose this text, and its span with them."""
        pairs = 0
        while self._paren_before.get(start, -1) > after and self._is_next(")", end):
            pairs, start, end = pairs + 1, self._paren_before[start], self._token_after(end) + 1
        return pairs, start, end

    def _outer_start_of(self, node: ast.expr) -> int:
        return self._parenthesized(self._start_of(node), self._end_of(node))[1]

    def _outer_end_of(self, node: Placed, after: int = -1) -> int:
        return self._parenthesized(self._start_of(node), self._end_of(node), after)[2]
