"""A *checkpoint*: the dict that a program saves, and the reads of its entries when a run resumes.

    torch.save({"model": model.state_dict(), "optimizer": opt.state_dict(), "epoch": epoch}, path)
    saved = torch.load(path)
    model.load_state_dict(saved["model"])    # a *read* of the entry "model"

A load and a save belong together if every key that the one reads is written by the other.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import beside
from torchlint_rules.training._timeline import Timeline

_ONLY_LOOK = (
    cst.Comparison,
    cst.ComparisonTarget,
    cst.If,
    cst.IfExp,
    cst.Del,
    cst.UnaryOperation,
    cst.BooleanOperation,
)


class Saved(NamedTuple):
    event: Event
    entries: dict[str, cst.BaseExpression]

    def owner_of(self, key: str) -> Place | None:
        """`x`, if the entry is `x.state_dict()`, or that on one side of a condition."""
        value = self.entries[key]
        match value.body if isinstance(value, cst.IfExp) else value:
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name("state_dict"))):
                return self.event.place(owner)
        return None


def saved_dicts(timeline: Timeline) -> Iterator[Saved]:
    """Those that are written out with a `state_dict()` among their values."""
    model = timeline.model
    for call in timeline.call_nodes:
        if nodes.last_name(call.func) == "state_dict":
            tree = model.file_of(call).tree
            holders = (outer for outer in tree.ancestors(call) if isinstance(outer, cst.Dict | cst.Call))
            if (display := next(holders, None)) and (entries := _entries(display)):
                yield from (Saved(event, entries) for event in timeline.events(display))


def reads_of(model: SemanticModel, loaded: Place) -> dict[str, list[Place]] | None:
    """By key. None if the checkpoint goes anywhere that may read other entries."""
    found: dict[str, list[Place]] = {}
    for place in (search := model.flow.forward(loaded)):
        home = model.file_of(place.node)
        parent, method = home.tree.parent(place.node), home.tree.method_call_on(place.node)
        if place.path:
            continue
        if isinstance(parent, cst.Subscript) and isinstance(index := parent.slice[0].slice, cst.Index):
            key, read = nodes.string_value(index.value), beside(place, parent)
        elif method and method[0] in ("get", "pop") and method[1].args:
            key, read = nodes.string_value(method[1].args[0].value), beside(place, method[1])
        elif isinstance(parent, _ONLY_LOOK) or (home.flow.goes_on(place.node) and not _is_handed_out(home, place)):
            continue
        else:
            return None
        if key is None:
            return None
        found.setdefault(key, []).append(read)
    return found if search.is_complete else None


def _is_handed_out(home: SemanticModel, place: Place) -> bool:
    is_stored = any(isinstance(binding.node, cst.Attribute) for binding in home.scopes.bound_from(place.node))
    return is_stored or (isinstance(home.tree.parent(place.node), cst.Return) and place.frame is None)


def _entries(display: cst.Dict | cst.Call) -> dict[str, cst.BaseExpression]:
    if isinstance(display, cst.Call):
        arguments = display.args if nodes.dotted(display.func) == "dict" else ()
        return {argument.keyword.value: argument.value for argument in arguments if argument.keyword}
    elements = (element for element in display.elements if isinstance(element, cst.DictElement))
    return {key: element.value for element in elements if (key := nodes.string_value(element.key))}
