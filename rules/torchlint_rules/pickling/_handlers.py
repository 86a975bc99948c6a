"""Whether code relies on the KeyError that a proxy raises for a missing attribute, so that a fix would change it.

    try:
        rate = options.rate
    except KeyError:    # it would miss the AttributeError that the repaired `__getattr__` raises
        rate = 0.1

It looks at the class's file and at the helpers elsewhere that are seen to get an instance. In doubt, it says yes.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Container, Primitive
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes
from torchlint_rules.pickling._copying import Copies

_CATCH_KEY_ERROR = ("KeyError", "LookupError")
_LOOK_UP_ATTRIBUTES = names("builtins.getattr builtins.hasattr builtins.eval operator.attrgetter")
_MAPPING_METHODS = names("get items keys values pop popitem update setdefault")


def expects_key_error(model: SemanticModel, cls: Class, lookup: cst.CSTNode) -> bool:
    """Whether code other than `lookup`, the `__getattr__` of `cls`, waits for a KeyError that may be an attribute's."""
    helpers = {place.frame.callee.function for place in model.analysis(Copies).instances_elsewhere(cls) if place.frame}
    bases = (node for home, node in model.class_sources(cls) if home is not model)
    return _serves_subscripts(model, cls) or any(
        _waits_for_key_error(model.file_of(code), code, cls, lookup) for code in (model.tree.module, *bases, *helpers)
    )


def _waits_for_key_error(home: SemanticModel, code: cst.CSTNode, cls: Class, lookup: cst.CSTNode) -> bool:
    return any(
        _may_reach_lookup(home, cls, node)
        for word in _CATCH_KEY_ERROR
        for name in home.tree.named(word, code)
        if not home.tree.is_inside(name, lookup)
        for block in _watched_by(home, name)
        for node in home.tree.walk(block, cst.BaseExpression)  # type: ignore[type-abstract]
    )


def _serves_subscripts(model: SemanticModel, cls: Class) -> bool:
    """Whether `__getitem__` asks for an attribute. Its callers, such as `Mapping.get`, expect KeyError."""
    getter = method_of(model, cls, "__getitem__")
    effects = model.file_of(getter.function).summaries.effects_within(getter.function.body).in_order if getter else ()
    return any(nodes.last_name(effect.call.func) in ("getattr", "__getattr__") for effect in effects)


def _watched_by(model: SemanticModel, error: cst.Name) -> Iterator[cst.CSTNode]:
    """The code whose exceptions are compared with `error`, unless an AttributeError would be treated alike."""
    parent, statement = model.tree.parent(error), model.tree.statement_of(error)
    siblings = model.tree.parent(parent) if isinstance(parent, cst.Element | cst.Arg) else None
    if siblings and any(name.value == "AttributeError" for name in model.tree.walk(siblings, cst.Name)):
        return
    if isinstance(statement, cst.Try | cst.TryStar | cst.With):
        yield statement.body
    elif not isinstance(statement, cst.Raise):  # Such as a tuple of errors, which any handler may name.
        yield model.tree.module


def _may_reach_lookup(model: SemanticModel, cls: Class, node: cst.BaseExpression) -> bool:
    if not isinstance(node, cst.Attribute | cst.Call):
        return False
    qualified = model.names.qualified(node.func if isinstance(node, cst.Call) else node) or ""
    if isinstance(node, cst.Call):
        is_builtin = qualified.startswith("builtins.") and qualified not in _LOOK_UP_ATTRIBUTES
        return not is_builtin and nodes.last_name(node.func) not in _MAPPING_METHODS
    name = node.attr.value
    is_there = name in _MAPPING_METHODS or bool(model.classes.stores(cls, name))
    owner = model.values.of(node.value)
    is_other_type = owner.is_tensor() or owner.is_just(Primitive.STRING) or bool(owner.every(Container))
    return not (is_there or is_other_type or qualified.startswith(("os.", "sys.", "torch.")))
