"""Refuses code so deeply nested that parsing it could overflow the stack."""

import re
import string

from torchlint.source.outline import Outline
from torchlint.source.text import TooDeep

MAX_DEPTH = 2000

# Whatever can make the tree one level deeper or a chain one link longer, and what ends such a run.
_TOKEN = re.compile(
    r"""[][(){},;]|"+|\*\*|//|<<|>>|[=!]=|[-+*/%@&|^~.<>]|\b(?:and|or|not|is|in|if|for|await|lambda|yield)\b"""
)
# Too short to add much depth, and nearly all that a large table consists of.
_SHORT_BRACKETS = re.compile(r"[(\[{][^][(){}]{1,100}[)\]}]")
_STATEMENT_START = re.compile(r"\n *(?:def|class|return|elif|import) ")
_NO_MARKS = (string.ascii_letters + string.digits + '_" \r\n,)]}').encode()
_WIDEST_MARGIN = 200


def check_depth(outline: Outline) -> None:
    """Raise `SourceError` if the file's tree could be deeper than `MAX_DEPTH`."""
    if _is_plainly_shallow(outline.code):
        return
    blocks: list[tuple[int, int]] = []  # Indentation and depth of each open block; an `elif` nests in its `if`.
    for line in outline.lines:
        while blocks and blocks[-1][0] > line.indent:
            blocks.pop()
        sibling_depth = blocks.pop()[1] if blocks and blocks[-1][0] == line.indent else 0
        if outline.code.startswith(("elif", "else"), line.start) and not _continues_word(outline.code, line.start + 4):
            depth = sibling_depth + 1
        else:
            depth = blocks[-1][1] + 1 if blocks else 0
        blocks.append((line.indent, depth))
        room = MAX_DEPTH - depth
        if line.end - line.start > room and _is_deeper(outline.code[line.start : line.end], room):
            raise TooDeep(f"code is nested more than {MAX_DEPTH} levels deep", line.start)


def _is_plainly_shallow(code: str) -> bool:
    """Spares finding the logical lines. No statement goes on past a line that can only start one."""
    if " " * _WIDEST_MARGIN in code or "\t" in code:
        return False
    room = MAX_DEPTH - code.count("elif") - 2 * _WIDEST_MARGIN
    runs = (run for run in _STATEMENT_START.split(code) if len(run) > room and _words_and_marks(run) > room)
    return room > 0 and not any(_is_deeper(run, room) for run in runs)


def _words_and_marks(code: str) -> int:
    """Each level of a statement takes one."""
    return len(code.split()) + len(code.encode(errors="replace").translate(None, _NO_MARKS))


def _continues_word(code: str, offset: int) -> bool:
    return ("_" + code[offset : offset + 1]).isidentifier()


def _is_deeper(code: str, room: int) -> bool:
    """An item between commas is as deep as its own operators (`run`) plus its deepest bracket (`inner`)."""
    outer: list[tuple[int, int, int]] = []
    enclosing = run = inner = deepest_item = lambdas = 0
    for mark in _TOKEN.findall(_SHORT_BRACKETS.sub("()", code)):
        if mark in "([{":
            outer.append((run + 1, inner, deepest_item))
            enclosing += run + 1
            run = inner = deepest_item = 0
        elif mark in ")]}" and outer:
            closed = max(deepest_item, run + inner)
            run, inner, deepest_item = outer.pop()
            enclosing -= run
            inner = max(inner, closed)
        elif mark in ",;":
            deepest_item = max(deepest_item, run + inner)
            run = inner = 0
        elif mark == "lambda":
            # The commas between its parameters don't end a lambda, so these count for the whole statement.
            lambdas += 1
        else:
            run += 1
        if enclosing + run + inner + lambdas > room:
            return True
    return room < 0
