"""Writes a file so that it is wholly old or wholly new, whatever happens."""

import errno
import os
import stat
from contextlib import suppress
from io import FileIO
from pathlib import Path

_MOST_LINKS = 40


class WriteError(Exception):
    """The file is as it was, unless the message says where its content is."""


def write_file(path: str | Path, data: bytes, *, expected: bytes | None = None) -> None:
    """Keeps links, mode and owner. With `expected`, a file that no longer holds those bytes is left alone."""
    try:
        if expected is None and (descriptor := _descriptor(Path(path))) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif expected is None and not Path(path).exists():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            _replace(Path(path).resolve(), data, None, None)
        elif expected is None and not Path(path).is_file():  # A device or a pipe.
            Path(path).write_bytes(data)
        else:
            _rewrite(Path(path).resolve(), data, expected)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from None


def _descriptor(path: Path) -> int | None:
    """The open stream that a name such as `/dev/stdout` stands for. Behind it may be a log that others share."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _rewrite(path: Path, data: bytes, expected: bytes | None) -> None:
    status = path.stat()
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):  # The mode counts for root too.
        raise OSError(errno.EACCES, "it is read-only")
    if status.st_nlink == 1:
        with suppress(PermissionError):  # The folder is closed to us, or the file belongs to someone else.
            return _replace(path, data, status, expected)
    if _needs_writing(path, data, expected):
        _overwrite(path, data)
    return None


def _needs_writing(path: Path, data: bytes, expected: bytes | None) -> bool:
    current = path.read_bytes()
    if expected is not None and current not in (expected, data):
        raise OSError(errno.EBUSY, "it has changed since it was read")
    return current != data


def _replace(path: Path, data: bytes, old: os.stat_result | None, expected: bytes | None) -> None:
    draft = path.with_name(f".torchlint-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_metadata(path, old, draft)
        if old is None or _needs_writing(path, data, expected):
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_metadata(path: Path, old: os.stat_result, draft: Path) -> None:
    import shutil

    new = draft.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.chown(draft, old.st_uid, old.st_gid)
    shutil.copystat(path, draft)  # For the extended attributes, which hold access lists.
    draft.chmod(stat.S_IMODE(old.st_mode))
    os.utime(draft)


def _overwrite(path: Path, data: bytes) -> None:
    """For a file that a rename would cut off from its hard links or its owner.

    A write that fails is undone. A copy of the old content outlives a kill, or an undoing that fails too.
    """
    old = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        backup = _back_up(path.name, old)
        try:
            _write_in_place(file, data, len(old))
        except BaseException:
            try:
                _write_in_place(file, old, len(old))
            except OSError as error:
                if path.read_bytes() != old:
                    raise OSError(error.errno, f"{error.strerror}. It is damaged; restore it from {backup}") from None
            backup.unlink()
            raise
        backup.unlink()


def _back_up(name: str, content: bytes) -> Path:
    import tempfile

    descriptor, backup = tempfile.mkstemp(prefix=f"torchlint-{name[:50]}-", suffix=".bak")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        os.unlink(backup)
        raise
    return Path(backup)


def _write_in_place(file: FileIO, data: bytes, old_size: int) -> None:
    """The room is claimed first and the content changes in one call, so a kill seldom leaves more than blank lines."""
    file.seek(old_size)
    while (missing := len(data) - file.tell()) > 0:
        file.write(b"\n" * missing)
    os.fsync(file.fileno())
    file.seek(0)
    padded = data.ljust(old_size, b"\n")
    while file.tell() < len(padded):
        file.write(padded[file.tell() :])
    file.truncate(len(data))
    os.fsync(file.fileno())
