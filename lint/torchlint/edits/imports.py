"""Spells a qualified name with the user's own imports, and adds or removes an import when that is needed."""

import builtins
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import libcst as cst

from torchlint.edits.expressions import ExpressionEdits
from torchlint.edits.import_sites import ImportSites
from torchlint.edits.statements import StatementEdits
from torchlint.findings import Edit
from torchlint.knowledge.aliases import canonical
from torchlint.semantic.index.scopes import IMPORTS, Binding, Scope
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes


class Spelling(NamedTuple):
    text: str
    edits: tuple[Edit, ...] = ()
    """The import that `text` needs, if any."""


def writes_name(name: str, edits: Collection[Edit]) -> bool:
    variable = re.compile(rf"(?<![\w.]){name}\b")
    return any(variable.search(edit.content) for edit in edits)


class ImportEdits:
    def __init__(self, model: SemanticModel, expressions: ExpressionEdits, statements: StatementEdits) -> None:
        self._model = model
        self._tree = model.tree
        self._expressions = expressions
        self._statements = statements
        self._sites = ImportSites(model, statements)
        self._imported: dict[Scope, list[str]] = {}

    def spell(
        self, qualified: str, place: cst.CSTNode, *, module: str | None = None, import_from: str | None = None
    ) -> Spelling | None:
        """How to write `qualified` at `place`. None if the name that it needs is taken.

        `module` is what to import if nothing reaches it. Give it for a submodule that its package doesn't load.
        With `import_from`, the new import takes the next part of the name from that module instead.
        """
        if qualified.startswith("builtins."):
            name = qualified.removeprefix("builtins.")
            return Spelling(name) if self._model.names.qualified_text(name, place) == qualified else None
        package = qualified.partition(".")[0]
        module = module or package
        options = {
            binding.name + qualified[len(target) :]: is_sure
            for binding, target, is_sure in self._visible_imports(place, qualified)
            if f"{qualified}.".startswith(f"{target}.") and (len(target) >= len(module) or self._loads(binding, module))
        }
        best = min(options, key=lambda option: (not options[option], option.count(".")), default=None)
        if best and options[best]:
            return Spelling(best)
        # An import that runs only on some paths is the one to use if it is how the file gets the package.
        add = self._sites.beside_package if best else self._sites.add
        text = qualified.removeprefix(f"{import_from}.") if import_from else qualified
        member = text.partition(".")[0] if import_from else None
        is_free = self._is_free(member or package, f"{import_from or package}:{member or ''}", place)
        if edit := add(import_from or module, place, member) if is_free else None:
            return Spelling(text, (edit,))
        return Spelling(best) if best else None

    def respell(
        self, node: cst.BaseExpression, qualified: str, *, module: str | None = None, import_from: str | None = None
    ) -> Spelling | None:
        """Like `spell`, for a name that takes the place of `node`. It keeps as much of the user's path as it can."""
        owner = node
        while isinstance(owner, cst.Attribute):
            owner = owner.value
            path = self._model.names.as_imported(owner)
            if path and qualified.startswith(f"{path}.") and len(path) >= len(module or ""):
                return Spelling(self._tree.outer_text(owner) + qualified.removeprefix(path))
        return self._import_beside(node, qualified) or self.spell(
            qualified, node, module=module, import_from=import_from
        )

    def remove_if_unused(self, uses: Collection[cst.CSTNode]) -> tuple[Edit, ...]:
        """Remove the import behind the first of `uses`, if a fix takes away all that read it."""
        roots = [nodes.root_name(use) for use in uses]
        binding = self._model.variables.only_binding(roots[0])
        if binding is None or not isinstance(binding.node, cst.ImportAlias):
            return ()
        return () if any(use not in roots for use in self._model.variables.uses(binding)) else self.remove(binding)

    def left_unused_by(self, edits: Collection[Edit], use: cst.BaseExpression) -> tuple[Edit, ...]:
        """Remove the import behind `use`, if `edits` take away its last reader and write no new one."""
        root = nodes.root_name(use)
        # Files import torch for its side effects too.
        if root is None or self._model.names.refers_to(root, "torch"):
            return ()
        if writes_name(root.value, edits):
            return ()
        span = self._tree.span(root)
        is_removed = any(edit.span.start <= span.start and span.end <= edit.span.end for edit in edits)
        return self.remove_if_unused([root]) if is_removed else ()

    def remove(self, binding: Binding, *, in_notebooks: bool = False) -> tuple[Edit, ...]:
        """Remove an import, unless the file seems to offer it to others. In a notebook, a magic may read it unseen."""
        if self._may_be_exported(binding) or (self._model.cells and not in_notebooks):
            return ()
        statement = self._tree.statement_of(binding.node)
        assert isinstance(statement, IMPORTS) and not isinstance(statement.names, cst.ImportStar)
        if len(statement.names) > 1:
            return self._expressions.remove_item(list(statement.names), binding.node)
        return tuple(filter(None, [self._statements.delete(statement)]))

    def with_removal(self, binding: Binding, edits: list[Edit]) -> list[Edit]:
        """`edits`, which leave an import unused, and its removal."""
        alias = binding.node
        assert isinstance(alias, cst.ImportAlias)
        removal, start = self.remove(binding), self._tree.span(alias).start
        for beside in (edit for edit in edits if removal and edit.span == (start, start)):
            # A name that was to be imported beside it takes its place.
            renamed = self._expressions.replace(alias.name, beside.content.partition(",")[0])
            return [renamed if edit is beside else edit for edit in edits] if not alias.asname else edits
        is_clear = not any(cut.span.start < edit.span.start < cut.span.end for cut in removal for edit in edits)
        return [*edits, *removal] if is_clear else edits

    def _import_beside(self, node: cst.BaseExpression, qualified: str) -> Spelling | None:
        """For a name that comes from the same submodule as `qualified`: import that from there too."""
        binding = self._model.variables.only_binding(node) if isinstance(node, cst.Name) else None
        module, _, name = qualified.rpartition(".")
        if binding is None or not isinstance(binding.node, cst.ImportAlias) or "." not in module:
            return None
        statement = self._tree.statement_of(binding.node)
        if nodes.dotted(getattr(statement, "module", None)) != module or self._tree.mentions(name):
            return None
        span, source = self._tree.span(binding.node), self._tree.source
        margin = source.text[source.line_span(source.position(span.start).row).start : span.start]
        gap = " " if margin.strip() else source.line_end_near(span.start) + margin
        return Spelling(name, (self._expressions.insert(span.start, f"{name},{gap}"),))

    def _may_be_exported(self, binding: Binding) -> bool:
        is_quoted = any(f"{quote}{binding.name}" in self._tree.source.text for quote in "'\"")
        return is_quoted or self._model.path.endswith("__init__.py")

    def _visible_imports(self, place: cst.CSTNode, qualified: str) -> Iterator[tuple[Binding, str, bool]]:
        """Each with what it refers to, in the terms of `qualified`, and whether it runs on every path to `place`."""
        scope: Scope | None = self._model.scopes.around(place)
        while scope:
            for name in self._imported_names(scope):
                reaching = self._model.variables.reaching(name, place)
                target = self._model.names.qualified_text(name, place) or ""
                for binding in reaching.bindings if target else ():
                    if binding.reference and binding.scope is scope and not self._is_for_typing(binding):
                        path = self._own_name(target, binding.reference, qualified) if IN_FILE in target else target
                        yield binding, canonical(path), reaching.complete
            scope = scope.parent

    def _own_name(self, target: str, reference: str, qualified: str) -> str:
        """For one of the project's own things: the start of `qualified` that means it, or else its import's path."""
        starts = accumulate(qualified.split("."), "{}.{}".format)
        meaning_it = [start for start in starts if target in self._model.names.meanings(start)]
        return meaning_it[-1] if meaning_it else reference.replace(":", ".").rstrip(".")

    def _imported_names(self, scope: Scope) -> list[str]:
        if scope not in self._imported:
            names = (name for name, bindings in scope.bindings.items() if any(bound.reference for bound in bindings))
            self._imported[scope] = [name for name in names if name not in self._deleted_names]
        return self._imported[scope]

    def _is_for_typing(self, binding: Binding) -> bool:
        conditions = self._model.guards.around(binding.node, early_exits=False)
        return any(nodes.last_name(condition.test) == "TYPE_CHECKING" and condition.holds for condition in conditions)

    def _loads(self, binding: Binding, module: str) -> bool:
        imported = nodes.dotted(getattr(binding.node, "name", None)) or ""
        siblings = (
            nodes.dotted(getattr(sibling.node, "name", None)) for sibling in binding.scope.bindings[binding.name]
        )
        return any(f"{name}.".startswith(f"{module}.") for name in (imported, *siblings))

    def _is_free(self, name: str, reference: str, place: cst.CSTNode) -> bool:
        """Whether an import of `reference` as `name` would mean that at `place`, and change none of its other uses."""
        scopes = self._model.scopes
        if name in self._deleted_names:
            return False
        if owner := scopes.lookup(name, scopes.around(place)):
            bindings = (*owner.bindings.get(name, ()), *scopes.distant_writes(owner, name))
            return all(binding.reference == reference for binding in bindings)
        # A star import may give the name to something else, as NumPy's does with `copy`.
        may_be_given = hasattr(builtins, name) or (scopes.module.star_imports and name != "torch")
        uses = self._tree.named(name) if may_be_given else ()
        return not any(scopes.is_read(use) and not self._model.variables.bindings(use) for use in uses)

    @cached_property
    def _deleted_names(self) -> set[str]:
        targets = (statement.target for statement in self._tree.nodes(cst.Del))
        groups = (
            [element.value for element in target.elements] if isinstance(target, cst.Tuple | cst.List) else [target]
            for target in targets
        )
        return {target.value for group in groups for target in group if isinstance(target, cst.Name)}
