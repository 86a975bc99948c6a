"""A file of accepted findings, so that an old code base can gate on new ones."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.config.keys import SettingsError
from torchlint.source.text import SourceText
from torchlint.workspace.matching import Entry
from torchlint.workspace.writing import write_file

_VERSION = 1
_PATH_KEY = re.compile(r'"path"\s*:')


class Record(NamedTuple):
    """An entry as the file has it."""

    name: str
    """The path of the source file, from the baseline's folder."""
    entry: Entry
    row: int = 1


class Baseline:
    """Source files are absolute paths. Any that lead to one file through links have the same entries."""

    def __init__(self, path: Path, records: Iterable[Record] = ()) -> None:
        self.path = path
        self._real_folder = cache(os.path.realpath)
        self._folder = os.path.realpath(path.parent)
        self._records: dict[str, list[Record]] = defaultdict(list)
        real_path = cache(lambda name: self._real(self.file_named(name)))
        for record in records:
            self._records[real_path(record.name)].append(record)

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """Raises `SettingsError`."""
        try:
            return cls(path, _parse(path.read_bytes()))
        except FileNotFoundError:
            raise SettingsError(f"{path}: there is no such baseline; make it with --write-baseline") from None
        except OSError as error:
            raise SettingsError(f"{path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(f"{path}: not a baseline that this torchlint can read: {error}") from None

    def records_for(self, file: str) -> Sequence[Record]:
        return self._records.get(self._real(file), ())

    def entries_for(self, file: str) -> Sequence[Entry]:
        return [record.entry for record in self.records_for(file)]

    def file_named(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._folder, name))

    def of_missing_files(self) -> list[Record]:
        return [record for file, records in self._records.items() if _is_gone(file) for record in records]

    def replace(self, file: str, entries: Iterable[Entry]) -> None:
        name = self._name(file)
        self._records[self._real(file)] = [Record(name, entry) for entry in entries]

    def remove(self, stale: Iterable[Record]) -> None:
        unwanted = Counter(stale)
        for file, records in self._records.items():
            self._records[file] = [
                record for record, copies in Counter(records).items() for _ in range(copies - unwanted[record])
            ]

    def write(self) -> None:
        """One finding a line, in order. Raises `WriteError`."""
        records = sorted(record for records in self._records.values() for record in records)
        lines = [json.dumps({"path": name, **entry._asdict()}) for name, entry, _ in records]
        findings = "[\n    " + ",\n    ".join(lines) + "\n  ]" if lines else "[]"
        write_file(self.path, f'{{\n  "version": {_VERSION},\n  "findings": {findings}\n}}\n'.encode())

    def _real(self, file: str) -> str:
        folder, name = os.path.split(file)
        return os.path.realpath(file) if os.path.islink(file) else os.path.join(self._real_folder(folder), name)

    def _name(self, file: str) -> str:
        """Links are resolved, except one that leads out of the folder: where it leads differs between machines."""
        real, inside = self._real(file), os.path.join(self._folder, "")
        path = file if file.startswith(inside) and not real.startswith(inside) else real
        return os.path.relpath(path, self._folder).replace(os.sep, "/")


def _is_gone(file: str) -> bool:
    """One in a folder that is closed to us may still be there."""
    try:
        os.lstat(file)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _parse(data: bytes) -> list[Record]:
    source = SourceText(data.decode(json.detect_encoding(data)))
    document = json.loads(source.text)
    if not isinstance(document, dict) or not isinstance(document.get("findings"), list):
        raise ValueError("it has no list of `findings`")
    if document.get("version") != _VERSION:
        raise ValueError(f"its version is {document.get('version')!r}, not {_VERSION}")
    rows = (source.position(key.start()).row for key in _PATH_KEY.finditer(source.text))
    records = []
    for number, finding in enumerate(document["findings"], 1):
        fields = [finding.get(key) for key in ("path", *Entry._fields)] if isinstance(finding, dict) else [None]
        path, *rest = strings = [field for field in fields if isinstance(field, str)] or [""]
        if strings != fields:
            raise ValueError(f"finding {number} needs a `path`, a `code`, a `scope` and a `source`")
        records.append(Record(path, Entry(*rest), next(rows, 1)))
    return records
