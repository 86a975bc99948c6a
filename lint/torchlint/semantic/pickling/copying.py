"""The places where a file is seen to pickle or copy the instances of a class."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.arguments import CallSite
from torchlint.semantic.classes import Class
from torchlint.semantic.values import Instance
from torchlint.syntax import shapes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_MOST_PARTS = 200


def copying_call(model: SemanticModel, cls: Class, kinds: Collection[Copy] = tuple(Copy)) -> cst.Call | None:
    """A call that copies, in one of these ways, an instance of `cls` or an object that holds one."""
    words = {name.rpartition(".")[2] for name in (*pickling.COPIERS, pickling.LOADER)}
    calls = dict.fromkeys(call for word in sorted(words) for call in model.tree.nodes_near(word, cst.Call))
    for call in calls:
        for kind, subject in _copied_by(model, call):
            classes = _classes_of(model, subject) if kind is Copy.SHALLOW else _classes_within(model, subject)
            if kind in kinds and any(found is cls or found.derives_from(cls) for found in classes):
                return call
    return None


def _copied_by(model: SemanticModel, call: cst.Call) -> Iterator[tuple[Copy, cst.BaseExpression]]:
    if site := model.call_to(call, pickling.COPIERS):
        kind, keyword, position = pickling.COPIERS[site.qualified]
        if subject := site.value(keyword, position):
            yield kind, subject
    elif loader := model.call_to(call, pickling.LOADER):
        workers = loader.value("num_workers", 5)
        if workers is not None and shapes.literal(workers) != 0:
            yield from ((Copy.PICKLE, sent) for sent in _sent_between_processes(model, loader))


def _sent_between_processes(model: SemanticModel, loader: CallSite) -> Iterator[cst.BaseExpression]:
    """The dataset, which a spawned worker gets, and the samples and batches that any worker sends back."""
    dataset, collate = loader.value("dataset", 0), loader.value("collate_fn", 6)
    callee = model.calls.target(collate) if collate else None
    producers = [callee.function] if callee else []
    if dataset:
        yield dataset
        if collate is None:
            producers += filter(
                None, (model.classes.find_method(c, "__getitem__") for c in _classes_of(model, dataset))
            )
    yield from filter(None, (result for producer in producers for result in model.calls.returns(producer)))


def _classes_of(model: SemanticModel, node: cst.BaseExpression) -> list[Class]:
    if own := model.classes.class_of_self(node):
        return [own]
    return [instance.cls for instance in model.objects.values(node).each(Instance) if instance.cls]


def _classes_within(model: SemanticModel, start: cst.BaseExpression) -> Iterator[Class]:
    """Those of an object, of its attributes, and of what its constructor was given."""
    parts = [start]
    for part in parts:
        instances = list(model.objects.values(part).flattened().each(Instance))
        classes = {*_classes_of(model, part), *(instance.cls for instance in instances if instance.cls)}
        yield from classes
        inside = [argument.value for held in instances if held.creation for argument in held.creation.args]
        for cls in classes:
            initialiser = model.classes.find_method(cls, "__init__")
            bindings = model.scopes.inside(initialiser).bindings.values() if initialiser else ()
            inside += (
                store.assigned for stores in bindings for store in stores if "." in store.name and store.assigned
            )
        if len(parts) < _MOST_PARTS:
            parts += (node for node in inside if node not in parts)
