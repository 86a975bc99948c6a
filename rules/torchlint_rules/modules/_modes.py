"""What depends on whether a module is in training or in evaluation mode."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes

_MOST_BINDINGS = 40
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
        method = self._model.classes.method_around(node)
        if method and self._serves_only_training(method.node, set()):
            return True
        return self._model.calls.is_always_guarded(node, self._selects_mode)

    def is_fixed_rate(self, rate: cst.BaseExpression) -> bool:
        """Whether a dropout rate is settled once `__init__` has run, and is not that of a layer which never drops."""
        origins = self._model.origins(rate, through_attributes=False)
        return all(map(self._is_fixed, origins)) and not all(map(self._is_idle_layer_rate, origins))

    def is_documented_as_always_on(self, node: cst.CSTNode) -> bool:
        """Whether the docstring of the method or class around `node` says that its dropout is for evaluation too."""
        owners = (each for each in self._tree.ancestors(node) if isinstance(each, cst.FunctionDef | cst.ClassDef))
        firsts = (owner.body.body[0] for owner in owners)
        lines = (first.body[0] for first in firsts if isinstance(first, cst.SimpleStatementLine))
        return any(_SAYS_IT_STAYS_ON.search(self._tree.text(each)) for each in lines if nodes.is_docstring(each))

    def is_off_in_eval(self, rate: cst.BaseExpression) -> bool:
        """Whether a dropout rate is always zero, or may be made so by the mode."""
        return all(nodes.number_value(each) == 0 for each in self._model.origins(rate)) or self.depends_on_mode(rate)

    def depends_on_mode(self, node: cst.BaseExpression) -> bool:
        """Whether the value of an expression may change with `train()` and `eval()`."""
        seen: set[Binding] = set()
        pending = [node]
        while pending and len(seen) < _MOST_BINDINGS:
            for part in self._tree.walk(pending.pop(), cst.BaseExpression):  # type: ignore[type-abstract]
                if _reads_mode(part):
                    return True
                for binding in self._bindings(part):
                    if binding not in seen:
                        seen.add(binding)
                        if self._is_set_by_switch(binding):
                            return True
                        pending += self._sources(binding)
        return False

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
        if nodes.number_value(rate) is not None:
            return True
        classes = self._model.classes
        if not isinstance(rate, cst.Attribute) or not nodes.dotted(rate):
            return False
        own = next(filter(None, map(classes.own_attribute, self._tree.walk(rate, cst.Attribute))), None)
        if own is None or (own[0].defines(own[1]) and not self._is_class_constant(rate)):
            return False
        key = (own[0], rate.attr.value)
        if key not in self._is_changed:
            targets = filter(self._model.scopes.binding_at, self._tree.attributes_named(rate.attr.value))
            foreign = [each for each in targets if not classes.own_attribute(each)]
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
        made = [self._model.call_to(each, layers.DROPOUT_LAYERS) for each in self._model.origins(rate.value)]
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

    def _serves_only_training(self, function: cst.FunctionDef, seen: set[int]) -> bool:
        if function.name.value in _TRAINING_HOOKS or id(function) in seen:
            return True
        seen.add(id(function))
        if self._model.calls.is_entry(function):
            return False
        users = [self._model.classes.method_around(each) for each in self._model.calls.references(function)]
        return bool(users) and all(user and self._serves_only_training(user.node, seen) for user in users)

    def _bindings(self, node: cst.BaseExpression) -> list[Binding]:
        """Those of a variable whose own value is read. The owner of an attribute is not, nor is a tensor."""
        if not isinstance(node, cst.Name | cst.Attribute) or not self._model.scopes.is_read(node):
            return []
        if isinstance(self._tree.parent(node), cst.Attribute) or self._model.values.of(node).is_tensor():
            return []
        return self._model.bindings(node)

    def _is_set_by_switch(self, binding: Binding) -> bool:
        function = binding.scope.node
        return "." in binding.name and isinstance(function, cst.FunctionDef) and function.name.value in _SWITCHES

    def _sources(self, binding: Binding) -> list[cst.BaseExpression]:
        """The expressions that decide its value: what is assigned, passed or returned, and the tests around that."""
        node, function = binding.node, binding.scope.node
        if isinstance(node, cst.Param) and isinstance(function, cst.FunctionDef | cst.Lambda):
            passed = (callee.argument_for(node, call) for call, callee in self._model.calls.callers(function))
            return list(filter(None, passed))
        if isinstance(node, cst.FunctionDef):
            results = list(filter(None, self._model.calls.returns(node)))
        else:
            # Every module is in training mode while it is built, so what `__init__` reads is fixed.
            is_fixed = "." in binding.name and isinstance(function, cst.FunctionDef)
            is_fixed = is_fixed and nodes.last_name(getattr(function, "name", None)) == "__init__"
            results = [binding.value] if binding.value and not is_fixed else []
        tests = (condition.test for each in results for condition in self._model.guards.around(each, early_exits=False))
        return [*results, *tests]


def _reads_mode(node: cst.BaseExpression) -> bool:
    if isinstance(node, cst.Attribute):
        return node.attr.value == "training"
    return isinstance(node, cst.SimpleString) and nodes.string_value(node) in _MODE_STRINGS
