"""Edits valid JSON as text."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from torchlint.source.text import Span

_GAP = re.compile(r"[ \t\r\n,:]*")
_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')
_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE | re.DOTALL)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MOST_PAIRS_TO_COMPARE = 1_000_000


def members(text: str, start: int) -> dict[str | int, Span]:
    """Where the values of the object or array at `start` are, by key or index."""

    def after_gap(offset: int) -> int:
        gap = _GAP.match(text, offset)
        return gap.end() if gap else offset

    decoder = json.JSONDecoder()
    found: dict[str | int, Span] = {}
    start = after_gap(start)
    position = start + 1
    while text[position := after_gap(position)] not in "]}":
        key: str | int = len(found)
        if text[start] == "{":
            key, position = decoder.raw_decode(text, position)
        value = after_gap(position)
        position = decoder.raw_decode(text, value)[1]
        found[key] = Span(value, position)
    return found


def respell(value: str, text: str) -> str:
    """Make a JSON string, or list of lines, say `text`. What stays of the old text keeps its escapes and layout."""
    strings = [string for string in _STRING.finditer(value) if string.group(1)]
    if not strings:
        return json.dumps(text)
    opening, closing = value[: strings[0].start(1)], value[strings[-1].end(1) :]
    margin = value[1 : value.index('"')] or " "
    next_item = f'",{margin}"' if value[0] == "[" else ""
    old: list[tuple[str, str | None]] = []  # Each character as written, and what is between it and the next.
    for string, following in zip(strings, [*strings[1:], None], strict=True):
        *inner, last = _CHARACTER.findall(string.group(1))
        old += [(character, "") for character in inner]
        old.append((last, following and value[string.end(1) : following.start(1)]))
    new: list[tuple[str, str | None]] = []
    position = 0
    for old_start, start, length in _unchanged("".join(json.loads(value)), text):
        new += [(json.dumps(added, ensure_ascii=value.isascii())[1:-1], None) for added in text[position:start]]
        new += old[old_start : old_start + length]
        position = start + length
    body = "".join(spelt + (next_item * (spelt == r"\n") if gap is None else gap) for spelt, gap in new[:-1])
    return opening + body + (new[-1][0] if new else "") + closing


def _unchanged(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    """The old start, new start and length of each common stretch. The last is empty and at the end."""
    from difflib import SequenceMatcher

    def offsets(lines: Sequence[str]) -> list[int]:
        return [0, *accumulate(map(len, lines))]

    old_lines, new_lines = _LINE.findall(old), _LINE.findall(new)
    old_at, new_at = offsets(old_lines), offsets(new_lines)
    for change, old_first, old_last, first, last in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        before, after = old[old_at[old_first] : old_at[old_last]], new[new_at[first] : new_at[last]]
        if change == "equal":
            yield old_at[old_first], new_at[first], len(after)
        else:
            is_large = len(before) * len(after) > _MOST_PAIRS_TO_COMPARE
            for block in SequenceMatcher(None, before, after, autojunk=is_large).get_matching_blocks():
                yield old_at[old_first] + block.a, new_at[first] + block.b, block.size
    yield len(old), len(new), 0
