"""`--diff`."""

import difflib
import io
import os
from collections.abc import Iterator

from torchlint.reporters.report import relative
from torchlint.reporters.terminal import Paint, printable
from torchlint.source.notebooks import NotebookFile
from torchlint.workspace.tasks import Change, is_notebook

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def patch(path: str, change: Change) -> bytes:
    """A script's diff has the file's own bytes, so that `patch -p0` takes it. A notebook's shows its cells."""
    name = printable(relative(path)).encode()
    if not is_notebook(path):
        return b"".join(_unified(name, change.old, change.new))
    old, new = (NotebookFile(data).document.cells for data in (change.old, change.new))
    return b"".join(
        line
        for key in old
        for line in _unified(
            name + f":cell {key}".encode(), *(f"{cells[key].text}\n".encode(errors="replace") for cells in (old, new))
        )
    )


def for_terminal(diff: bytes, colour: bool) -> str:
    paint = Paint(colour)
    lines = diff.decode(errors="backslashreplace").split("\n")
    shown = (printable(line.removesuffix("\r").expandtabs(4)) for line in lines)
    return "\n".join(paint(line, _COLOURS[line[0]]) if line[:1] in _COLOURS else line for line in shown)


def _unified(name: bytes, old: bytes, new: bytes) -> Iterator[bytes]:
    name = name.replace(os.sep.encode(), b"/") + b"\t" * (b" " in name and b":cell " not in name)
    for line in difflib.diff_bytes(difflib.unified_diff, list(io.BytesIO(old)), list(io.BytesIO(new)), name, name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
