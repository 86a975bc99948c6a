"""A text in the editor, with the way between its positions and the protocol's.

pygls's own documents also end lines at form feeds, which editors don't, and an edit would land on the wrong line.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from lsprotocol import types

from torchlint.source.documents import Place
from torchlint.source.text import Position, SourceText

_BOM = "\ufeff"
# The codec, and the bytes in one unit.
_ENCODINGS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}

_revisions = count()


@dataclass(frozen=True, eq=False)
class Buffer:
    uri: str
    text: str
    encoding: str
    """What the protocol's columns count."""
    version: int | None = None
    revision: int = field(init=False, default_factory=lambda: next(_revisions))

    @property
    def code(self) -> str:
        """What positions and places refer to."""
        return self.text.removeprefix(_BOM)

    def changed(self, change: types.TextDocumentContentChangeEvent, version: int) -> "Buffer":
        """Changes to notebook cells come with a range, whatever the server has asked for."""
        if isinstance(change, types.TextDocumentContentChangeWholeDocument):
            return replace(self, text=change.text, version=version)
        start, end = (self._source.offset(self._decode(edge)) for edge in (change.range.start, change.range.end))
        return replace(self, text=self.text[:start] + change.text + self.text[end:], version=version)

    def range(self, place: Place) -> types.Range:
        return types.Range(self._encode(place.start), self._encode(place.end))

    def position(self, position: types.Position) -> Position:
        row, column = self._decode(position)
        return Position(row, max(column - self._hidden_columns(row), 1))

    @cached_property
    def _source(self) -> SourceText:
        return SourceText(self.text)

    def _hidden_columns(self, row: int) -> int:
        return row == 1 and self.text.startswith(_BOM)

    def _line(self, row: int) -> str:
        return self._source.line(row) if row <= len(self._source.line_starts) else ""

    def _encode(self, position: Position) -> types.Position:
        codec, width = _ENCODINGS[self.encoding]
        before = self._line(position.row)[: position.column - 1 + self._hidden_columns(position.row)]
        return types.Position(position.row - 1, len(before.encode(codec, "replace")) // width)

    def _decode(self, position: types.Position) -> Position:
        codec, width = _ENCODINGS[self.encoding]
        before = self._line(position.line + 1).encode(codec, "replace")[: position.character * width]
        return Position(position.line + 1, len(before.decode(codec, "ignore")) + 1)
