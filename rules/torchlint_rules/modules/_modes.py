"""What depends on whether a module is in training or in evaluation mode.

    rate = self.rate if self.training else 0.0    # depends on the mode, and so does all that is computed from it

Where in doubt the answer is that the mode has been thought of, which keeps the rules quiet.
"""

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes

_BUDGET = 400
_TRAINING_HOOKS = ("training_step", "train_step")
_SWITCHES = ("train", "eval")
_SAYS_IT_STAYS_ON = re.compile(
    r"(?:monte[ -]carlo|\bmc)[ -]dropout|dropout\b[^.]{0,60}\beven\s+(?:in|at|during)\s+(?:eval|inference|test)",
    re.IGNORECASE,
)
_MODE_STRINGS = ("train", "training", "eval", "test", "inference")


class Modes:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._is_changed: dict[tuple[Class, str], bool] = {}

    def is_chosen_by_mode(self, node: cst.CSTNode) -> bool:
        """Whether the author has decided in which mode `node` runs: by a test, or by who calls it."""
        return self._model.calls.is_only_reached_by(node, self._runs_in_one_mode)

    def is_fixed_rate(self, rate: cst.BaseExpression) -> bool:
        """Whether a dropout rate is settled once `__init__` has run, and is not that of a layer which never drops."""
        origins = self._model.origins(rate, through_attributes=False)
        return all(map(self._is_fixed, origins)) and not all(map(self._is_idle_layer_rate, origins))

    def is_documented_as_always_on(self, node: cst.CSTNode) -> bool:
        """Whether the docstring of the method or class around `node` says that its dropout is for evaluation too."""
        owners = (outer for outer in self._tree.ancestors(node) if isinstance(outer, cst.FunctionDef | cst.ClassDef))
        firsts = (nodes.statements(owner.body)[0] for owner in owners)
        docstrings = (nodes.string_value(first.value) for first in firsts if isinstance(first, cst.Expr))
        return any(_SAYS_IT_STAYS_ON.search(docstring) for docstring in docstrings if docstring)

    def is_off_in_eval(self, rate: cst.BaseExpression, frame: Frame | None = None) -> bool:
        """Whether a dropout rate is always zero, or may be made so by the mode."""
        sources = self._model.flow.sources(Place(rate, frame=frame))
        return all(nodes.number_value(source.node) == 0 for source in sources) or self.depends_on_mode(rate, frame)

    def depends_on_mode(self, node: cst.BaseExpression, frame: Frame | None = None) -> bool:
        """Whether the value of an expression may change with `train()` and `eval()`, by its data or by a test."""
        start = Place(node, frame=frame)
        search = self._model.flow.backward(start, callers=True, into_containers=True, skip=_is_set_once, budget=_BUDGET)
        for place in search:
            home = self._model.file_of(place.node)
            if _reads_mode(place.node) or _method_that_set(place) in _SWITCHES:
                return True
            if place is not start and (
                home.classes.class_of_self(place.node) or home.values.of(place.node).is_tensor()
            ):
                search.prune()
                continue
            for decider in _deciders(home, place):
                search.add(Place(decider, frame=place.frame))
        return not search.is_complete

    def _runs_in_one_mode(self, node: cst.CSTNode) -> bool:
        method = self._model.classes.method_around(node)
        is_hook = method is not None and method.name in _TRAINING_HOOKS
        return is_hook or any(map(self._selects_mode, self._model.guards.around(node)))

    def _selects_mode(self, condition: Condition) -> bool:
        test, holds = condition
        if isinstance(test, cst.BooleanOperation):
            # `training or sampling` chooses the mode. Getting past `if training and skip: return` does not.
            sides = (part for side in (test.left, test.right) for part in Condition(side, holds).parts())
            return any(self._selects_mode(side) for side in sides if side.holds or not nodes.dotted(side.test))
        if isinstance(test, cst.Name) and any(map(self._is_switch_argument, self._model.variables.bindings(test))):
            return True
        if self._is_toggled(test):
            return True
        is_flag = nodes.dotted(test) or isinstance(test, cst.Comparison | cst.Call)
        return bool(is_flag) and self.depends_on_mode(test)

    def _is_fixed(self, rate: cst.BaseExpression) -> bool:
        """A number, or a chain from `self` that nothing changes after `__init__`."""
        if nodes.number_value(rate) is not None or self._model.imported_constant(rate):
            return self._model.values.of(rate).is_just(Primitive.NUMBER)
        classes = self._model.classes
        if not isinstance(rate, cst.Attribute) or not nodes.dotted(rate):
            return False
        own = next(filter(None, map(classes.own_attribute, self._tree.walk(rate, cst.Attribute))), None)
        if own is None or (own[0].defines(own[1]) and not self._is_class_constant(rate)):
            return False
        key = (own[0], rate.attr.value)
        if key not in self._is_changed:
            targets = filter(self._model.scopes.binding_at, self._tree.attributes_named(rate.attr.value))
            foreign = [target for target in targets if not classes.own_attribute(target)]
            methods = map(classes.method_around, (*foreign, *(store.node for store in classes.stores(*key))))
            self._is_changed[key] = any(method is None or method.name != "__init__" for method in methods)
        return not self._is_changed[key]

    def _is_class_constant(self, rate: cst.Attribute) -> bool:
        bindings = self._model.bindings(rate)
        return bool(bindings) and all(binding.assigned for binding in bindings)

    def _is_idle_layer_rate(self, rate: cst.BaseExpression) -> bool:
        """`self.drop.p`, where that layer is always built with a rate of zero."""
        if not isinstance(rate, cst.Attribute) or rate.attr.value != "p":
            return False
        made = [self._model.call_to(origin, layers.DROPOUT_LAYERS) for origin in self._model.origins(rate.value)]
        return all(site and (given := site.value("p", 0)) and self.is_off_in_eval(given) for site in made)

    def _is_switch_argument(self, binding: Binding) -> bool:
        """An argument that is only ever tested leaves the choice to the caller, as in `forward(x, train)`."""
        source = self._model.variables.only_binding(binding.value) if binding.path and binding.value else binding
        if source is None or not isinstance(source.node, cst.Param):
            return False
        is_only_tested = all(map(self._is_tested, self._model.variables.uses(binding)))
        return is_only_tested or isinstance(nodes.literal(source.node.default), bool)

    def _is_toggled(self, test: cst.BaseExpression) -> bool:
        """Whether it tests a flag of the module's that is set again after `__init__`: a mode of the author's own."""
        if isinstance(test, cst.Comparison) and isinstance(nodes.literal(test.comparisons[0].comparator), bool):
            test = test.left
        own = self._model.classes.own_attribute(test)
        return own is not None and any(
            nodes.last_name(getattr(store.scope.node, "name", None)) != "__init__"
            for model, node in self._model.class_sources(own[0])
            for store in model.classes.stores(model.classes.of(node), own[1])
        )

    def _is_tested(self, node: cst.CSTNode) -> bool:
        user = self._tree.parent(node)
        if isinstance(user, cst.BooleanOperation):
            return self._is_tested(user)
        return isinstance(user, cst.If | cst.IfExp | cst.UnaryOperation)


