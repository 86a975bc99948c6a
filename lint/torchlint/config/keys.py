"""Checks the value of each setting, from a file or from the command line."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torchlint.config.options import CaptureTarget, TorchVersion
from torchlint.config.patterns import Patterns
from torchlint.config.selection import Catalog, Selector, closest_match
from torchlint.config.settings import SEVERITIES, FileIgnore, Layer

_VERSION = re.compile(r"(?:v|>=\s*)?(\d{1,3})(?:\.(\d{1,3})(?:\.\d+\w*)?)?(?:\+[\w.]+)?")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmg])i?)?b?", re.IGNORECASE)


class SettingsError(Exception):
    """The message names the file or the option, and the cause."""


def read_layer(table: Mapping[str, object], root: str, catalog: Catalog, name: Callable[[str], str]) -> Layer:
    """Paths in `table` start from `root`. `name` says where a key came from, for messages."""
    readers = _Readers(root, catalog).by_key()
    layer: dict[str, object] = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        try:
            if key not in readers:
                raise ValueError(_unknown_key(key, value, readers))
            if key.replace("-", "_") in layer:
                raise ValueError("this key is set twice")
            layer[key.replace("-", "_")] = readers[key](value)
        except ValueError as error:
            raise SettingsError(f"{name(written)}: {error}") from None
    return layer


def _unknown_key(key: str, value: object, known: Mapping[str, object]) -> str:
    if key in ("lint", "tool", "torchlint") and isinstance(value, dict):
        return "unknown key; move the settings out of this table, to the top level"
    if key in ("plugin", "plugins"):
        return (
            "settings never load code; pass `--plugin PATH`, or install a package with a `torchlint.rules` entry point"
        )
    return f"unknown key{closest_match(key, known) or '; the keys are ' + ', '.join(known)}"


class _Readers:
    def __init__(self, root: str, catalog: Catalog) -> None:
        self._root = root
        self._catalog = catalog

    def by_key(self) -> dict[str, Callable[[object], object]]:
        return {
            "select": self._selectors,
            "extend-select": self._selectors,
            "ignore": self._selectors,
            "per-file-ignores": self._file_ignores,
            "exclude": self._patterns,
            "extend-exclude": self._patterns,
            "respect-gitignore": _boolean,
            "unsafe-fixes": _boolean,
            "unfixable": self._codes,
            "fail-on": _severity,
            "baseline": self._path,
            "max-file-size": _size,
            "cache-dir": self._path,
            "src": self._folders,
            "target-torch": _torch_version,
            "module-bases": lambda value: frozenset(map(_class_name, _words(value))),
            "capture-targets": lambda value: frozenset(map(_capture_target, _words(value))),
            "banned-api": lambda value: tuple(_bans(value)),
        }

    def _selectors(self, value: object) -> list[Selector]:
        return self._catalog.selectors(_words(value))

    def _codes(self, value: object) -> frozenset[str]:
        return frozenset(code for selector in self._selectors(value) for code in selector.codes)

    def _patterns(self, value: object) -> Patterns:
        """One string may be a list with commas, as on the command line."""
        return Patterns(re.split(r",(?![^{}]*\})", value) if isinstance(value, str) else _strings(value), self._root)

    def _file_ignores(self, value: object) -> list[FileIgnore]:
        if not isinstance(value, dict):
            raise ValueError(f'expected a table such as {{ "tests/*" = ["TL2"] }}, not {value!r}')
        ignores = []
        for pattern, rules in value.items():
            if isinstance(rules, dict):
                raise ValueError(f"put the pattern that starts with `{pattern}.` in quotes")
            ignores.append(FileIgnore(self._patterns([pattern.lstrip("!")]), pattern[:1] == "!", self._codes(rules)))
        return ignores

    def _path(self, value: object) -> Path:
        if not isinstance(value, str) or not value or "\0" in value:
            raise ValueError(f"expected a path, not {value!r}")
        return Path(os.path.normpath(Path(self._root, os.path.expanduser(value))))

    def _folders(self, value: object) -> tuple[Path, ...]:
        import glob

        folders = []
        for written in _strings(value):
            matches = [self._path(one) for one in (written, *sorted(glob.iglob(written, root_dir=self._root)))]
            if not (found := [match for match in matches if match.is_dir()]):
                raise ValueError(f"there is no folder `{written}`{closest_match(written, os.listdir(self._root))}")
            folders += found
        return tuple(dict.fromkeys(folders))


def _strings(value: object) -> list[str]:
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"expected a list of strings, not {value!r}")
    return items


def _words(value: object) -> list[str]:
    return " ".join(_strings(value)).replace(",", " ").split()


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false without quotes, not {value!r}")
    return value


def _severity(value: object) -> str:
    if not isinstance(value, str) or value.lower() not in SEVERITIES:
        raise ValueError(f'expected "error" or "warning", not {value!r}')
    return value.lower()


def _size(value: object) -> int:
    size = _SIZE.fullmatch(str(value).strip()) if type(value) in (int, str) else None
    if size is None or float(size.group(1)) == 0:
        raise ValueError(f'expected a number of bytes or a size such as "8 MB", not {value!r}')
    return int(float(size.group(1)) * 1024 ** " kmg".index((size.group(2) or " ").lower()))


def _torch_version(value: object) -> TorchVersion:
    if isinstance(value, float):
        raise ValueError("put the version in quotes: as numbers, 2.1 and 2.10 are the same")
    if not isinstance(value, str) or not (version := _VERSION.fullmatch(value.strip())):
        raise ValueError(f'expected a version such as "2.4", not {value!r}')
    return int(version.group(1)), int(version.group(2) or 0)


def _class_name(word: str) -> str:
    if "." not in word or not all(part.isidentifier() for part in word.split(".")):
        raise ValueError(f'expected a class with its module, such as "acme.BaseModel", not {word!r}')
    return word


def _bans(table: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads a dotted key without quotes as nested tables, and ruff puts the message under `msg`."""
    if not isinstance(table, dict):
        raise ValueError(f'expected a table such as {{ "torch.cuda" = "Use torch.accelerator" }}, not {table!r}')
    for key, value in table.items():
        name = prefix.rstrip(".") if prefix and key == "msg" else prefix + key
        if not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f'expected a name such as "torch.cuda" or "Tensor.cuda", not {name!r}')
        if isinstance(value, str):
            yield name, " ".join(value.split())
        elif value and isinstance(value, dict):
            yield from _bans(value, f"{name}.")
        else:
            raise ValueError(f"expected a message for `{name}`, not {value!r}")


def _capture_target(word: str) -> CaptureTarget:
    known = [target.value for target in CaptureTarget]
    if word.lower() not in known:
        raise ValueError(f"unknown target `{word}`{closest_match(word, known) or '; use ' + ', '.join(known)}")
    return CaptureTarget(word.lower())
