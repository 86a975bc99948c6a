"""Finds the imports, dotted names and calls of those that leave the table of torch's names.

Most of a file's uses of torch are right, so each is first followed by its spelling alone, from an import along the
attributes. Only one that leaves the table is resolved, to confirm that it is torch's at all.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.aliases import star_exports
from torchlint.knowledge.torch_names import ANY_NAME, is_module, members
from torchlint.semantic.index.scopes import FROM_IMPORTS, IMPORTS, imported_module
from torchlint.syntax import nodes
from torchlint_rules.torch_api._unknown import Kind, Unknown, member_at, unknown_keywords

# A file may get these from another of the project's files.
USUAL_IMPORTS = {"torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional"}


class UnknownPaths:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def find(self) -> Iterator[Unknown]:
        pending, seen = list(USUAL_IMPORTS.items()), set()
        for statement in (statement for kind in set(IMPORTS) for statement in self._tree.nodes(kind)):
            yield from self._in_import(statement, pending)
        while pending:
            if (variable := pending.pop()) not in seen:
                seen.add(variable)
                for start in self._tree.named(variable[0]):
                    yield from self._along_path(start, variable[1], pending)

    def _in_import(self, statement: cst.Import | cst.ImportFrom, variables: list[tuple[str, str]]) -> Iterator[Unknown]:
        """Adds the spelling and path of each variable that it binds to a part of torch."""
        if isinstance(statement, FROM_IMPORTS):
            module = imported_module(statement)
            if module.partition(".")[0] != "torch" or statement.module is None:
                return
            yield from self._in_module_path(statement.module)
            if isinstance(statement.names, cst.ImportStar):
                exported = self._tree.identifiers.intersection(star_exports().get(module, ()))
                variables += ((name, f"{module}.{name}") for name in sorted(exported))
                return
            for alias in statement.names:
                if isinstance(word := alias.name, cst.Name):
                    if _lacks(module, word.value):
                        yield _unknown_name(word, module)
                    variables.append((alias.evaluated_alias or word.value, f"{module}.{word.value}"))
        elif not isinstance(statement.names, cst.ImportStar):
            for alias in statement.names:
                if (path := nodes.dotted(alias.name) or "").partition(".")[0] == "torch":
                    yield from self._in_module_path(alias.name)
                    variables += [(alias.evaluated_alias, path)] if alias.evaluated_alias else []

    def _in_module_path(self, path: cst.BaseExpression) -> Iterator[Unknown]:
        """The first part of an imported path that is no module."""
        if not isinstance(path, cst.Attribute) or is_module(nodes.dotted(path) or ""):
            return
        package, word = nodes.dotted(path.value) or "", path.attr
        if not is_module(package):
            yield from self._in_module_path(path.value)
        elif _lacks(package, word.value):
            submodules = [name for name in members(package) if is_module(f"{package}.{name}")]
            yield Unknown(Kind.NAME, word, package, submodules)
        elif word.value in members(package) and ANY_NAME not in members(package):
            yield Unknown(Kind.NOT_A_MODULE, word, package)

    def _along_path(self, start: cst.Name, path: str, variables: list[tuple[str, str]]) -> Iterator[Unknown]:
        """Follows `start.a.b(...)`, where `start` may be `path`. Adds a variable that is assigned the result."""
        node: cst.BaseExpression = start
        outer = self._tree.parent(node)
        while type(outer) is cst.Attribute and outer.value is node and is_module(path):
            if _lacks(path, outer.attr.value):
                if self._is_read_as(node, path):
                    yield _unknown_name(outer.attr, path)
                return
            node, path, outer = outer, f"{path}.{outer.attr.value}", self._tree.parent(outer)
        if type(outer) is cst.Assign:
            targets = (left.target for left in outer.targets)
            variables += ((target.value, path) for target in targets if isinstance(target, cst.Name))
        elif type(outer) is cst.Attribute and outer.value is node:
            yield from self._on_function(node, path, outer)
        elif call := self._call_of(node):
            found = unknown_keywords(call, path, member_at(path))
            yield from found if found and self._is_read_as(node, path) else ()

    def _call_of(self, node: cst.BaseExpression) -> cst.Call | None:
        """The call that gives `node` its keywords."""
        call = self._tree.call_given(node)
        if call and call.args[0].value is node and self._model.call_to(call, "functools.partial"):
            return call
        return self._tree.call_of(node)

    def _on_function(self, node: cst.BaseExpression, path: str, use: cst.Attribute) -> Iterator[Unknown]:
        member = member_at(path)
        if member is None or not member.is_native or use.attr.value[0] == "_" or not self._is_read_as(node, path):
            return
        word, uses = node.attr if isinstance(node, cst.Attribute) else node, [use]
        binding = self._model.variables.only_binding(node)
        if binding and isinstance(binding.node, cst.ImportAlias):
            readers = map(self._tree.parent, self._model.variables.uses(binding))
            word, uses = binding.node.name, [reader for reader in readers if isinstance(reader, cst.Attribute)]
        if isinstance(word, cst.Name) and path.endswith(f".{word.value}"):
            yield Unknown(Kind.FUNCTION_AS_MODULE, word, path.rpartition(".")[0], uses=tuple(uses))

    def _is_read_as(self, node: cst.BaseExpression, path: str) -> bool:
        root = nodes.root_name(node)
        return root is not None and self._model.scopes.is_read(root) and self._model.names.as_imported(node) == path


def _lacks(module: str, name: str) -> bool:
    """Private names come and go between releases, so the table leaves them out."""
    known = members(module)
    return name not in known and name[0] != "_" and ANY_NAME not in known and is_module(module)


def _unknown_name(word: cst.Name, module: str) -> Unknown:
    return Unknown(Kind.NAME, word, module, members(module))
