"""Spells a qualified name with the user's own imports, and adds or removes an import when that is needed."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.findings import Edit
from torchlint.fixes.expressions import ExpressionEdits
from torchlint.fixes.statements import StatementEdits
from torchlint.knowledge.aliases import canonical
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.scopes import Binding, Scope
from torchlint.syntax import shapes


class Spelling(NamedTuple):
    text: str
    edits: tuple[Edit, ...] = ()
    """The import that `text` needs, if any."""


class ImportEdits:
    def __init__(self, model: SemanticModel, expressions: ExpressionEdits, statements: StatementEdits) -> None:
        self._model = model
        self._tree = model.tree
        self._expressions = expressions
        self._statements = statements

    def spell(self, qualified: str, place: cst.CSTNode, *, module: str | None = None) -> Spelling | None:
        """How to write `qualified` at `place`. None if the name that it needs is taken.

        `module` is what to import if nothing reaches it. Give it for a submodule that its package doesn't load.
        """
        if qualified.startswith("builtins."):
            name = qualified.removeprefix("builtins.")
            return Spelling(name) if self._model.names.qualified_text(name, place) == qualified else None
        package = qualified.partition(".")[0]
        module = module or package
        options = [
            binding.name + qualified[len(target) :]
            for binding, target in self._visible_imports(place)
            if f"{qualified}.".startswith(f"{target}.") and (len(target) >= len(module) or self._loads(binding, module))
        ]
        if options:
            return Spelling(min(options, key=lambda option: option.count(".")))
        is_ours = self._model.names.qualified_text(package, place) == package
        if self._model.flow.reaching(package, place).bindings and not is_ours:
            return None
        edit = self._new_import(f"import {module}", place)
        return Spelling(qualified, (edit,)) if edit else None

    def respell(self, node: cst.BaseExpression, qualified: str, *, module: str | None = None) -> Spelling | None:
        """Like `spell`, for a name that takes the place of `node`. It keeps as much of the user's path as it can."""
        owner = node
        while isinstance(owner, cst.Attribute):
            owner = owner.value
            path = self._model.names.as_imported(owner)
            if path and qualified.startswith(f"{path}.") and len(path) >= len(module or ""):
                return Spelling(self._tree.outer_text(owner) + qualified.removeprefix(path))
        return self._import_beside(node, qualified) or self.spell(qualified, node, module=module)

    def remove_if_unused(self, uses: Collection[cst.CSTNode]) -> tuple[Edit, ...]:
        """Remove the import behind the first of `uses`, if a fix takes away all that read it."""
        roots = [shapes.root_name(use) for use in uses]
        binding = self._model.flow.only_binding(roots[0])
        if binding is None or not isinstance(binding.node, cst.ImportAlias):
            return ()
        return () if any(use not in roots for use in self._model.flow.uses(binding)) else self.remove(binding)

    def left_unused_by(self, edits: Collection[Edit], use: cst.BaseExpression) -> tuple[Edit, ...]:
        """Remove the import behind `use`, if `edits` take away its last reader and write no new one."""
        root = shapes.root_name(use)
        # Files import torch for its side effects too.
        if root is None or self._model.names.refers_to(root, "torch"):
            return ()
        if any(re.search(rf"(?<![\w.]){root.value}\b", edit.content) for edit in edits):
            return ()
        span = self._tree.span(root)
        is_removed = any(edit.span.start <= span.start and span.end <= edit.span.end for edit in edits)
        return self.remove_if_unused([root]) if is_removed else ()

    def remove(self, binding: Binding) -> tuple[Edit, ...]:
        """Remove an import, unless the file seems to offer it to others."""
        if self._may_be_exported(binding):
            return ()
        statement = self._tree.statement_of(binding.node)
        assert isinstance(statement, cst.Import | cst.ImportFrom) and not isinstance(statement.names, cst.ImportStar)
        if len(statement.names) > 1:
            return self._expressions.remove_item(list(statement.names), binding.node)
        return tuple(filter(None, [self._statements.delete(statement)]))

    def _import_beside(self, node: cst.BaseExpression, qualified: str) -> Spelling | None:
        """For a name that comes from the same submodule as `qualified`: import that from there too."""
        binding = self._model.flow.only_binding(node) if isinstance(node, cst.Name) else None
        module, _, name = qualified.rpartition(".")
        if binding is None or not isinstance(binding.node, cst.ImportAlias) or "." not in module:
            return None
        statement = self._tree.statement_of(binding.node)
        if shapes.dotted(getattr(statement, "module", None)) != module or self._tree.mentions(name):
            return None
        span, source = self._tree.span(binding.node), self._tree.source
        margin = source.text[source.line_span(source.position(span.start).row).start : span.start]
        gap = " " if margin.strip() else source.line_end_near(span.start) + margin
        return Spelling(name, (self._expressions.insert(span.start, f"{name},{gap}"),))

    def _may_be_exported(self, binding: Binding) -> bool:
        is_quoted = any(f"{quote}{binding.name}" in self._tree.source.text for quote in "'\"")
        return is_quoted or self._model.path.endswith("__init__.py") or bool(self._model.cells)

    def _visible_imports(self, place: cst.CSTNode) -> Iterator[tuple[Binding, str]]:
        scope: Scope | None = self._model.scopes.around(place)
        while scope:
            for name, bindings in scope.bindings.items():
                if any(binding.reference for binding in bindings):
                    seen = self._model.flow.reaching(name, place).bindings
                    target = self._model.names.qualified_text(name, place)
                    for binding in seen if target else ():
                        if binding.reference and binding.scope is scope and not self._is_for_typing(binding):
                            yield binding, canonical(target or "")
            scope = scope.parent

    def _is_for_typing(self, binding: Binding) -> bool:
        conditions = self._model.guards.around(binding.node, early_exits=False)
        return any(shapes.last_name(each.test) == "TYPE_CHECKING" and each.holds for each in conditions)

    def _loads(self, binding: Binding, module: str) -> bool:
        imported = shapes.dotted(getattr(binding.node, "name", None)) or ""
        siblings = (shapes.dotted(getattr(each.node, "name", None)) for each in binding.scope.bindings[binding.name])
        return any(f"{name}.".startswith(f"{module}.") for name in (imported, *siblings))

    def _new_import(self, code: str, place: cst.CSTNode) -> Edit | None:
        """Among the imports at the top of the file, in the order that import sorters would mostly choose."""
        statements = shapes.statements(self._tree.module)
        body = statements[1:] if statements and shapes.is_docstring(statements[0]) else statements
        start = self._tree.outer_span(place).start
        leading = []
        for statement in body:
            if not isinstance(statement, cst.Import | cst.ImportFrom) or self._tree.span(statement).end > start:
                break
            leading.append(statement)
        futures = [each for each in leading if shapes.dotted(getattr(each, "module", None)) == "__future__"]
        if rest := [each for each in leading if each not in futures]:
            later = (each for each in rest if isinstance(each, cst.ImportFrom) or self._tree.text(each) > code)
            following = next(later, None)
            if following:
                return self._statements.insert_before(following, code)
        if leading:
            return self._statements.insert_after(leading[-1], code)
        return self._statements.insert_before(body[0], code)
