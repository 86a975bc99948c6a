"""The fix that turns lambdas into functions at the top of the file, where pickle can find them.

self.clean = lambda text: text.strip()    # becomes `self.clean = _clean`
self.scale = lambda x: x * factor         # becomes `functools.partial(_scale, factor)`: it *captures* `factor`
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import count

import libcst as cst

from torchlint.edits.fixer import Fixer
from torchlint.findings import Edit, Fix
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.source.text import LINE_END
from torchlint.syntax import nodes
from torchlint_rules.pickling._escapes import follow_function

_NEED_THEIR_PLACE = ("super", "__class__", "locals", "vars", "eval")
_MOST_DEFINITIONS = 12
"""A longer table, such as one of prompts, needs another design."""


class HoistingFixes(Fixer):
    def hoist(self, functions: Sequence[Function]) -> Fix | None:
        """For functions that are one mistake, so that all are moved or none."""
        if len(functions) > _MOST_DEFINITIONS:
            return None
        lambdas = [function for function in functions if isinstance(function, cst.Lambda) and self._can_move(function)]
        captures = [captured for captured in map(self._captured_by, lambdas) if captured is not None]
        if len(captures) < len(functions) or len({self._top_statement(function) for function in lambdas}) > 1:
            return None
        edits: list[Edit] = []
        definitions = []
        for function, captured in zip(lambdas, captures, strict=True):
            name = self._names[function]
            partial = self._imports.spell("functools.partial", function) if captured else None
            if captured and partial is None:
                return None
            definitions.append(self._definition(function, name, captured))
            edits.append(
                self._edit.replace(function, f"{partial.text}({', '.join([name, *captured])})" if partial else name)
            )
            edits += (edit for edit in (partial.edits if partial else ()) if edit not in edits)
        insertion = self._statements.insert_definition(self._top_statement(lambdas[0]), "\n\n\n".join(definitions))
        if insertion is None:
            return None
        is_safe = not any(captures) and not any(map(self._is_examined, lambdas))
        title = "Define " + ", ".join(f"`{self._names[function]}`" for function in lambdas) + " at the top of the file"
        return (Fix.safe if is_safe else Fix.unsafe)(title, insertion, *edits)

    def _can_move(self, function: cst.Lambda) -> bool:
        tree = self._tree
        if (
            not tree.has(function)
            or LINE_END.search(tree.text(function))
            or tree.enclosing(function, cst.FormattedString)
        ):
            return False
        # The default would be computed at another time, and an inner lambda would still be local.
        has_computed_default = any(
            nodes.literal(param.default) is ... for param in nodes.parameters(function) if param.default
        )
        inner = (*tree.nodes(cst.Lambda, function.body), *tree.nodes(cst.Yield, function))
        words = [name.value for name in tree.nodes(cst.Name, function)]
        is_mangled = any(word.startswith("__") and not word.endswith("__") for word in words)
        return not (has_computed_default or inner or is_mangled or any(word in _NEED_THEIR_PLACE for word in words))

    def _captured_by(self, function: cst.Lambda) -> list[str] | None:
        """None if one of the variables may have another value when the lambda runs than when it is made."""
        scopes, captured = self._model.scopes, dict[str, None]()
        for name in filter(scopes.is_read, self._tree.nodes(cst.Name, function.body)):
            scope = scopes.lookup(name.value, scopes.around(name))
            if scope is None or self._tree.is_inside(scope.node, function):
                continue
            bindings = scope.bindings.get(name.value, [])
            if scope is scopes.module:
                # A spawned process doesn't run the block under `if __name__ == "__main__"`, nor what that calls.
                if any(map(self._is_bound_under_main, bindings)) or scopes.distant_writes(scope, name.value):
                    return None
            elif (
                len(bindings) == 1
                and not scopes.distant_writes(scope, name.value)
                and self._is_fixed(bindings[0], function)
            ):
                captured[name.value] = None
            else:
                return None
        return list(captured)

    def _is_bound_under_main(self, binding: Binding) -> bool:
        statement = self._top_statement(binding.node)
        return isinstance(statement, cst.If) and bool(self._tree.named("__name__", statement.test))

    def _is_fixed(self, binding: Binding, function: cst.Lambda) -> bool:
        if binding.kind is BindingKind.PARAMETER:
            return True
        model = self._model
        return (
            binding.kind is BindingKind.ASSIGNMENT
            and binding.scope is model.scopes.around(function)
            and not model.loops.loops_around(binding.node)
            and model.variables.reaching(binding.name, function).complete
        )

    def _definition(self, function: cst.Lambda, name: str, captured: list[str]) -> str:
        tree, unit = self._tree, self._statements.indent_unit(function)
        head = tree.source.text[tree.span(function).start : tree.outer_span(function.body).start]
        own = head.removeprefix("lambda").rstrip().removesuffix(":").strip()
        return (
            f"def {name}({', '.join(filter(None, (*captured, own)))}):\n{unit}return {tree.outer_text(function.body)}"
        )

    def _is_examined(self, function: cst.Lambda) -> bool:
        """Whether code may read its name, or set an attribute that instances would then share."""
        uses = (place.node for place in follow_function(self._model, function) if not place.path)
        return any(isinstance(self._model.file_of(use).tree.parent(use), cst.Attribute) for use in uses)

    def _top_statement(self, node: cst.CSTNode) -> cst.CSTNode:
        statement = next(part for part, outer in self._tree.lineage(node) if outer is self._tree.module)
        return statement.body[0] if isinstance(statement, cst.SimpleStatementLine) else statement

    @cached_property
    def _names(self) -> dict[cst.Lambda, str]:
        """A new name for each of the file's lambdas, so that no two fixes choose the same."""
        names, taken = {}, set(self._tree.identifiers)
        for function in self._tree.nodes(cst.Lambda):
            stem = f"_{self._role_of(function).strip('_')}"
            numbered = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            names[function] = next(name for name in numbered if name not in taken)
            taken.add(names[function])
        return names

    def _role_of(self, function: cst.Lambda) -> str:
        """The nearest name that the code gives it, or gives what holds it."""
        for outer in self._tree.ancestors(function):
            match outer:
                case cst.DictElement(key=key):
                    role = nodes.string_value(key)
                case cst.Arg(keyword=named) | cst.Param(name=named) | cst.FunctionDef(name=named):
                    role = nodes.last_name(named)
                case cst.Assign(targets=[cst.AssignTarget(target=target), *_]) | cst.AnnAssign(target=target):
                    role = nodes.last_name(target)
                case _:
                    role = None
            if role and role != "__init__" and role.isascii() and role.strip("_").isidentifier():
                return role.lower()
        return "function"
