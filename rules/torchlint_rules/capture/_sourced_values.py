"""Modules that the solver doesn't see, since it takes a search to tell what makes them.

def assemble(kind):
    return kind()    # for `assemble(Small)`, this makes a `Small`

pipe = StableDiffusionPipeline.from_pretrained(name)
pipe.unet            # a module, though `pipe` is a plain object of a library
"""

from fnmatch import fnmatchcase

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import capture
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import BOTTOM, AbstractValue, Instance
from torchlint.syntax import nodes

PRESUMED_MODEL = Instance(None, is_module=True, has_weights=True)
"""Nothing was read of how it is built. Ask for it with `is`."""
_SOME_MODEL = AbstractValue.of(PRESUMED_MODEL)
_NEED_WEIGHTS = ("load_state_dict", "parameters", "named_parameters")
_ZOO = "torchvision.models"
_BUDGET = 200


def module_made_at(model: SemanticModel, source: Place) -> AbstractValue:
    """For the end of a backward search. Empty if it is not known to be a module."""
    node = source.node
    if isinstance(node, cst.Attribute):
        return _SOME_MODEL if node.attr.value in library_holder(model, source.then(node.value, ())) else BOTTOM
    if not isinstance(node, cst.Call):
        return BOTTOM
    home = model.file_of(node)
    if not isinstance(node.func, cst.Subscript | cst.Call) and not home.bindings(node.func):
        return BOTTOM
    named = [place.node for place in model.flow.sources(Place(node.func, frame=source.frame), callers=True)]
    if all(_is_from_the_zoo(model.file_of(name), name) for name in named):
        return _SOME_MODEL
    classes = [model.file_of(name).classes.resolve(name) if nodes.dotted(name) else None for name in named]
    if not all(cls and cls.is_module for cls in classes):
        return BOTTOM
    return AbstractValue.union([Instance(cls, is_module=True, creation_elsewhere=node)] for cls in classes)


def model_shown_by_use(model: SemanticModel, source: Place) -> AbstractValue:
    """For a call of a library's builder: a module with weights, if the code loads them or asks for them."""
    if not isinstance(source.node, cst.Call):
        return BOTTOM
    for place in model.flow.forward(Place(source.node, frame=source.frame), wrappers=True, budget=_BUDGET):
        method = None if place.path else model.file_of(place.node).tree.method_call_on(place.node)
        if method and method[0] in _NEED_WEIGHTS:
            return _SOME_MODEL
    return BOTTOM


def library_holder(model: SemanticModel, place: Place) -> frozenset[str]:
    """If an expression is a library's plain object that keeps modules, the attributes that do."""
    for earlier in model.flow.backward(place, through=_before_move, callers=True):
        call = None if earlier.path else earlier.node
        maker = model.file_of(call).names.qualified(call.func) if isinstance(call, cst.Call) else None
        for pattern, attributes in capture.PLAIN_HOLDERS.items() if maker else ():
            if fnmatchcase(maker or "", pattern):
                return attributes
    return frozenset()


def _is_from_the_zoo(model: SemanticModel, builder: cst.BaseExpression) -> bool:
    """Whether it is one of torchvision's architectures, looked up by name."""
    match builder:
        case cst.Subscript(value=cst.Attribute(value=package, attr=cst.Name(value="__dict__"))):
            return model.names.refers_to(package, _ZOO)
        case cst.Call(args=[first, _]) if model.call_to(builder, "builtins.getattr"):
            return model.names.refers_to(first.value, _ZOO)
    return False


def _before_move(place: Place) -> list[cst.BaseExpression]:
    """A pipeline's `to` returns the pipeline."""
    match place.node:
        case cst.Call(func=cst.Attribute(value=receiver, attr=cst.Name(value="to"))):
            return [receiver]
    return []
