"""In-place writes to a tensor, and the other names of the memory that they change.

    row = table.view(4, -1)[0]
    row += 1    # changes `row`, and with it `table.view(4, -1)` and `table`

This is a may analysis. A write to `.data` or to a detached tensor is its own affair, and leads no further.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, Rule, SemanticModel, selectors
from torchlint.knowledge import effects, tensors
from torchlint.knowledge.autograd import Effect, having
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import key_read_by
from torchlint.semantic.infer.values import Container, Instance, Primitive
from torchlint.syntax import nodes

METHODS = frozenset(name for name in tensors.tensor_attributes() if name.endswith("_")) - names(
    "detach_ requires_grad_ share_memory_ rename_"
)
_NEVER_OPERANDS = (cst.BaseString, cst.List, cst.ListComp, cst.Tuple)
_MAPPING_METHODS = names("keys items get pop setdefault update")
_REORDER = names("T mT t transpose permute movedim swapaxes swapdims expand expand_as")
_COPY_IF_REORDERED = names("reshape reshape_as flatten ravel contiguous")


class Write(NamedTuple):
    node: cst.AugAssign | cst.Subscript | cst.Call
    tensor: cst.BaseExpression
    """What it changes, which may be no tensor at all: `items[0] = 1` is a write too."""


class WriteRule(Rule):
    """A rule that looks at each write in a file that uses torch."""

    def check(self, write: Write) -> None:
        raise NotImplementedError

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        if not isinstance(node.value, _NEVER_OPERANDS) and not has_string_key(node.target):
            self._visit(Write(node, node.target.value if isinstance(node.target, cst.Subscript) else node.target))

    def visit_Subscript(self, node: cst.Subscript) -> None:
        if isinstance(self.tree.parent(node), cst.AssignTarget) and not has_string_key(node):
            self._visit(Write(node, node.value))

    def visit_Call(self, node: cst.Call) -> None:
        is_in_place = nodes.last_name(node.func) in METHODS or _has_inplace_flag(node)
        if is_in_place and (operation := operation_in(self.model, node)):
            self._visit(Write(node, operation.operand))

    def _visit(self, write: Write) -> None:
        if self.model.uses_torch:
            self.check(write)


def has_string_key(target: cst.BaseExpression) -> bool:
    key = key_read_by(target) if isinstance(target, cst.Subscript) else None
    return key is not None and isinstance(key.name, str)


def _has_inplace_flag(call: cst.Call) -> bool:
    position = effects.INPLACE_POSITIONS.get(nodes.last_name(call.func) or "")
    return position is not None and nodes.literal(CallSite(call).value("inplace", position)) is True


def _stored_items(search: selectors.Search) -> Iterator[cst.Subscript]:
    targets = (assigned.target for assigned in search.tree.nodes(cst.AssignTarget))
    return (target for target in targets if type(target) is cst.Subscript)


writes = (
    selectors.nodes_of(cst.AugAssign)
    | selectors.Selector((cst.Subscript,), _stored_items)
    | selectors.calls_named(METHODS, effects.INPLACE_POSITIONS)
)


class Operation(NamedTuple):
    name: str
    """As in `knowledge.autograd`: with an underscore if it works in place."""
    operand: cst.BaseExpression


def operation_in(model: SemanticModel, node: cst.BaseExpression) -> Operation | None:
    """A call of one of torch's functions, or of a method that a tensor has. `node` may be in any file."""
    if not isinstance(node, cst.Call):
        return None
    file = model.file_of(node)
    if qualified := file.names.qualified(node.func):
        home, _, name = qualified.rpartition(".")
        operand = CallSite(node).value("input", 0) if home in tensors.FUNCTION_HOMES else None
        return Operation(f"{name}_" if _has_inplace_flag(node) else name, operand) if operand else None
    if not isinstance(node.func, cst.Attribute) or node.func.attr.value not in tensors.tensor_attributes():
        return None
    return None if file.classes.class_of_self(node.func.value) else Operation(node.func.attr.value, node.func.value)


def layers_run_by(model: SemanticModel, callee: Place, end: int) -> Iterator[Instance]:
    """The modules that calling it may run first (`end` is 0) or last (-1), with each `Sequential` opened."""
    for layer in model.file_of(callee.node).values.of(callee.node, callee.frame).of_kind(Instance):
        if layer.name != "torch.nn.Sequential":
            yield layer
        elif layer.site and layer.site.args:
            member = layer.site.args[end]
            if not member.star and all(earlier.node is not member.value for earlier in callee.trail()):
                yield from layers_run_by(model, Place(member.value, previous=callee), end)


def name_in_table(layer: Instance) -> str | None:
    """How `knowledge.autograd` spells one of torch's layers."""
    home, _, name = layer.name.rpartition(".")
    if home != "torch.nn":
        return None
    position = effects.INPLACE_POSITIONS.get(name.lower().replace("leaky", "leaky_"))
    flag = CallSite(layer.site).value("inplace", position and position - 1) if layer.site else None
    return f"{name}_" if nodes.literal(flag) is True else name


def viewed_by(model: SemanticModel, place: Place) -> Iterator[Place]:
    """A backward search's step from what may be a view to the tensor behind it. `shares_memory` confirms a hit."""
    node = place.node
    if place.path:
        return
    if isinstance(node, cst.Subscript):
        yield place.then(node.value)
    elif isinstance(node, cst.Attribute) and node.attr.value in _REORDER:
        yield from () if place.label else [place.then(node.value)]
    elif (operation := operation_in(model, node)) and operation.name in having(Effect.SHARES_MEMORY):
        # The label says that a tensor which is reordered behind this place would have been copied on the way.
        is_copied = operation.name in effects.CONVERSIONS or (place.label and operation.name in _REORDER)
        if not is_copied:
            yield place.then(operation.operand).labelled(place.label or operation.name in _COPY_IF_REORDERED)


def shares_memory(model: SemanticModel, place: Place) -> bool:
    """Whether each index on a search's way to it gives a view, and the write's own is no dict's."""
    for step in place.trail():
        file = model.file_of(step.node)
        item = file.tree.parent(step.node)
        if step.path or not isinstance(item, cst.Subscript) or item.value is not step.node:
            continue
        is_on_the_way = step.previous is not None and step.previous.node is item
        if _may_be_mapping(file, step) or (is_on_the_way and not _is_basic_indexing(file, item, step)):
            return False
    return True


def _is_basic_indexing(file: SemanticModel, item: cst.Subscript, place: Place) -> bool:
    """By slices and numbers. An index that may be a tensor may make a copy."""
    indices = (element.slice.value for element in item.slice if isinstance(element.slice, cst.Index))
    plain = (index for index in indices if not isinstance(index, cst.Ellipsis) and not nodes.is_none(index))
    return all(file.values.of(index, place.frame).is_just(Primitive.NUMBER) for index in plain)


def _may_be_mapping(file: SemanticModel, place: Place) -> bool:
    """Whether it may be made as a dict, or its function uses it as one."""
    if any(made.is_mapping for made in file.value_at(place).of_kind(Container)):
        return True
    name, function = nodes.dotted(place.node), file.scopes.function_around(place.node)
    owners = [method.value for word in _MAPPING_METHODS for method in file.tree.attributes_named(word, function)]
    owners += (item.value for item in file.tree.nodes(cst.Subscript, function) if has_string_key(item))
    return name is not None and name in map(nodes.dotted, owners)
