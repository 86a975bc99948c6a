"""Whether anyone sets an option of a class. If nobody does, ignoring it hurts nobody."""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_a_draft, is_exported
from torchlint_rules.modules._outsiders import MOST_FILES, Outsiders

_BUDGET = 200
_PUNCTUATION = str.maketrans(dict.fromkeys(":(),.`*'\"", " "))


def is_wanted(model: SemanticModel, owner: cst.ClassDef, init: cst.FunctionDef, option: cst.Param) -> bool:
    """Whether a call gives it another value than its default. With no such call in sight, whether users are offered it.

    What another file hands down from its own settings is seldom anything but the default.
    """
    if option.default is None:
        return True
    name, position = option.name.value, _position(init, option)
    default, is_built, is_handed_down = model.tree.text(option.default), False, False
    for file, call in _constructions(model, owner):
        site, is_built = CallSite(call), True
        if site.omits(name, position):
            continue
        given = site.value(name, position)
        if given is None or not _is_default(file, given, option.default, default):
            if file is model or (given and file.flow.literal(given) is not ...):
                return True
            is_handed_down = True
    if is_built and not is_handed_down and not Outsiders(model, owner).any_subclass(bool):
        return False
    if _is_documented(model, name, owner, init) or (not is_handed_down and _is_the_main_class(model, owner)):
        return True
    return bool(owner.decorators) or is_exported(model, owner) or is_a_draft(model, owner)


def is_shared(model: SemanticModel, owner: cst.ClassDef, init: cst.FunctionDef, option: cst.Param) -> bool:
    """Whether calls set it, but each to a value that the same function gives to some other call too."""
    name, position = option.name.value, _position(init, option)
    sites = ((file, CallSite(call)) for file, call in _constructions(model, owner))
    given = [(file, site.value(name, position)) for file, site in sites if not site.omits(name, position)]
    return bool(given) and all(value and _goes_to_another_call(file, value) for file, value in given)


def _goes_to_another_call(file: SemanticModel, value: cst.BaseExpression) -> bool:
    tree, spelling = file.tree, nodes.dotted(value)
    callee = nodes.last_name(getattr(tree.call_given(value), "func", None))
    arguments = tree.nodes(cst.Arg, file.scopes.function_around(value)) if spelling else ()
    takers = (tree.call_given(argument.value) for argument in arguments if nodes.dotted(argument.value) == spelling)
    return any(taker and nodes.last_name(taker.func) != callee for taker in takers)


def _position(init: cst.FunctionDef, option: cst.Param) -> int | None:
    positional = nodes.positional_parameters(init)[1:]
    return positional.index(option) if option in positional else None


def _is_documented(model: SemanticModel, name: str, *definitions: cst.ClassDef | cst.FunctionDef) -> bool:
    docstrings = filter(nodes.is_docstring, (nodes.statements(definition.body)[0] for definition in definitions))
    return any(name in model.tree.text(docstring).translate(_PUNCTUATION).split() for docstring in docstrings)


def _is_the_main_class(model: SemanticModel, owner: cst.ClassDef) -> bool:
    """Whether the file uses all its other classes itself, and so exists for this one."""
    tree = model.tree
    others = (node for node in tree.nodes(cst.ClassDef) if node is not owner)
    return all(any(not tree.is_inside(word, node) for word in tree.named(node.name.value)) for node in others)


def _is_default(file: SemanticModel, given: cst.BaseExpression, default: cst.BaseExpression, spelling: str) -> bool:
    literal = nodes.literal(default)
    return file.tree.text(given) == spelling if literal is ... else file.flow.literal(given) == literal


def _constructions(model: SemanticModel, owner: cst.ClassDef) -> Iterator[tuple[SemanticModel, cst.Call]]:
    """Those outside tests. In its own file a class is followed through variables and arguments too."""
    definition, cls = model.scopes.binding_at(owner), model.classes.of(owner)
    for place in model.flow.forward(definition, budget=_BUDGET) if definition else ():
        file = model.file_of(place.node)
        if not place.path and (call := file.tree.call_of(place.node)) and not _is_a_demo(file, call):
            yield file, call
    paths = model.project.search(model.path, Mention.CALLED, cls.short_name) or []
    for other in filter(None, (model.of_file(path) for path in paths[:MOST_FILES] if path.endswith(".py"))):
        for call in () if other.is_a_test else other.tree.calls_named(cls.short_name):
            if (made := other.classes.resolve(call.func)) and made.name == cls.name:
                yield other, call


def _is_a_demo(file: SemanticModel, call: cst.Call) -> bool:
    """A call under `if __name__ == "__main__"` tries the class out, and says nothing of its users."""
    return any(file.tree.named("__name__", condition.test) for condition in file.guards.around(call, early_exits=False))
