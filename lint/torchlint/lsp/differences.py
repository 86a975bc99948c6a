"""How two forms of a cell differ, line by line."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from torchlint.source.documents import Cell, Replacement
from torchlint.source.text import LINE_END, Span


def replacements_between(old: Cell, new: Cell) -> Iterator[Replacement]:
    """Each replaces whole lines, and as few as it can, so that the editor keeps its cursor, marks and folds."""
    old_bounds, new_bounds = ([*cell.line_starts, len(cell.text)] for cell in (old, new))
    old_lines = [old.text[start:end] for start, end in pairwise(old_bounds)]
    new_lines = [new.text[start:end] for start, end in pairwise(new_bounds)]
    for verb, old_first, old_end, new_first, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if verb != "equal":
            place = old.place(Span(old_bounds[old_first], old_bounds[old_end]))
            yield Replacement(place, "".join(new_lines[new_first:new_end]))


def shared_rows(old: Cell, new: Cell) -> dict[int, int]:
    """The new row of each line that is unchanged, by its old row."""
    old_lines, new_lines = (LINE_END.split(cell.text) for cell in (old, new))
    blocks = SequenceMatcher(None, old_lines, new_lines).get_matching_blocks()
    return {old_row + step: new_row + step for old_row, new_row, size in blocks for step in range(1, size + 1)}
