"""Bytes to text and back, as Python reads a source file."""

import codecs
import re

from torchlint.source.documents import UNDECODED, Document, Place, Unreadable
from torchlint.source.masking import mask
from torchlint.source.text import SourceText

# Not `tokenize.detect_encoding`: it doesn't end lines at a bare CR, and it rejects stray bytes in comments.
_COOKIE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_EDITOR_SUFFIX = re.compile(r"-(?:unix|dos|mac)\Z")


class ScriptFile:
    """A file of Python code. Raises `Unreadable`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._encoding = _declared_encoding(data)
        self.document = Document.script(_decode(data, self._encoding))

    @property
    def is_rewritable(self) -> bool:
        """Some encodings have two spellings of a character, and writing would change the one into the other."""
        try:
            return self.encode(self.document) == self._data
        except UnicodeError:
            return False

    def encode(self, document: Document) -> bytes:
        return document.text.encode(self._encoding, "surrogateescape")


def decode_settings(data: bytes) -> str:
    """The text of a settings or requirements file. PowerShell writes them as UTF-16."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def _declared_encoding(data: bytes) -> str:
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise Unreadable("the file is UTF-16 or UTF-32, which Python cannot run; save it as UTF-8")
    cookie = _COOKIE.match(data)
    return _EDITOR_SUFFIX.sub("", cookie.group(1).decode()) if cookie else "utf-8"


def _decode(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding, "surrogateescape")
    except LookupError:
        raise Unreadable(f"unknown encoding `{encoding}`") from None
    except ValueError:
        raise Unreadable(f"the file is not valid {encoding}") from None
    if (offset := text.find("\0")) >= 0:
        raise _unreadable_at(text, offset, "the file has a null byte")
    # Python imports a file whose stray bytes are all in comments.
    if not text.isascii() and _has_stray_bytes(text) and (stray := UNDECODED.search(_without_comments(text))):
        cause = f"byte 0x{ord(stray.group()) & 0xFF:02x} is not valid {encoding.removesuffix('-sig')}"
        raise _unreadable_at(text, stray.start(), f"{cause}; save the file as UTF-8 or declare its encoding")
    return text


def _has_stray_bytes(text: str) -> bool:
    """Many times as fast as searching for them."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def _without_comments(text: str) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in mask(text).comments:
        pieces += (text[position:start], " " * (end - start))
        position = end
    return "".join(pieces) + text[position:]


def _unreadable_at(text: str, offset: int, cause: str) -> Unreadable:
    position = SourceText(text).position(offset)
    return Unreadable(cause, Place(None, position, position))
