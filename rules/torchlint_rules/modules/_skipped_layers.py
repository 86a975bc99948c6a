"""Signs that an unused layer was skipped by mistake. Without one it is a leftover, which checkpoints still hold."""

from string import digits

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import Construction
from torchlint_rules.modules._demand import is_shared, is_wanted
from torchlint_rules.modules._lineage import Lineage


def sole_options(model: SemanticModel, init: cst.FunctionDef, *places: cst.CSTNode) -> list[cst.Param]:
    """The arguments that the constructor reads in these places, and nowhere else."""

    def is_sole(param: cst.Param) -> bool:
        option = model.scopes.binding_at(param)
        reads = model.variables.uses(option) if option else ()
        return bool(reads) and all(any(model.tree.is_inside(read, place) for place in places) for read in reads)

    return list(filter(is_sole, nodes.parameters(init)[1:]))


def has_own_rate(lineage: Lineage, store: Binding, dropout: Construction, init: cst.FunctionDef) -> bool:
    """Whether its rate may be above 0, and nothing else applies it: in the class, its builders, or a part's config."""
    model, rate = lineage.model, CallSite(dropout.call).value("p", 0)
    if not model.tree.has(dropout.call):
        return bool(sole_options(model, init, dropout.site))
    if isinstance(rate, cst.Attribute) and isinstance(rate.value, cst.Name):
        within = lineage.node if model.classes.own_attribute(rate) else None
        mentions: list[cst.BaseExpression] = [*model.tree.attributes_named(rate.attr.value, within)]
        configs = () if within else model.tree.named(rate.value.value, init)
        if any(_is_given_to_a_part(model, config) for config in configs):
            return False
    elif isinstance(rate, cst.Name):
        mentions = [read for binding in model.bindings(rate) for read in model.variables.uses(binding)]
    else:
        return False
    copies = (
        model.classes.own_attribute(copy.node) for mention in mentions for copy in model.scopes.bound_from(mention)
    )
    mentions += [read for copy in copies if copy for read in model.classes.reads(*copy)]
    if any(model.tree.enclosing(mention, cst.Arg) for mention in mentions if mention is not rate):
        return False
    # Under a test of something else it is a part of a feature, and was left over with it.
    tests = (condition.test for condition in model.guards.around(store.node, early_exits=False))
    if not all(model.tree.named(nodes.last_name(rate) or "", test) for test in tests):
        return False
    bindings = model.bindings(rate)
    for option in (param for param in nodes.parameters(init) if model.scopes.binding_at(param) in bindings):
        is_off = nodes.literal(option.default) == 0 and not is_wanted(model, lineage.node, init, option)
        if is_off or is_shared(model, lineage.node, init, option):
            return False
    return True


def _is_given_to_a_part(model: SemanticModel, config: cst.Name) -> bool:
    call = model.tree.call_given(config)
    return call is not None and any(model.classes.own_attribute(kept.node) for kept in model.scopes.bound_from(call))


def is_asked_for(model: SemanticModel, store: Binding, init: cst.FunctionDef) -> bool:
    """Whether it is built only if an option says so, and that option does nothing else."""
    assert store.assigned
    choice = store.assigned
    if isinstance(choice, cst.IfExp):
        tests, ways = [choice.test], [choice.body, choice.orelse]
    else:
        branch = model.tree.enclosing(store.node, cst.If)
        tests = [branch.test] if branch and len(nodes.statements(branch.body)) == 1 else []
        ways = [other.assigned for other in store.scope.bindings[store.name] if other.assigned]
    if sum(not _is_nothing(way) for way in ways) > 1:
        return False
    options = sole_options(model, init, *tests, choice)
    return any(model.tree.named(option.name.value, test) for option in options for test in tests)


def _is_nothing(value: cst.BaseExpression) -> bool:
    return nodes.is_none(value) or (isinstance(value, cst.Call) and nodes.last_name(value.func) == "Identity")


def has_twin_in_its_place(lineage: Lineage, name: str, unused: int) -> bool:
    """Whether a method calls a like-named or like-built layer twice, or once more for each unused layer."""
    model = lineage.model
    methods = (usage.reads for usage in lineage.own_usages if usage.method != "__init__")
    repeated = {read for reads in methods for read in reads if reads.count(read) > 1}
    for twin in (other for other in repeated if _stems(name) & _stems(other) or _are_built_alike(lineage, name, other)):
        calls = model.tree.calls_named(twin, lineage.node)
        for first in calls:
            others = model.tree.calls_named(twin, model.scopes.function_around(first))
            if 1 < sum(_run_together(model, first, other) for other in others) <= unused + 1:
                return True
    return False


def _are_built_alike(lineage: Lineage, first: str, second: str) -> bool:
    """Whether the same code makes both, so that one fits where the other stands."""
    model = lineage.model

    def spellings(name: str) -> set[str]:
        values = (store.assigned for store in model.classes.stores(lineage.cls, name))
        return {"".join(model.tree.text(value).split()) for value in values if value and not _is_nothing(value)}

    return not spellings(first).isdisjoint(spellings(second))


def _run_together(model: SemanticModel, first: cst.Call, second: cst.Call) -> bool:
    if model.tree.statement_of(first) is model.tree.statement_of(second):
        return not model.guards.exclude_each_other(first, second)
    return model.loops.follows(first, second) or model.loops.follows(second, first)


def is_a_gap_in_a_row(lineage: Lineage, name: str) -> bool:
    """Whether a method uses the layers with the numbers before and after its own."""
    stem = name.rstrip(digits)
    neighbours = {f"{stem}{int(name[len(stem) :]) + step}" for step in (-1, 1)} if stem != name else {name}
    return any(neighbours.issubset(usage.reads) for usage in lineage.own_usages if usage.method != "__init__")


def _stems(name: str) -> set[str]:
    """A name without its number, and without its last word."""
    return {name.rstrip(digits), name.rpartition("_")[0] or name}
