"""Fixes that move a use of torch's API to its replacement.

The table's row says how: by a new name, by a template for the arguments, or by one of the `_recipes`. The fix of an
import either points it at the new home, or rewrites all that is used through it and removes it.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.edits.import_sites import laziness_of
from torchlint.edits.imports import Spelling, writes_name
from torchlint.findings import Edit, Fix
from torchlint.knowledge.torch_api import METHOD, Fact, Status
from torchlint.semantic.index.scopes import FROM_IMPORTS, Binding
from torchlint.semantic.infer.values import Confidence
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint_rules._versions.compatibility import Availability, Compatibility
from torchlint_rules.torch_api._call_rewrite import CallRewrite, Declined, require
from torchlint_rules.torch_api._recipes import RECIPES
from torchlint_rules.torch_api._uses import ApiUse, ApiUses

_RENAME = "rename"
# Importing their package doesn't load these.
_SUBMODULES = (
    *("collections.abc", "torch.distributed.fsdp", "torch.distributed.tensor", "torchvision.transforms.functional"),
)


class MigrationFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._uses = model.analysis(ApiUses)
        self._expressions = edit
        self._arguments = edit.arguments
        self._imports = edit.imports
        self._statements = edit.statements

    def fix(self, use: ApiUse) -> Fix | None:
        if binding := self._uses.imported_by(use):
            return self._fix_import(use, binding)
        fix = self._fix_alone(use)
        return fix and self._with_unused_import(use, fix)

    def _fix_import(self, use: ApiUse, binding: Binding) -> Fix | None:
        """Point it at the new home if its uses can stay as they are. Otherwise rewrite them, and remove it."""
        fact, alias, statement = use.fact, binding.node, self._tree.statement_of(use.node)
        assert isinstance(alias, cst.ImportAlias)
        if isinstance(statement, FROM_IMPORTS) and _is_moved_by_import(fact, alias):
            try:
                require(use.has_remedy)
                return _fix(self._is_safe(use), _title(fact), self._repoint(statement, alias, fact.replacement))
            except Declined:
                return None
        if self._model.variables.uses(binding):
            fixes = self._fixes_through(binding, use.status)
            # What is unsafe waits for a later pass, so that it doesn't hold up the rest.
            return self._joined([fix for fix in fixes if fix.is_safe] or fixes, binding)
        edits = self._imports.remove(binding, in_notebooks=True) if fact.fix and use.has_remedy else ()
        # While the import works, it may be there for another file to take the name from this one.
        is_safe = use.is_gone or binding.scope.parent is not None
        return _fix(is_safe, "Remove the unused import", edits) if edits else None

    def _with_unused_import(self, use: ApiUse, fix: Fix) -> Fix:
        """The fix of an import's last use repeats the others' edits, so that it can take the import with it."""
        root = nodes.root_name(use.node)
        binding = self._model.variables.only_binding(root)
        if not binding or not isinstance(binding.node, cst.ImportAlias) or writes_name(binding.name, fix.edits):
            return fix
        is_replaced = any(edit.span.contains(self._tree.span(use.node)) for edit in fix.edits)
        reads = self._model.variables.uses(binding) if is_replaced else []
        if not reads or root is not reads[-1]:
            return fix
        fixes = [other for other in self._fixes_through(binding, use.status) if other.is_safe or not fix.is_safe]
        return (len(fixes) == len(reads) and self._joined([fix, *fixes[:-1]], binding)) or fix

    def _fixes_through(self, binding: Binding, status: Status) -> list[Fix]:
        uses = (self._uses.starting_at(read, status) for read in self._model.variables.uses(binding))
        return [
            fix for use in uses if use and not self._uses.has_own_suppression(use) and (fix := self._fix_alone(use))
        ]

    def _joined(self, fixes: Sequence[Fix], binding: Binding) -> Fix | None:
        """Those of `fixes` that keep clear of each other, and the removal of the import if nothing then reads it."""
        edits: list[Edit] = []
        for fix in fixes:
            _add_if_clear(fix.edits, edits)
        if not edits:
            return None
        reads = map(self._tree.span, self._model.variables.uses(binding))
        if all(_overlapping(Edit(read, ""), edits) for read in reads) and not writes_name(binding.name, edits):
            edits = self._imports.with_removal(binding, edits)
        return _fix(all(fix.is_safe for fix in fixes), fixes[0].message, edits)

    def _fix_alone(self, use: ApiUse) -> Fix | None:
        try:
            require(use.fact.fix and use.has_remedy)
            require(not isinstance(self._tree.statement_of(use.node), (*FROM_IMPORTS, cst.Del)))
            return self._fix_use(use)
        except Declined:
            return None

    def _is_safe(self, use: ApiUse) -> bool:
        """Whether the table vouches for the fix here, and the project's torch surely has what it writes."""
        fact = use.fact
        if fact.fix_caveat == "eager" and self._model.scopes.function_around(use.node):
            # Any function may be scripted from another file. In a file that uses TorchScript, that is likely.
            require(not self._tree.mentions("jit"))
            return False
        availability = self._model.analysis(Compatibility).availability(
            fact.fix_works_from, use.node, package=fact.package
        )
        return availability is Availability.SURE and fact.fix_caveat != "unsafe"

    def _repoint(self, statement: cst.ImportFrom, alias: cst.ImportAlias, replacement: str) -> tuple[Edit, ...]:
        assert statement.module is not None and not isinstance(statement.names, cst.ImportStar)
        module, _, name = replacement.rpartition(".")
        renamed = self._expressions.replace(alias.name, name)
        if module == nodes.dotted(statement.module):
            return (renamed,)
        bound = nodes.dotted(alias.asname.name) if alias.asname else None
        is_builtin = module == "builtins" and bound and self._imports.spell(replacement, statement)
        if len(statement.names) == 1 and (not is_builtin or self._expressions.has_comment(statement)):
            return self._expressions.replace(statement.module, module), renamed
        imported = f"{laziness_of(statement)}from {module} import {name}{f' as {bound}' if bound else ''}"
        code = f"{bound} = {name}" if is_builtin else imported
        if len(statement.names) == 1:
            return (self._expressions.replace(statement, code),)
        added = self._statements.insert_after(statement, code)
        if added is None:
            raise Declined
        return *self._expressions.remove_item(list(statement.names), alias), added

    def _fix_use(self, use: ApiUse) -> Fix:
        fact, form = use.fact, use.fact.fix_form
        binding = self._model.variables.only_binding(use.node) if isinstance(use.node, cst.Name) else None
        require(not (binding and isinstance(binding.node, cst.ImportAlias) and _is_moved_by_import(fact, binding.node)))
        is_sure = self._uses.is_on_tensor(use, Confidence.PROVEN) if fact.is_method else not self._is_tested_type(use)
        editors = self._expressions, self._arguments, self._imports
        rewrite = CallRewrite(self._model, *editors, use, _title(fact), self._is_safe(use) and is_sure)
        if form.startswith("@"):
            RECIPES[form[1:]](rewrite)
        elif form.startswith("..., ") and isinstance(self._tree.parent(use.node), cst.Decorator):
            keywords = rewrite.code(form.removeprefix("..., "))
            rewrite.edits.append(self._expressions.insert(self._tree.span(use.node).end, f"({keywords})"))
        elif form != _RENAME:
            rewrite.follow(form)
        if rewrite.changed or rewrite.first or rewrite.last:
            rewrite.edits += self._arguments.change(rewrite.call.node, rewrite.changed, rewrite.first, rewrite.last)
        callee = self._new_callee(rewrite) if fact.replacement else []
        return _fix(rewrite.is_safe, rewrite.title, (*rewrite.edits, *callee))

    def _new_callee(self, rewrite: CallRewrite) -> list[Edit]:
        node, replacement = rewrite.use.node, rewrite.use.fact.replacement
        if replacement.startswith(METHOD):
            assert isinstance(node, cst.Attribute)
            return [self._expressions.replace(node.attr, replacement.removeprefix(METHOD))]
        spelling = self._spelling(rewrite.use)
        if not rewrite.use.fact.is_method:
            require(not self._tree.source.has_comment(self._tree.span(node)))
            return [self._expressions.replace(node, spelling.text), *spelling.edits]
        kept = [argument for argument in rewrite.call.node.args if rewrite.changed.get(argument, True)]
        edits = self._arguments.as_function(rewrite.call.node, spelling.text, has_more=bool(kept or rewrite.last))
        if edits is None:
            raise Declined
        return [*edits, *spelling.edits]

    def _spelling(self, use: ApiUse) -> Spelling:
        name = use.fact.replacement
        module = next((submodule for submodule in _SUBMODULES if f"{name}.".startswith(f"{submodule}.")), None)
        spelling = self._imports.respell(use.node, name, module=module)
        if spelling is None:
            raise Declined
        return spelling

    def _is_tested_type(self, use: ApiUse) -> bool:
        """Whether the file may ask if an object is of the old class, which one of the new class is not."""
        word = use.fact.symbol.rpartition(".")[2]
        is_same_class = use.fact.fix == _RENAME and use.status is not Status.WARNS
        if not word[0].isupper() or is_same_class or not self._tree.mentions("isinstance"):
            return False
        outers = (outer for name in self._tree.named(word) for outer in self._tree.ancestors(name))
        return any(self._model.call_to(outer, "builtins.isinstance") for outer in outers)


