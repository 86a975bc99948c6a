"""Recognises a framework's *driver*: an `Accelerator` or a `Fabric`."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import frameworks
from torchlint.knowledge.frameworks import Framework
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes


def framework_of(model: SemanticModel, place: Place) -> Framework | None:
    """By the call that makes it, by the annotation of a parameter that it comes through, or by its other uses."""
    for earlier in model.flow.backward(Place(place.node, frame=place.frame), callers=True):
        home, node = model.file_of(earlier.node), earlier.node
        classes = [node.func] if isinstance(node, cst.Call) else []
        for binding in home.bindings(node):
            if isinstance(binding.node, cst.Param) and binding.node.annotation:
                classes.append(binding.node.annotation.annotation)
        for cls in () if earlier.path else classes:
            if framework := frameworks.driven_by(home.names.qualified(cls) or ""):
                return framework
    tree, spelled = model.file_of(place.node).tree, nodes.dotted(place.node)
    members = (member for name in frameworks.ONLY_ACCELERATOR_HAS for member in tree.attributes_named(name))
    return (
        frameworks.ACCELERATE if spelled and any(nodes.dotted(member.value) == spelled for member in members) else None
    )


def options_of(model: SemanticModel, driver: Place) -> set[str]:
    """The keywords that it is seen to be made with."""
    makers = (source.node for source in model.flow.sources(driver, callers=True))
    arguments = (argument for maker in makers if isinstance(maker, cst.Call) for argument in maker.args)
    return {argument.keyword.value for argument in arguments if argument.keyword}


def is_in_scope(model: SemanticModel, driver: cst.BaseExpression, place: cst.CSTNode) -> bool:
    """Whether the same words would name it at another place in this file."""
    root = nodes.root_name(driver)
    if root is None or nodes.dotted(driver) is None or not model.tree.has(driver):
        return False
    if owner := model.classes.class_of_self(root):
        method = model.classes.method_around(place)
        return method is not None and method.owner is owner and method.self_name == root.value
    return model.variables.reaching(root.value, place, exact=False).bindings == model.variables.bindings(root)
