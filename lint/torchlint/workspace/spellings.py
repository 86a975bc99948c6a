"""Tells quickly which files can't have a word at all, so that a search of the project reads few."""

import string
from collections.abc import Callable

_MOST_KEPT_BYTES = 8 << 20
_READS_BEFORE_CONDENSING = 3
_LETTERS = (string.ascii_letters + string.digits + "_").encode()
_ONLY_LETTERS = bytes(byte if byte in _LETTERS else ord(" ") for byte in range(256))


class Spellings:
    """A small project is kept whole. Of the rest it keeps each file's distinct words, once that pays."""

    def __init__(self, read: Callable[[str], bytes | None]) -> None:
        self._read = read
        self._whole: dict[str, bytes] = {}
        self._words: dict[str, bytes] = {}
        self._reads: dict[str, int] = {}
        self._room = _MOST_KEPT_BYTES

    def files_with(self, text: bytes, files: tuple[str, ...]) -> list[str]:
        """Those that may have `text`, which is one word with any marks around it."""
        word = max(text.translate(_ONLY_LETTERS).split(), key=len, default=b"")
        return [
            file
            for file in files
            if (word in self._words[file] if file in self._words else text in self._content(file))
        ]

    def _content(self, path: str) -> bytes:
        if (data := self._whole.get(path)) is None:
            data = self._read(path) or b""
            self._reads[path] = self._reads.get(path, 0) + 1
            if len(data) <= self._room:
                self._whole[path] = data
                self._room -= len(data)
            elif self._reads[path] == _READS_BEFORE_CONDENSING:
                self._words[path] = b" ".join(set(data.translate(_ONLY_LETTERS).split()))
        return data
