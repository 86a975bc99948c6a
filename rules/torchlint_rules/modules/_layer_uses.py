"""Whether a layer that its own class never reads may still be used."""

from collections.abc import Iterator
from math import inf

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.layers import LOSS_LAYERS, STATELESS_LAYERS
from torchlint.semantic.dataflow.search import Place
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import Construction, is_in_a_field
from torchlint_rules.modules._containers import makes_module
from torchlint_rules.modules._lineage import Lineage
from torchlint_rules.modules._outsiders import FEW_FILES, Outsiders, foreign_attributes
from torchlint_rules.modules._usage import GETTERS, usages_in
from torchlint_rules.modules._writes import may_fill


def goes_only_to(model: SemanticModel, made: Construction, store: cst.CSTNode) -> bool:
    """Whether the constructor neither calls the layer, nor hands it on, nor keeps it under a second name."""

    def into_modules(place: Place) -> Iterator[Place]:
        taker = model.file_of(place.node).tree.call_given(place.node)
        if taker and makes_module(model, taker):
            yield place.then(taker, ())

    search = model.flow.forward(made.place, fields=False, through=into_modules, skip=is_in_a_field)
    for place in search:
        home = model.file_of(place.node)
        targets = (binding.node for binding in home.scopes.bound_from(place.node))
        if any(target is not store and home.classes.own_attribute(target) for target in targets):
            return False
        taker = home.tree.call_given(place.node)
        if home.tree.call_of(place.node) or (taker and isinstance(home.tree.parent(taker), cst.Expr)):
            return False
    return search.is_complete


def may_be_used_by_others(lineage: Lineage, outsiders: Outsiders, name: str, made: Construction) -> bool:
    """Dropout or pooling that only other files call is still missing from `forward`."""

    def uses(file: SemanticModel) -> bool:
        is_use = _uses_weights if made.has_weights else lambda file, node: file.tree.call_of(node)
        return any(is_use(file, node) for node in foreign_attributes(file, name))

    def spells(file: SemanticModel) -> bool:
        strings = (string for string in file.tree.nodes(cst.SimpleString) if name in string.raw_value.split("."))
        return any(_may_name_a_layer(file, string) for string in strings)

    if outsiders.any_subclass(lambda subclass: subclass.may_use(name)):
        return True
    if not made.has_weights and not _hands_itself_over(lineage):
        if is_a_mere_step(lineage.model, made):
            return uses(lineage.model)
        return outsiders.any_file(Mention.ATTRIBUTE, name, uses, most_strangers=FEW_FILES)
    is_read = outsiders.any_file(Mention.ATTRIBUTE, name, uses, most_strangers=inf)
    return is_read or outsiders.any_file(Mention.STRING, name, spells)


def is_a_mere_step(model: SemanticModel, made: Construction) -> bool:
    """One of torch's layers without weights, or a class that wraps one. A loss is there for the trainer to call."""
    cls = model.classes.named(made.name or None)
    sources = model.class_sources(cls) if cls else ()
    built = {file.names.qualified(call.func) for file, node in sources for call in file.tree.nodes(cst.Call, node)}
    return not (STATELESS_LAYERS - LOSS_LAYERS).isdisjoint({made.name, *built}) and LOSS_LAYERS.isdisjoint(built)


def _hands_itself_over(lineage: Lineage) -> bool:
    """As to a processor, which then runs its layers."""
    tree = lineage.model.tree
    usages = usages_in(tree)
    methods = (method for method in usages.methods(lineage.node) if method.name.value != "__init__")
    return any(tree.call_given(name) for method in methods for name in usages.selves(method))


def _may_name_a_layer(file: SemanticModel, string: cst.SimpleString) -> bool:
    """In a table, or in a function that looks up this name or a computed one."""
    if isinstance(file.tree.parent(string), cst.Index | cst.Comparison):
        return False  # A key of some dict.
    function = file.scopes.function_around(string)
    getters = (call for getter in GETTERS for call in file.tree.calls_named(getter, function))
    keys = (argument.value for call in getters for argument in call.args[isinstance(call.func, cst.Name) :][:1])
    return function is None or any(key is string or nodes.string_value(key) is None for key in keys)


def _uses_weights(file: SemanticModel, node: cst.Attribute) -> bool:
    """Testing, filling or replacing them is no use."""
    user = file.tree.parent(node)
    is_filled = isinstance(user, cst.Attribute) and may_fill(file, node)
    return not (is_filled or isinstance(user, cst.Comparison) or usages_in(file.tree).is_store(node))