def _deciders(model: SemanticModel, place: Place) -> Iterator[cst.BaseExpression]:
    """The operands of an expression, and the tests under which it is assigned or returned."""
    node, tree = place.node, model.tree
    if place.binding or isinstance(tree.parent(node), cst.Return):
        is_passed = isinstance(tree.parent(node), cst.Arg | cst.Param)
        yield from () if is_passed else (condition.test for condition in model.guards.around(node, early_exits=False))
    if place.path or nodes.dotted(node):
        return
    for part in tree.walk(node, cst.BaseExpression):  # type: ignore[type-abstract]
        is_owner = isinstance(tree.parent(part), cst.Attribute) or tree.call_of(part)
        is_variable = isinstance(part, cst.Name | cst.Attribute) and model.scopes.is_read(part)
        if _reads_mode(part) or (not is_owner and (is_variable or isinstance(part, cst.Call))):
            yield part


def _method_that_set(place: Place) -> str | None:
    """The name of the method that assigned this expression to an attribute."""
    function = place.binding.scope.node if place.binding and "." in place.binding.name else None
    return function.name.value if isinstance(function, cst.FunctionDef) else None


def _is_set_once(place: Place) -> bool:
    """Every module is in training mode while it is built, so what its `__init__` reads is fixed."""
    return place.frame is None and _method_that_set(place) == "__init__"


def _reads_mode(node: cst.BaseExpression) -> bool:
    if isinstance(node, cst.Attribute):
        return node.attr.value == "training"
    return isinstance(node, cst.SimpleString) and nodes.string_value(node) in _MODE_STRINGS
