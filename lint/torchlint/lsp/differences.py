"""Small edits from one text to another, so that the editor keeps its cursor, marks and folds."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from torchlint.source.documents import Cell, Replacement
from torchlint.source.text import Span


def replacements_between(old: Cell, new: Cell) -> Iterator[Replacement]:
    """Each replaces whole lines."""
    old_bounds, new_bounds = ([*cell.line_starts, len(cell.text)] for cell in (old, new))
    old_lines = [old.text[start:end] for start, end in pairwise(old_bounds)]
    new_lines = [new.text[start:end] for start, end in pairwise(new_bounds)]
    for verb, old_first, old_end, new_first, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if verb != "equal":
            place = old.place(Span(old_bounds[old_first], old_bounds[old_end]))
            yield Replacement(place, "".join(new_lines[new_first:new_end]))
