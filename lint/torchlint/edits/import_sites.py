"""Where in a file a new import may go."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property

import libcst as cst

from torchlint.edits.statements import StatementEdits
from torchlint.findings import Edit
from torchlint.semantic.index.scopes import FROM_IMPORTS, IMPORTS, imported_module
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes

Import = cst.Import | cst.ImportFrom

# Each of these loads torch.
_TORCH_PACKAGES = ("torch", "torchvision", "torchaudio", "functorch")


class ImportSites:
    def __init__(self, model: SemanticModel, statements: StatementEdits) -> None:
        self._tree = model.tree
        self._statements = statements
        self._imports: dict[int, list[Import]] = {}

    def add(self, module: str, place: cst.CSTNode, member: str | None = None) -> Edit | None:
        """Import `module`, or `member` from it, for `place`.

        torch reads the environment as it loads, and a notebook may first have to install it. So it is imported where it
        is already being loaded, and never earlier.
        """
        code, package = _statement(module, member), module.partition(".")[0]
        if package in sys.stdlib_module_names:
            edit = self._among(self._first_run(place), code)
        else:
            latest = (self._statements.insert_after(earlier, code) for earlier in reversed(self._above(place)))
            edit = self.beside_package(module, place, member) or next(filter(None, latest), None)
        return edit or self._without_neighbours(code, place)

    def beside_package(self, module: str, place: cst.CSTNode, member: str | None = None) -> Edit | None:
        """Import `module` next to an import that loads its package and always runs before `place`."""
        code, package = _statement(module, member), module.partition(".")[0]
        blocks = [outer for outer in self._tree.ancestors(place) if isinstance(outer, cst.Module | cst.IndentedBlock)]
        for wanted in ((package,), _TORCH_PACKAGES) if package == "torch" else ((package,),):
            for block in reversed(blocks):
                for statement in (
                    () if isinstance(self._tree.parent(block), cst.ClassDef) else self._above(place, block)
                ):
                    if any(loaded.partition(".")[0] in wanted for loaded in _modules(statement)):
                        is_plain = self._tree.text(statement) == f"import {package}"
                        insert = self._statements.insert_after if is_plain else self._statements.insert_before
                        if edit := insert(statement, laziness_of(statement) + code):
                            return edit
        return None

    def _above(self, place: cst.CSTNode, block: cst.Module | cst.IndentedBlock | None = None) -> list[Import]:
        """The imports that a block, by default the file, runs before `place`."""
        block = block or self._tree.module
        if id(block) not in self._imports:
            self._imports[id(block)] = [found for found in nodes.statements(block) if isinstance(found, IMPORTS)]
        return [statement for statement in self._imports[id(block)] if self._tree.precedes(statement, place)]

    def _first_run(self, place: cst.CSTNode) -> list[Import]:
        """The first imports that follow one another."""
        run: list[Import] = []
        for statement in self._above(place):
            if run and self._positions[id(statement)] != self._positions[id(run[-1])] + 1:
                break
            run.append(statement)
        return run

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(statement): index for index, statement in enumerate(nodes.statements(self._tree.module))}

    def _among(self, run: Sequence[Import], code: str) -> Edit | None:
        """In the order that import sorters would mostly choose."""
        for statement in run:
            is_later = isinstance(statement, FROM_IMPORTS) or self._tree.text(statement) > code
            if is_later and "__future__" not in _modules(statement):
                return self._statements.insert_before(statement, code)
        return self._statements.insert_after(run[-1], code) if run else None

    def _without_neighbours(self, code: str, place: cst.CSTNode) -> Edit | None:
        """Above the outermost statement that needs it."""
        outermost = [outer for outer in (place, *self._tree.ancestors(place)) if id(outer) in self._positions]
        return self._statements.insert_before(outermost[0], code) if outermost else None


def laziness_of(statement: Import) -> str:
    """The prefix for an import that is added beside `statement`, so that its package loads no sooner than it did."""
    return "" if isinstance(statement, Import) else "lazy "


def _statement(module: str, member: str | None) -> str:
    return f"from {module} import {member}" if member else f"import {module}"


def _modules(statement: Import) -> Iterator[str]:
    if isinstance(statement, FROM_IMPORTS):
        yield imported_module(statement)
    elif not isinstance(statement.names, cst.ImportStar):
        yield from (nodes.dotted(alias.name) or "" for alias in statement.names)
