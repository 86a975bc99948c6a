"""Tells Python's plain lists, tuples and dicts from everything else."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding

_KINDS_BY_SYNTAX = {cst.List: "list", cst.ListComp: "list", cst.Tuple: "tuple", cst.Dict: "dict", cst.DictComp: "dict"}
_KINDS_BY_CLASS = {
    "builtins.list": "list",
    "builtins.sorted": "list",
    "builtins.tuple": "tuple",
    "builtins.dict": "dict",
    "collections.OrderedDict": "dict",
    "collections.defaultdict": "dict",
}


def kind_made_by(model: SemanticModel, node: cst.BaseExpression) -> str | None:
    """`list`, `tuple` or `dict`, for an expression in any file that makes one itself."""
    if type(node) is cst.Call:
        return _KINDS_BY_CLASS.get(model.file_of(node).names.qualified(node.func) or "")
    return _KINDS_BY_SYNTAX.get(type(node))


def kind_of(model: SemanticModel, start: Place | Binding, *, callers: bool = False) -> str | None:
    """The kind of plain container that a value may be, unless it is that of one of the module's own attributes."""
    search = model.flow.backward(start, into_containers=True, later_writes=False, fields=False, callers=callers)
    for place in search:
        # A sum or a slice has the kind of its operands, which the search enters for their items.
        depth = len(place.within) - len(place.path)
        if depth == 0 and (kind := kind_made_by(model, place.node)):
            return kind
        if depth > 0 or is_out_of_reach(model, place) or makes_module(model, place.node):
            search.prune()
    return None


def is_out_of_reach(model: SemanticModel, place: Place) -> bool:
    """Whether it is an attribute of `self`, or an argument of `__init__`: what it holds is someone else's concern."""
    home, node = model.file_of(place.node), place.node
    if own := home.classes.own_attribute(node):
        return own[0].is_module and not home.scopes.binding_at(node)
    binding = home.variables.only_binding(node) if place.frame is None else None
    if binding is None or not isinstance(binding.node, cst.Param):
        return False
    method = home.classes.method_around(node)
    return method is not None and method.node is binding.scope.node and method.name == "__init__"


def makes_module(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether an expression in any file calls a module class."""
    if not isinstance(node, cst.Call) or not isinstance(node.func, cst.Name | cst.Attribute):
        return False
    cls = model.file_of(node).classes.resolve(node.func)
    return cls is not None and cls.is_module
