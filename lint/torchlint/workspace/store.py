"""The cache's folder: JSON entries that are believed only if their checksums hold. No failure here is an error."""

import hashlib
import importlib.util
import json
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from torchlint import __version__

_ENTRIES = "torchlint-entries"
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n# torchlint's cache. See https://bford.info/cachedir/\n"
_MARKERS = {".gitignore": "# torchlint's cache.\n*\n", "CACHEDIR.TAG": _TAG}


class Store:
    """A `slot` names an entry, and a newer one replaces it. A `stamp` is what must still be true for it to be used."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries = os.path.join(folder, _ENTRIES)
        self._is_prepared = False

    def get(self, slot: str, stamp: str) -> Any:
        try:
            with open(self._path(slot), "rb") as file:
                checksum, _, body = file.read().partition(b"\n")
            return json.loads(body) if checksum == _checksum(slot, stamp, body) else None
        except (OSError, ValueError):
            return None

    def put(self, slot: str, stamp: str, value: object) -> None:
        body = json.dumps(value, separators=(",", ":")).encode()
        path, content = self._path(slot), _checksum(slot, stamp, body) + b"\n" + body
        with suppress(OSError):
            self._prepare()
            try:
                _create(path, content)
            except FileExistsError:  # It may be a link to a user's file, so it is never written through.
                os.unlink(path)
                _create(path, content)

    def remove(self) -> bool:
        """Remove what torchlint put there and nothing else: `cache-dir` may name a folder with other files."""
        import shutil

        if not os.path.isdir(self._entries):
            return False
        shutil.rmtree(self._entries)
        for name, content in _MARKERS.items():
            with suppress(OSError):
                if (self._folder / name).read_bytes() == content.encode():
                    (self._folder / name).unlink()
        with suppress(OSError):
            self._folder.rmdir()
        return True

    def _path(self, slot: str) -> str:
        return os.path.join(self._entries, digest(slot.encode(errors="surrogatepass")))

    def _prepare(self) -> None:
        if self._is_prepared:
            return
        is_ours = not self._folder.exists() or not any(self._folder.iterdir())
        os.makedirs(self._entries, exist_ok=True)
        for folder in (self._folder, self._entries) if is_ours else (self._entries,):
            for name, content in _MARKERS.items():
                with suppress(FileExistsError), open(os.path.join(folder, name), "xb") as file:
                    file.write(content.encode())
        self._is_prepared = True


def _create(path: str, content: bytes) -> None:
    """A reader that meets half of it finds the checksum wrong."""
    with open(path, "xb", buffering=0) as file:
        file.write(content)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _checksum(slot: str, stamp: str, body: bytes) -> bytes:
    return digest(f"{_installation()}\0{slot}\0{stamp}\0".encode(errors="surrogatepass") + body).encode()


@cache
def _installation() -> str:
    """Changes with Python, libcst and any of torchlint's files: an install from git keeps its version number."""
    files = [_origin("libcst")]
    for package in ("torchlint", "torchlint_rules"):
        for folder, folders, names in os.walk(os.path.dirname(_origin(package))):
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            files += (os.path.join(folder, name) for name in sorted(names))
    states = [(file, status.st_mtime_ns, status.st_size) for file in files for status in [os.stat(file)]]
    return digest(ascii((__version__, sys.version, states)).encode())


def _origin(package: str) -> str:
    spec = importlib.util.find_spec(package)
    return (spec and spec.origin) or ""
