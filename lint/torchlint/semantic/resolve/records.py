"""Calls that build an object whose fields are their arguments.

    Batch(images, labels=y)       # a dataclass, a named tuple or an attrs class
    SimpleNamespace(rate=0.1)
    Holder(item)                  # `__init__` says `self.item = item`, and nothing assigns it again

A field that is computed, or that may come from `*args` or `**kwargs`, is left out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import flows
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import method_of, named_class
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


class Record(NamedTuple):
    fields: dict[str, cst.BaseExpression]
    """The argument that each field is given."""
    order: tuple[str, ...] = ()
    """Of a named tuple, all its fields in order."""


def declared_record(file: ResolvedFile, call: cst.Call) -> Record | None:
    """For a class whose constructor is generated from a list of fields."""
    if not call.args:
        return None
    if file.call_to(call, flows.NAMESPACES):
        return Record({argument.keyword.value: argument.value for argument in call.args if argument.keyword})
    if cls := named_class(file, call.func):
        names = [] if cls.defines("__init__", "__new__") else list(dict.fromkeys(_declared_fields(file, cls)))
        is_tuple = not cls.outside_bases.isdisjoint(flows.NAMED_TUPLES)
    else:
        names, is_tuple = _listed_fields(file, call.func), True
    given = {name: value for index, name in enumerate(names) if (value := CallSite(call).value(name, index))}
    return Record(given, tuple(names) if is_tuple else ()) if given else None


def stored_arguments(file: ResolvedFile, call: cst.Call) -> Record | None:
    """For a class whose own `__init__` keeps them."""
    cls = named_class(file, call.func) if call.args else None
    initialiser = method_of(file, cls, "__init__") if cls else None
    if initialiser is None:
        return None
    home = file.file_of(initialiser.function)
    fields = {}
    for store, *_ in home.scopes.inside(initialiser.function).bindings.values():
        own, source = home.classes.own_attribute(store.node), home.variables.only_binding(store.assigned)
        if own and source and isinstance(source.node, cst.Param) and home.classes.stores(*own) == [store]:
            argument = initialiser.argument_for(source.node, call)
            if argument and argument is not source.node.default:
                fields[own[1]] = argument
    return Record(fields) if fields else None


def makes_mapping(file: ResolvedFile, call: cst.Call) -> bool:
    """Whether it calls `dict`, one of its kin or a `TypedDict`."""
    cls = file.classes.resolve(call.func) if file.names.qualified(call.func) else None
    return cls is not None and (cls.name in flows.MAPPINGS or not cls.outside_bases.isdisjoint(flows.TYPED_DICTS))


def field_behind(file: ResolvedFile, cls: Class | None, name: str) -> str:
    """`x` for a plain object's property that only returns `self.x`. Any other name is its own field."""
    owner = cls.owner_of(name) if cls and not cls.is_module else None
    if (source := file.class_source(owner) if owner else None) is None:
        return name
    home, getter = source[0], source[0].scopes.inside(source[1]).bindings[name][0].node
    returns = home.tree.nodes(cst.Return, getter) if type(getter) is cst.FunctionDef else ()
    own = home.classes.own_attribute(returns[0].value) if len(returns) == 1 and returns[0].value else None
    return own[1] if own and home.classes.is_property(cst.ensure_type(getter, cst.FunctionDef)) else name


def _declared_fields(file: ResolvedFile, cls: Class) -> Iterator[str]:
    for home, node in reversed(list(file.class_sources(cls))):
        is_tuple = not home.classes.of(node).outside_bases.isdisjoint(flows.NAMED_TUPLES)
        if is_tuple or home.classes.has_decorator(node, *flows.RECORD_DECORATORS):
            for statement in nodes.statements(node.body):
                if isinstance(statement, cst.AnnAssign) and isinstance(statement.target, cst.Name):
                    words = {name.value for name in home.tree.walk(statement.annotation, cst.Name)}
                    if words.isdisjoint(("ClassVar", "KW_ONLY")):
                        yield statement.target.value


def _listed_fields(file: ResolvedFile, callee: cst.BaseExpression) -> list[str]:
    """For `Pair = namedtuple("Pair", "left right")`."""
    home, binding = file.definition(callee) or (file, None)
    site = home.call_to(binding.assigned, "collections.namedtuple") if binding else None
    listed = site.value("field_names", 1) if site else None
    if isinstance(listed, cst.List | cst.Tuple):
        return [nodes.string_value(element.value) or "" for element in listed.elements]
    return (nodes.string_value(listed) or "").replace(",", " ").split()
