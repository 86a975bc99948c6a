"""Recognises what a loader sends to its workers: datasets, and the transforms that they hold."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.pickling._instances import is_within

_NOT_SENT = ("Loader", "Sampler")
_OWN_KINDS = {"Dataset": ("__getitem__",), "Transform": ("__call__",)}


def is_sent_to_workers(cls: Class) -> bool:
    """Whether it is a dataset or a transform. One that no library's class underlies shows in what it is called."""
    for ending, methods in _OWN_KINDS.items():
        if cls.defines(*methods) and any(ancestor.short_name.endswith(ending) for ancestor in cls.mro):
            return True
    return any(map(_is_pipeline_class, cls.outside_bases))


def builds_data_pipeline(model: SemanticModel, call: cst.Call) -> bool:
    """Whether it makes a library's dataset or transform, which keeps its arguments."""
    # All of webdataset's functions and chained methods make stages.
    root = nodes.root_name(call)
    package = model.names.qualified(root) if root else None
    if package and is_within(package, {"webdataset"}):
        return model.call_to(call, pickling.LOADERS) is None
    return _is_pipeline_class(model.names.qualified(call.func) or "")


def _is_pipeline_class(qualified: str) -> bool:
    name = qualified.rpartition(".")[2]
    return name[:1].isupper() and not name.endswith(_NOT_SENT) and is_within(qualified, pickling.DATA_PACKAGES)
