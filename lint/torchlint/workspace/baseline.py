"""A file of accepted findings, so that an old code base can gate on new ones."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchlint.config.keys import SettingsError
from torchlint.engine.results import Diagnostic
from torchlint.workspace.writing import write_file

_VERSION = 1


class Entry(NamedTuple):
    """One accepted finding. It has no line number, so it survives edits around it."""

    code: str
    scope: str
    source: str

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> "Entry":
        return cls(diagnostic.code, diagnostic.scope, diagnostic.source)

    def unformatted(self) -> "Entry":
        """Without what a formatter may change."""
        return self._replace(source=self.source.translate(_LAYOUT))


_LAYOUT = str.maketrans("'", '"', " ,()")


class Baseline:
    def __init__(self, path: Path, entries: Mapping[str, Sequence[Entry]] | None = None) -> None:
        self._path = path
        self._folder = os.path.realpath(path.parent)
        self._entries = dict(entries or {})

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """Raises `SettingsError`."""
        try:
            return cls(path, _parse(json.loads(path.read_bytes())))
        except FileNotFoundError:
            raise SettingsError(f"{path}: there is no such baseline; make it with --write-baseline") from None
        except OSError as error:
            raise SettingsError(f"{path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(f"{path}: not a baseline that this torchlint can read: {error}") from None

    def entries_for(self, file: str) -> Sequence[Entry]:
        return self._entries.get(self._name(file), ())

    def accept(self, file: str, diagnostics: Sequence[Diagnostic]) -> None:
        self._entries[self._name(file)] = [Entry.of(diagnostic) for diagnostic in diagnostics]

    def write(self) -> None:
        """One finding a line, in order, without the files that are gone. Raises `WriteError`."""
        lines = [
            json.dumps({"path": name, **entry._asdict()})
            for name, entries in sorted(self._entries.items())
            if os.path.lexists(os.path.normpath(Path(self._folder, name)))
            for entry in sorted(entries)
        ]
        findings = "[\n    " + ",\n    ".join(lines) + "\n  ]" if lines else "[]"
        write_file(self._path, f'{{\n  "version": {_VERSION},\n  "findings": {findings}\n}}\n'.encode())

    def _name(self, file: str) -> str:
        name = file.removeprefix(self._folder + os.sep)
        return (os.path.relpath(os.path.realpath(file), self._folder) if name == file else name).replace(os.sep, "/")


def _parse(document: object) -> dict[str, list[Entry]]:
    if not isinstance(document, dict) or not isinstance(document.get("findings"), list):
        raise ValueError("it has no list of `findings`")
    if document.get("version") != _VERSION:
        raise ValueError(f"its version is {document.get('version')!r}, not {_VERSION}")
    entries = defaultdict(list)
    for number, finding in enumerate(document["findings"], 1):
        fields = [finding.get(key) for key in ("path", *Entry._fields)] if isinstance(finding, dict) else [None]
        path, *rest = strings = [field for field in fields if isinstance(field, str)] or [""]
        if strings != fields:
            raise ValueError(f"finding {number} needs a `path`, a `code`, a `scope` and a `source`")
        entries[path].append(Entry(*rest))
    return entries


def new_findings(diagnostics: Sequence[Diagnostic], accepted: Sequence[Entry]) -> Sequence[Diagnostic]:
    """Those that `accepted` doesn't cover, without the fixes that might touch one that it does."""
    if not accepted:
        return diagnostics
    keys = [Entry.of(diagnostic).unformatted() for diagnostic in diagnostics]
    spare = Counter(entry.unformatted() for entry in accepted)
    old: set[int] = set()
    _match(keys, spare, old)
    # An entry that is left over still covers the same code in a function that was renamed, or that it moved to.
    _match([key._replace(scope="") for key in keys], Counter(one._replace(scope="") for one in spare.elements()), old)
    old_keys = {keys[index] for index in old}
    old_places = [diagnostics[index].place for index in old]

    def may_touch_old(index: int, diagnostic: Diagnostic) -> bool:
        edits = diagnostic.fix.edits if diagnostic.fix else ()
        return keys[index] in old_keys or any(edit.place.overlaps(place) for edit in edits for place in old_places)

    new = [(index, diagnostic) for index, diagnostic in enumerate(diagnostics) if index not in old]
    return [one._replace(fix=None) if may_touch_old(index, one) else one for index, one in new]


def _match(keys: Sequence[Entry], spare: Counter[Entry], matched: set[int]) -> None:
    for index, key in enumerate(keys):
        if index not in matched and spare[key] > 0:
            spare[key] -= 1
            matched.add(index)
