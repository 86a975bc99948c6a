"""Finds and reads the files that a file imports. Users' code is never run."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.source.documents import Unreadable
from torchlint.source.encodings import ScriptFile
from torchlint.source.text import SourceError
from torchlint.summaries import ModuleSummary

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_MOST_TREES = 24
_LARGEST_FILE = 4 << 20
_PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "torchlint.toml", ".git")


class DiskProject:
    """Remembers what it has seen, so it serves one run. `src` are import roots beyond those that the layout shows."""

    def __init__(self, src: Sequence[Path] = ()) -> None:
        self._src = tuple(src)
        self._roots: dict[Path, tuple[Path, ...]] = {}
        self._modules: dict[tuple[Path, str], str | None] = {}
        self._summaries: dict[str, ModuleSummary | None] = {}
        self._trees: OrderedDict[str, SyntaxTree | None] = OrderedDict()

    def find_module(self, importer: str, module: str) -> str | None:
        key = (Path(importer).parent, module)
        if key not in self._modules:
            self._modules[key] = self._search(*key)
        return self._modules[key]

    def summary(self, path: str) -> ModuleSummary | None:
        from torchlint.semantic.summarise import summarise

        if path not in self._summaries:
            tree = self.tree(path)
            try:
                self._summaries[path] = summarise(tree) if tree else None
            except SourceError:
                self._summaries[path] = None
        return self._summaries[path]

    def tree(self, path: str) -> SyntaxTree | None:
        from torchlint.syntax.tree import SyntaxTree

        if path not in self._trees:
            text = self.read(path)
            try:
                self._trees[path] = None if text is None else SyntaxTree(text)
            except SourceError:
                self._trees[path] = None
            if len(self._trees) > _MOST_TREES:
                self._trees.popitem(last=False)
        self._trees.move_to_end(path)
        return self._trees[path]

    def read(self, path: str) -> str | None:
        file = Path(path)
        try:
            return ScriptFile(file.read_bytes()).document.text if file.stat().st_size <= _LARGEST_FILE else None
        except (OSError, Unreadable):
            return None

    def _search(self, directory: Path, module: str) -> str | None:
        name = module.lstrip(".")
        roots = self._roots_of(directory)
        if level := len(module) - len(name):
            roots = (directory, *directory.parents)[level - 1 : level]
        places = [root.joinpath(*name.split(".")) for root in roots]
        for place in places:
            for candidate in (place / "__init__.py", place.with_name(f"{place.name}.py"))[: 2 if name else 1]:
                if candidate.is_file():
                    return str(candidate)
        # A folder without `__init__.py` is a package too, but loses to an installed one of its name.
        folder = next((place for place in places if place.is_dir()), None)
        return str(folder / "__init__.py") if folder and (level or any(folder.glob("*.py"))) else None

    def _roots_of(self, directory: Path) -> tuple[Path, ...]:
        if directory not in self._roots:
            above = (directory, *directory.parents)
            top = next((each for each in above if any((each / name).exists() for name in _PROJECT_MARKERS)), None)
            within = above[: above.index(top) + 1] if top else above
            packages = [each for each in within if (each / "__init__.py").is_file()]
            own = [] if directory in packages else [directory]
            roots = [*self._src, *own, *(each.parent for each in packages if each.parent not in packages)]
            self._roots[directory] = tuple(dict.fromkeys([*roots, *([top, top / "src"] if top else [])]))
        return self._roots[directory]
