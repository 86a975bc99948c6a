"""Hides strings and comments, so that plain searches see only code.

`tokenize` would be ten times slower, and can't read syntax newer than the running Python.
"""

import re
from typing import NamedTuple

from torchlint.source.text import Span

STRING_FILLER = '"'

_OPENING = re.compile(r"""#[^\r\n]*|\"\"\"|'''|"|'""")
_OPENING_OR_LINE_END = re.compile(_OPENING.pattern + r"|[\r\n]")
_TEMPLATE_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_FIELD_TOKEN = re.compile(_OPENING.pattern + r"|[][(){}:]")
_QUOTES = ('"', "'", '"""', "'''")


def _plain_body(quote: str) -> re.Pattern[str]:
    mark = quote[0]
    if len(quote) == 3:
        return re.compile(rf"[^{mark}\\]*(?:(?:\\.|{mark}(?!{mark}{mark}))[^{mark}\\]*)*(?:{quote})?", re.DOTALL)
    return re.compile(rf"[^{mark}\\\r\n]*(?:\\(?:\r\n|.)[^{mark}\\\r\n]*)*{mark}?", re.DOTALL)


_PLAIN_BODY = {quote: _plain_body(quote) for quote in _QUOTES}
_TEMPLATE_TOKEN = {
    quote: re.compile(rf"\\(?:\r\n|[^{{}}])|[{{}}]|{quote}" + (r"|[\r\n]" if len(quote) == 1 else ""))
    for quote in _QUOTES
}


class Masked(NamedTuple):
    code: str
    """The text at its old offsets: comments are spaces, strings are quotes, and f-string fields stay."""
    comments: list[Span]


def mask(text: str) -> Masked:
    """Mask any text, valid Python or not."""
    masker = _Masker(text)
    position = 0
    while token := _OPENING.search(text, position):
        try:
            position = masker.literal(token)
        except RecursionError:
            break
    return masker.result(0, len(text))


def mask_line(text: str, start: int) -> str:
    """The masked code from `start` up to the first line end that is outside a string."""
    masker = _Masker(text)
    position = start
    while (token := _OPENING_OR_LINE_END.search(text, position)) and token.group() not in "\r\n":
        try:
            position = masker.literal(token)
        except RecursionError:
            return masker.result(start, len(text)).code
    return masker.result(start, token.start() if token else len(text)).code


class _Masker:
    """Each scanning method returns the offset after what it has read."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._hidden: list[tuple[int, int, str]] = []

    def result(self, position: int, limit: int) -> Masked:
        pieces: list[str] = []
        comments = []
        for start, end, filler in self._hidden:
            pieces += (self._text[position:start], filler * (end - start))
            position = end
            if filler == " ":
                comments.append(Span(start, end))
        pieces.append(self._text[position:limit])
        return Masked("".join(pieces), comments)

    def literal(self, token: re.Match[str]) -> int:
        start, end = token.span()
        opening = token.group()
        if opening[0] == "#":
            self._hidden.append((start, end, " "))
            return end
        if self._text[start - 1 : start].isalpha() and _TEMPLATE_PREFIX.search(self._text, max(start - 2, 0), start):
            return self._template(start, end, opening, in_format_spec=False)
        body = _PLAIN_BODY[opening].match(self._text, end)
        end = body.end() if body else end
        self._hidden.append((start, end, STRING_FILLER))
        return end

    def _template(self, start: int, position: int, quote: str, *, in_format_spec: bool) -> int:
        while token := _TEMPLATE_TOKEN[quote].search(self._text, position):
            position = token.end()
            mark = token.group()
            if mark == "{":
                if not in_format_spec and self._text.startswith("{", position):
                    position += 1
                else:
                    self._hidden.append((start, token.start(), STRING_FILLER))
                    start = position = self._field(position, quote)
            elif mark[0] != "\\" and (mark != "}" or in_format_spec):
                end = position if mark == quote and not in_format_spec else token.start()
                self._hidden.append((start, end, STRING_FILLER))
                return end
        self._hidden.append((start, len(self._text), STRING_FILLER))
        return len(self._text)

    def _field(self, position: int, quote: str) -> int:
        depth = 0
        while token := _FIELD_TOKEN.search(self._text, position):
            position = token.end()
            mark = token.group()
            if mark in "([{":
                depth += 1
            elif mark in ")]}":
                if depth == 0:
                    return position
                depth -= 1
            elif mark != ":":
                position = self.literal(token)
            elif depth == 0:
                position = self._template(position, position, quote, in_format_spec=True)
                return position + self._text.startswith("}", position)
        return len(self._text)