def _is_moved_by_import(fact: Fact, alias: cst.ImportAlias) -> bool:
    keeps_name = alias.asname is not None or nodes.dotted(alias.name) == fact.replacement.rpartition(".")[2]
    return fact.fix_form == _RENAME and keeps_name


def _fix(is_safe: bool, title: str, edits: Iterable[Edit]) -> Fix:
    return (Fix.safe if is_safe else Fix.unsafe)(title, *edits)


def _add_if_clear(new: Sequence[Edit], edits: list[Edit]) -> None:
    """Add all of `new` to the sorted `edits`, or none. An edit that is already there counts once."""
    clashes = {edit: _overlapping(edit, edits) for edit in new}
    if all(edit in found or not found for edit, found in clashes.items()):
        for edit in (edit for edit, found in clashes.items() if not found):
            insort(edits, edit)


def _overlapping(edit: Edit, edits: Sequence[Edit]) -> list[Edit]:
    """The neighbours of `edit` among the sorted `edits` that it overlaps, or that insert where it does."""
    index, (start, end) = bisect_left(edits, edit), edit.span
    neighbours = edits[max(index - 1, 0) : index + 1]
    return [
        other for other in neighbours if other.span == edit.span or (other.span.start < end and start < other.span.end)
    ]


def _title(fact: Fact) -> str:
    return f"Use `{fact.replacement.removeprefix('builtins.')}`" if fact.replacement else fact.note
