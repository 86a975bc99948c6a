"""Signs that an unused layer was skipped by mistake. Without one it is a leftover, which checkpoints still hold."""

from string import digits

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import Construction, constructions_within
from torchlint_rules.modules._lineage import Lineage


def takes_sole_option(model: SemanticModel, layer: cst.CSTNode, init: cst.FunctionDef) -> bool:
    """Whether building it is all that the constructor does with one of its arguments."""
    options = (model.scopes.binding_at(param) for param in nodes.parameters(init)[1:])
    uses = (model.variables.uses(option) for option in options if option)
    return any(reads and all(model.tree.is_inside(read, layer) for read in reads) for reads in uses)


def has_own_rate(model: SemanticModel, dropout: Construction, init: cst.FunctionDef) -> bool:
    """Whether its rate is an option that no other call gets: in the class, or in the file for `config.rate`."""
    rate = CallSite(dropout.call).value("p", 0)
    if not model.tree.has(dropout.call):
        return takes_sole_option(model, dropout.site, init)
    if isinstance(rate, cst.Attribute):
        within = model.tree.enclosing(init, cst.ClassDef) if model.classes.own_attribute(rate) else None
        mentions: list[cst.BaseExpression] = [*model.tree.attributes_named(rate.attr.value, within)]
    elif isinstance(rate, cst.Name):
        mentions = [read for binding in model.bindings(rate) for read in model.variables.uses(binding)]
    else:
        return rate is not None and nodes.literal(rate) is ...
    return not any(model.tree.call_given(mention) for mention in mentions if mention is not rate)


def is_asked_for(model: SemanticModel, store: Binding) -> bool:
    """Whether it is built only if an option says so, and no other layer with weights is built in its place."""
    if isinstance(choice := store.assigned, cst.IfExp):
        ways: list[cst.BaseExpression | None] = [choice.body, choice.orelse]
    elif any(model.guards.around(store.node, early_exits=False)):
        stores = store.scope.bindings[store.name]
        ways = [other.assigned for other in stores] if len(stores) > 1 else [None]
    else:
        return False
    return not all(way and any(made.has_weights for made in constructions_within(model, Place(way))) for way in ways)


def has_twin_used_twice(lineage: Lineage, name: str) -> bool:
    """Whether a method reads a like-named attribute twice, which the class calls, as it does a layer."""
    tree = lineage.model.tree
    methods = (usage.reads for usage in lineage.own_usages if usage.method != "__init__")
    twins = {read for reads in methods for read in reads if reads.count(read) > 1 and _stems(name) & _stems(read)}
    return any(tree.calls_named(twin, lineage.node) for twin in twins)


def has_successor_in_use(lineage: Lineage, name: str) -> bool:
    """Whether a method uses the layer with the next number."""
    stem = name.rstrip(digits)
    following = f"{stem}{int(name[len(stem) :]) + 1}" if stem != name else None
    return any(following in usage.reads for usage in lineage.own_usages if usage.method != "__init__")


def _stems(name: str) -> set[str]:
    """A name without its number, and without its last word."""
    return {name.rstrip(digits), name.rpartition("_")[0] or name}
