"""Repairs a read of `self.name` where `__init__` has a variable of that name, but has not stored it."""

import libcst as cst

from torchlint.authoring import Fix, Rule
from torchlint.semantic.index.scopes import BindingKind
from torchlint.syntax import nodes


def read_the_variable(rule: Rule, init: cst.FunctionDef, read: cst.Attribute) -> Fix | None:
    """For a read in `__init__` itself."""
    name = read.attr.value
    if rule.model.scopes.function_around(read) is not init or not rule.model.variables.reaching(name, read).complete:
        return None
    if isinstance(rule.tree.parent(read), cst.AugAssign | cst.Del):
        return None
    return Fix.unsafe(f"Read the variable `{name}`", rule.edit.replace(read, name))


def store_the_argument(rule: Rule, init: cst.FunctionDef, name: str) -> Fix | None:
    """Right after the base's constructor, if the argument keeps its value."""
    kinds = [binding.kind for binding in rule.model.scopes.inside(init).bindings[name]]
    calls = rule.tree.calls_named("__init__", init)
    if kinds != [BindingKind.PARAMETER] or not calls:
        return None
    statement, code = (
        rule.tree.statement_of(calls[-1]),
        f"{nodes.positional_parameters(init)[0].name.value}.{name} = {name}",
    )
    edit = rule.edit.statements.insert_after(statement, code) if statement in nodes.statements(init.body) else None
    return Fix.unsafe(f"Add `{code}` to `__init__`", edit) if edit else None
