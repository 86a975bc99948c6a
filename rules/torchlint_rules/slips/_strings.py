"""Which expressions are surely strings, and which are surely a `torch.device`.

    MODE = "train"                 # a string constant, in whichever file it is read
    def run(name: str): ...        # a string, by its annotation
    class Mode(Enum): A = "a"      # `Mode.A` is neither

These are must analyses: where a source of the value is out of sight, the answer is no.
"""

from collections.abc import Callable

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import UNKNOWN, Device, Instance, Primitive
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import named_class
from torchlint.syntax import nodes


def is_string_literal(node: cst.CSTNode | None) -> bool:
    """Bytes and f-strings count, and so does what is added to a literal or formatted with one."""
    if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add | cst.Modulo):
        return is_string_literal(node.left)
    return isinstance(node, cst.SimpleString | cst.ConcatenatedString | cst.FormattedString)


def is_string(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it only ever holds a literal, or a parameter that is annotated `str`."""
    return _only_comes_from(model, node, lambda source: _is_constant(model, source) or _is_annotated(model, source))


def is_string_constant(model: SemanticModel, node: cst.BaseExpression) -> bool:
    return _only_comes_from(model, node, lambda source: _is_constant(model, source))


def is_device(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it is a `torch.device`, which equals no string."""
    values = model.values.of(node)
    if not values.every(Device):
        return any(values.of_kind(Device)) and _cannot_be_string(model, node)
    return not any(_is_set_unseen(model.file_of(source.node), source) for source in model.flow.sources(node))


def may_be_device(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Also true for the `.device` of an unknown object, which is often a string."""
    is_attribute = isinstance(node, cst.Attribute) and node.attr.value == "device"
    return is_device(model, node) or (is_attribute and not model.values.of(node).is_just(Primitive.STRING))


def _cannot_be_string(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether, on every way here, a variable's `.type` was read or a string in it was made a device."""
    name, tree = nodes.dotted(node), model.tree
    function = model.scopes.function_around(node)
    if not isinstance(node, cst.Name) or function is None:
        return False
    bindings = model.bindings(node)
    typed = (read.value for read in tree.attributes_named("type", function) if nodes.dotted(read.value) == name)
    proofs: list[cst.CSTNode] = [read for read in typed if model.bindings(read) == bindings]
    stores = [store for store in model.scopes.inside(function).bindings.get(node.value, ()) if store.assigned]
    if all(store.assigned and any(model.values.of(store.assigned).of_kind(Device)) for store in stores):
        tests = (model.guards.around(store.node, early_exits=False)[:1] for store in stores)
        proofs += (test for found in tests for test, holds in found if holds and _tests_for_string(model, test, name))
    steps = {model.cfg.locate(proof)[1] for proof in proofs}
    return model.cfg.is_dominated_by(node, steps.__contains__)


def _tests_for_string(model: SemanticModel, test: cst.BaseExpression, name: str | None) -> bool:
    call = model.call_to(test, "builtins.isinstance")
    tested, types = (call.value(None, 0), call.value(None, 1)) if call else (None, None)
    return types is not None and nodes.dotted(tested) == name and bool(model.tree.named("str", types))


def _only_comes_from(
    model: SemanticModel, node: cst.BaseExpression, accepts: Callable[[cst.BaseExpression], bool]
) -> bool:
    """False if the value comes by way of an enum's member, or of an attribute that anyone may set to something else."""
    if is_string_literal(node):
        return accepts(node)
    if not model.flow.only_comes_from(node, lambda source: accepts(source.node)):
        return False
    search = model.flow.backward(node)
    for place in search:
        file = model.file_of(place.node)
        own = None if place.frame else file.classes.own_attribute(place.node)
        holders = (binding.scope.node for binding in file.bindings(place.node))
        classes = (file.classes.of(holder) for holder in holders if isinstance(holder, cst.ClassDef))
        if (own and file.classes.stores(*own)) or any(map(_may_be_enum, classes)):
            return False
    return bool(search.sources)


def _is_constant(model: SemanticModel, source: cst.BaseExpression) -> bool:
    if not isinstance(source, cst.Attribute):
        return is_string_literal(source)
    file = model.file_of(source)
    cls = named_class(file, source.value)
    return cls is not None and not _may_be_enum(cls) and isinstance(file.values.of(source).literal, str)


def _is_annotated(model: SemanticModel, source: cst.BaseExpression) -> bool:
    file = model.file_of(source)
    binding = file.variables.only_binding(source) if isinstance(source, cst.Name) else None
    if binding is None or not isinstance(param := binding.node, cst.Param) or param.star or not param.annotation:
        return False
    declared = file.values.evidence.annotated(param.annotation.annotation)
    is_str = Primitive.STRING in declared and declared.is_just(Primitive.STRING, Primitive.NONE)
    return is_str and (param.default is None or nodes.is_none(param.default) or is_string_constant(file, param.default))


def _may_be_enum(cls: Class) -> bool:
    return cls.has_unknown_base and not cls.is_module


def _is_set_unseen(file: SemanticModel, source: Place) -> bool:
    """`nn.Module` has no `.device`, so one that is set out of sight may be anything."""
    if not isinstance(source.node, cst.Attribute) or source.node.attr.value != "device":
        return False
    for owner in file.values.of(source.node.value, source.frame).of_kind(Instance):
        cls = owner.cls
        if cls is None or not (cls.defines("device") or any(map(layers.is_outside_module, cls.outside_bases))):
            return cls is None or file.values.attributes.in_class(cls, "device") == UNKNOWN
    return False
