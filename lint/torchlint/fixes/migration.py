"""Fixes that move a use of torch's API to its replacement."""

import libcst as cst

from torchlint.findings import Edit, Fix
from torchlint.fixes.arguments import ArgumentEdits
from torchlint.fixes.call_rewrite import CallRewrite, Declined, require
from torchlint.fixes.expressions import ExpressionEdits
from torchlint.fixes.imports import ImportEdits, Spelling
from torchlint.fixes.recipes import RECIPES
from torchlint.fixes.statements import StatementEdits
from torchlint.knowledge.torch_api import METHOD, Fact
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.torch_api.uses import ApiUse
from torchlint.semantic.values import Proof
from torchlint.syntax import shapes

_RENAME = "rename"
_UNSAFE = "unsafe "
# Importing their package doesn't load these.
_SUBMODULES = (
    *("collections.abc", "torch.distributed.fsdp", "torch.distributed.tensor", "torchvision.transforms.functional"),
)


class MigrationFixes:
    def __init__(
        self,
        model: SemanticModel,
        expressions: ExpressionEdits,
        arguments: ArgumentEdits,
        imports: ImportEdits,
        statements: StatementEdits,
    ) -> None:
        self._model = model
        self._tree = model.tree
        self._expressions = expressions
        self._arguments = arguments
        self._imports = imports
        self._statements = statements

    def fix(self, use: ApiUse) -> Fix | None:
        if not use.fact.fix or not use.fact.can_be_followed_in(use.target):
            return None
        statement = self._tree.statement_of(use.node)
        try:
            if isinstance(statement, cst.Import | cst.ImportFrom):
                return self._fix_import(use, statement)
            return self._fix_use(use)
        except Declined:
            return None

    def _fix_import(self, use: ApiUse, statement: cst.Import | cst.ImportFrom) -> Fix:
        """Point it at the new home if its uses can stay as they are. Otherwise remove it, once they are gone."""
        fact, alias = use.fact, self._tree.parent(use.node)
        if not isinstance(alias, cst.ImportAlias) or not isinstance(statement, cst.ImportFrom):
            raise Declined
        if _is_moved_by_import(fact, alias):
            edits = self._repoint(statement, alias, fact.replacement)
            return (Fix.unsafe if fact.fix.startswith(_UNSAFE) else Fix.safe)(_title(fact), *edits)
        binding = self._model.scopes.binding_at(alias)
        edits = self._imports.remove(binding) if binding and not self._model.flow.uses(binding) else ()
        require(edits and binding)
        # While the import works, another file may be taking the name from this one.
        is_safe = fact.is_gone_in(use.target) or (binding is not None and binding.scope.parent is not None)
        return (Fix.safe if is_safe else Fix.unsafe)("Remove the unused import", *edits)

    def _repoint(self, statement: cst.ImportFrom, alias: cst.ImportAlias, replacement: str) -> tuple[Edit, ...]:
        assert statement.module is not None and not isinstance(statement.names, cst.ImportStar)
        module, _, name = replacement.rpartition(".")
        renamed = self._expressions.replace(alias.name, name)
        if module == shapes.dotted(statement.module):
            return (renamed,)
        bound = shapes.dotted(alias.asname.name) if alias.asname else None
        is_builtin = module == "builtins" and bound and self._imports.spell(replacement, statement)
        if len(statement.names) == 1 and (not is_builtin or self._expressions.has_comment(statement)):
            return self._expressions.replace(statement.module, module), renamed
        code = f"{bound} = {name}" if is_builtin else f"from {module} import {name}{f' as {bound}' if bound else ''}"
        if len(statement.names) == 1:
            return (self._expressions.replace(statement, code),)
        added = self._statements.insert_after(statement, code)
        if added is None:
            raise Declined
        return *self._expressions.remove_item(list(statement.names), alias), added

    def _fix_use(self, use: ApiUse) -> Fix:
        fact, form = use.fact, use.fact.fix.removeprefix(_UNSAFE)
        binding = self._model.flow.only_binding(use.node) if isinstance(use.node, cst.Name) else None
        require(not (binding and isinstance(binding.node, cst.ImportAlias) and _is_moved_by_import(fact, binding.node)))
        is_sure = self._model.api.is_on_tensor(use, Proof.PROVEN) if fact.is_method else not self._is_tested_type(use)
        editors = self._expressions, self._arguments, self._imports
        rewrite = CallRewrite(self._model, *editors, use, _title(fact), is_sure and form == fact.fix)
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
        return (Fix.safe if rewrite.is_safe else Fix.unsafe)(rewrite.title, *rewrite.edits, *callee)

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
        module = next((each for each in _SUBMODULES if f"{name}.".startswith(f"{each}.")), None)
        spelling = self._imports.respell(use.node, name, module=module)
        if spelling is None:
            raise Declined
        return spelling

    def _is_tested_type(self, use: ApiUse) -> bool:
        """Whether the file may ask if an object is of the old class, which one of the new class is not."""
        word = use.fact.symbol.rpartition(".")[2]
        if not word[0].isupper() or use.fact.fix == _RENAME or not self._tree.mentions("isinstance"):
            return False
        outers = (outer for name in self._tree.named(word) for outer in self._tree.ancestors(name))
        return any(self._model.call_to(outer, "builtins.isinstance") for outer in outers)


def _is_moved_by_import(fact: Fact, alias: cst.ImportAlias) -> bool:
    keeps_name = alias.asname is not None or shapes.dotted(alias.name) == fact.replacement.rpartition(".")[2]
    return fact.fix.removeprefix(_UNSAFE) == _RENAME and keeps_name


def _title(fact: Fact) -> str:
    return f"Use `{fact.replacement.removeprefix('builtins.')}`" if fact.replacement else fact.note
