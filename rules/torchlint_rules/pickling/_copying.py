"""The places where a file is seen to pickle or copy the instances of a class."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.summaries.parts import classes_of, holds_instance
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


def copying_call(model: SemanticModel, cls: Class, kinds: Collection[Copy] = tuple(Copy)) -> cst.Call | None:
    """A call that copies, in one of these ways, an instance of `cls` or an object that holds one."""
    for call in model.tree.nodes(cst.Call):
        for kind, subject in _copied_by(model, call):
            is_reached = kind is not Copy.SHALLOW or cls in classes_of(model, subject)
            if kind in kinds and is_reached and holds_instance(model, subject, cls):
                return call
    return None


def _copied_by(model: SemanticModel, call: cst.Call) -> Iterator[tuple[Copy, cst.BaseExpression]]:
    if site := model.call_to(call, pickling.COPIERS):
        kind, keyword, position = pickling.COPIERS[site.qualified]
        if subject := site.value(keyword, position):
            yield kind, subject
    elif loader := model.call_to(call, pickling.LOADER):
        workers = loader.value("num_workers", 5)
        if workers is not None and nodes.literal(workers) != 0:
            yield from ((Copy.PICKLE, sent) for sent in _sent_between_processes(model, loader))


def _sent_between_processes(model: SemanticModel, loader: CallSite) -> Iterator[cst.BaseExpression]:
    """The dataset, which a spawned worker gets, and the samples and batches that any worker sends back."""
    dataset, collate = loader.value("dataset", 0), loader.value("collate_fn", 6)
    callee = model.calls.local_target(collate) if collate else None
    producers = [callee.function] if callee else []
    if dataset:
        yield dataset
        if collate is None:
            getters = (model.classes.find_method(cls, "__getitem__") for cls in classes_of(model, dataset))
            producers += filter(None, getters)
    yield from filter(None, (result for producer in producers for result in model.calls.returns(producer)))
