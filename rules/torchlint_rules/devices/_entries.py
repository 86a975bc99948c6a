"""Whether a list or dict still holds the tensor that was put in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.infer.containers import key_of, may_be_equal
from torchlint.semantic.infer.values import AbstractValue, Container
from torchlint.syntax import nodes

Read = TypeVar("Read", bound=cst.BaseExpression)


def until_changed(model: SemanticModel, reads: Sequence[Read], values: AbstractValue) -> list[Read]:
    """The reads of a variable, but for those after a statement that may replace the followed tensor in it."""
    changes = [read for read in reads if may_change(model, read, values)]
    return [read for read in reads if not any(model.cfg.is_written_before(each, read) for each in changes)]


def may_change(model: SemanticModel, read: cst.BaseExpression, values: AbstractValue) -> bool:
    return any(_may_replace(model, read, each) for each in values.of_kind(Container))


def reads_after_store(model: SemanticModel, target: cst.Subscript) -> Iterator[cst.BaseExpression]:
    """The reads of `cache` in the same function that can follow `cache[key] = ...`, with `key` unchanged."""
    tree, _flow = model.tree, model.variables
    name, function = nodes.dotted(target.value), model.scopes.function_around(target)
    if name is None or function is None:
        return
    mentions = [each for each in tree.walk(function.body, type(target.value)) if nodes.dotted(each) == name]
    words = {each.value for each in tree.walk(target.slice[0], cst.Name)}
    keys = [each for each in tree.walk(function.body, cst.Name) if each.value in words]
    rebindings = [each for each in (*mentions, *keys) if model.scopes.binding_at(each)]
    for read in mentions:
        is_later = model.cfg.is_written_before(target, read) and model.cfg.can_reach(target, read, rebindings)
        if is_later and not model.guards.exclude_each_other(target, read):
            yield read


def _may_replace(model: SemanticModel, read: cst.BaseExpression, container: Container) -> bool:
    parent = model.tree.parent(read)
    holder = model.tree.parent(parent) if parent else None
    if isinstance(parent, cst.Subscript) and model.tree.enclosing(parent, cst.AssignTarget):
        held = [key for key, item in zip(container.keys, container.items, strict=False) if item.is_followed]
        is_entry = not isinstance(holder, cst.Subscript) or any(container.any_item.of_kind(Container))
        return is_entry and any(may_be_equal(key_of(parent), key) for key in held or [None])
    if not (container.is_mapping and isinstance(holder, cst.Call)):
        return False
    # A function that is given a dict often moves what is in it, in place.
    return isinstance(parent, cst.Arg) or isinstance(model.tree.parent(holder), cst.Expr)
