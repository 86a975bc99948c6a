"""Where a loss is applied, and whether what it is given has been through a softmax or a sigmoid.

    criterion = nn.CrossEntropyLoss()
    criterion(scores.softmax(1).view(-1, 3), labels)    # an *application*, whose input is *probabilities*

`probabilities` is a must analysis: every source of the input has to be the same activation, and nothing may change its
result in place. The exception is a branch of the loss's own function, which always goes on to that loss.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import training
from torchlint.knowledge.training import Activation
from torchlint.semantic.dataflow.search import Place, Search
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.functions import call_method
from torchlint.syntax import nodes
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._objects import Objects, beside, call_path, module_called


@dataclass(frozen=True)
class Application:
    place: Place
    """The call that computes the loss, in any file."""
    loss: CallSite
    """That call, under the qualified name of the loss."""


@dataclass(frozen=True)
class Probabilities:
    activation: Activation
    call: cst.Call
    """The activation, or the outermost call of the helper or model that applies it."""
    logits: cst.BaseExpression | None
    """What the activation is given. None if that is out of sight."""
    variables: tuple[tuple[cst.BaseExpression, Binding], ...]
    """The reads on the way, with their bindings, from the loss backwards."""
    is_on_every_path: bool
    is_plain: bool
    """Whether it comes by those variables alone, so that a fix can tell who else reads it."""


class Losses:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._objects = model.analysis(Objects)
        self._autograd = model.analysis(Autograd)

    def applications(self, loss: CallSite) -> Iterator[Application]:
        """A call of a loss function is its own application. Those of a criterion are the calls of that object."""
        if loss.qualified in training.LOSS_FUNCTIONS:
            yield from filter(None, [self._application(Place(loss.node))])
            return
        for place in self._model.flow.forward(loss.node, wrappers=True):
            call = None if place.path else self._call_of(place)
            if call and self._model.tree.has(call.node):
                yield from filter(None, [self._application(Place(call.node))])
            elif call and call.frame and self._always_runs(call):
                yield from filter(None, [self._application(call)])

    def applications_given(self, activation: cst.Call) -> Iterator[Application]:
        """Those that an activation's result may be the input of, here or in a helper that always applies its loss."""
        for place in self._onward(Place(activation)):
            call = None if place.path else self._model.file_of(place.node).tree.call_given(place.node)
            # A loss takes a target too, which tells it from the dropout that follows most softmaxes.
            if call and len(call.args) > 1 and CallSite(call).value("input", 0) is place.node:
                application = self._application(beside(place, call))
                if application and self._always_runs(place) and self._activation(Place(activation)):
                    yield application

    def probabilities(self, start: Place) -> Probabilities | None:
        """The activation whose result it always is, rearranged at most."""
        found: list[tuple[Place, Activation, cst.BaseExpression | None]] = []
        may_branch = self._has_activation_beside(start)
        for place in (search := self._model.flow.backward(start, fields=False)):
            if place.path:
                continue
            if activation := self._activation(place):
                found.append((place, *activation))
                search.prune()
            elif earlier := self._rearranged(place) or self._results_of_module(place):
                search.prune()
                for other in earlier:
                    search.add(other)
            if not may_branch and not all(nodes.is_none(source.place.node) for source in search.sources):
                return None
        has_others = not search.is_complete or not all(nodes.is_none(source.place.node) for source in search.sources)
        if len({activation for _, activation, _ in found}) != 1:
            return None
        if has_others and not all(self._is_branch_before(place, start) for place, _, _ in found):
            return None
        if any(self._is_changed(later) for place, _, _ in found for later in self._onward(beside(place, place.node))):
            return None
        place, kind, logits = found[0]
        call = call_path(place)[0]
        if not isinstance(call, cst.Call) or not self._model.tree.has(call):
            return None
        variables = self._variables_between(place) if len(found) == 1 else None
        logits = None if place.frame else logits
        return Probabilities(kind, call, logits, variables or (), not has_others, variables is not None)

    def is_wrong_for_any_caller(self, application: Application) -> bool:
        """Whether this file alone shows both the loss and the probabilities."""
        prediction = application.loss.value("input", 0)
        is_known = self._application(Place(application.loss.node)) is not None
        return is_known and prediction is not None and self.probabilities(Place(prediction)) is not None

    def _has_activation_beside(self, prediction: Place) -> bool:
        home = self._model.file_of(prediction.node)
        function = home.scopes.function_around(prediction.node)
        return any(home.tree.calls_named(name, function) for name in training.ACTIVATION_METHODS)

    def _is_branch_before(self, activation: Place, prediction: Place) -> bool:
        """Whether the loss is applied whenever the activation is. A branch for evaluation may never meet a label."""
        home, tree = self._model.file_of(prediction.node), self._model.file_of(prediction.node).tree
        if activation.frame is not prediction.frame or not tree.has(activation.node):
            return False
        ours, theirs = (home.guards.around(place.node) for place in (activation, prediction))
        tests = [condition.test for condition in ours if condition not in theirs]
        is_by_mode = any(tree.named("training", test) for test in tests)
        loss = tree.call_given(prediction.node)
        labels = {nodes.dotted(argument.value) for argument in loss.args[1:]} if loss else set()
        is_by_label = any(name.value in labels for test in tests for name in tree.nodes(cst.Name, test))
        return bool(tests) and set(theirs) <= set(ours) and not is_by_mode and not is_by_label

    def _application(self, place: Place) -> Application | None:
        call = cst.ensure_type(place.node, cst.Call)
        name = self._model.file_of(call).names.qualified(call.func)
        makers: list[cst.Call | None] = [call]
        if name not in training.LOSS_FUNCTIONS:
            callee = module_called(call)
            criteria = self._objects.instances(beside(place, callee))
            classes = {criterion.name for criterion in criteria}
            name, makers = classes.pop() if len(classes) == 1 else None, [criterion.site for criterion in criteria]
        if name is None or name not in training.CRITERIA:
            return None
        return (
            None
            if "nll" in name.lower() and any(map(self._is_unreduced, makers))
            else Application(place, CallSite(call, name))
        )

    def _is_unreduced(self, maker: cst.Call | None) -> bool:
        """An unreduced `nll_loss` is a way to pick each label's probability."""
        reduction = CallSite(maker).value("reduction") if maker else None
        return reduction is not None and self._model.value_at(Place(reduction)).literal == "none"

    def _call_of(self, criterion: Place) -> Place | None:
        tree = self._model.file_of(criterion.node).tree
        method = tree.method_call_on(criterion.node)
        call = method[1] if method and method[0] == "forward" else tree.call_of(criterion.node)
        return beside(criterion, call) if call else None

    def _always_runs(self, place: Place) -> bool:
        """Whether no condition in a helper may choose another loss for what this caller passes."""
        return all(
            not (home := self._model.file_of(node)).guards.around(node, early_exits=False)
            and home.cfg.always_runs(node)
            for node in call_path(place)[1:]
        )

    def _onward(self, start: Place) -> Search:
        def rearrangements(place: Place) -> Iterator[Place]:
            result = None if place.path else self._autograd.consumer(place)
            if result and any(operand.node is place.node for operand in self._rearranged(result)):
                yield result

        return self._model.flow.forward(start, through=rearrangements, callers=False, fields=False)

    def _variables_between(self, activation: Place) -> tuple[tuple[cst.BaseExpression, Binding], ...] | None:
        trail, found = list(activation.trail()), []
        if any(place.path or place.frame or not self._model.tree.has(place.node) for place in trail):
            return None
        for place in trail:
            if (later := place.previous) is None:
                break
            if binding := self._model.variables.only_binding(later.node):
                if binding.assigned is not place.node:
                    return None
                found.append((later.node, binding))
            elif [operand.node for operand in self._rearranged(later)] != [place.node]:
                return None
        return tuple(reversed(found))

    def _is_changed(self, place: Place) -> bool:
        tree = self._model.file_of(place.node).tree
        if place.path:
            return False
        if method := tree.method_call_on(place.node):
            return method[0].endswith("_")
        item = tree.parent(place.node)
        is_item = isinstance(item, cst.Subscript) and item.value is place.node
        return is_item and item is not None and getattr(tree.parent(item), "target", None) is item

    def _rearranged(self, place: Place) -> list[Place]:
        """The tensors whose numbers it has, in another order or only some of them."""
        node, home = place.node, self._model.file_of(place.node)
        if not isinstance(node, cst.Call):
            return self._autograd.operands(place) if isinstance(node, cst.Subscript) else []
        name = home.names.qualified(node.func) or ""
        if name in training.JOINS and (tensors := CallSite(node).value("tensors", 0)):
            items = self._autograd.items(beside(place, tensors)) or []
            return [Place(item.node, frame=item.frame, previous=beside(place, tensors)) for item in items]
        if name.removeprefix("torch.") in training.REARRANGEMENTS and (first := CallSite(node).value("input", 0)):
            return [beside(place, first)]
        if name or not isinstance(node.func, cst.Attribute) or node.func.attr.value not in training.REARRANGEMENTS:
            return []
        is_own = home.classes.own_attribute(node.func) or home.calls.callees(node).all
        return [] if is_own else [beside(place, node.func.value)]

    def _results_of_module(self, place: Place) -> list[Place]:
        """What `forward` returns, for a model that is known only past a wrapper, or from what a caller passes."""
        call, home = place.node, self._model.file_of(place.node)
        if not isinstance(call, cst.Call) or home.names.qualified(call.func) or home.calls.callees(call).is_complete:
            return []
        modules = self._objects.instances(beside(place, call.func))
        cls = modules[0].cls if len(modules) == 1 and modules[0].is_module else None
        forward = call_method(home, cls) if cls else None
        frame = home.calls.enter(call, forward, place.frame) if forward else None
        returned = self._model.file_of(forward.function).calls.returns(forward.function) if forward and frame else []
        return [Place(result, frame=frame, previous=place) for result in returned if result] if all(returned) else []

    def _activation(self, place: Place) -> tuple[Activation, cst.BaseExpression | None] | None:
        """The activation that a call applies, and its logits unless other layers come first."""
        call, home = place.node, self._model.file_of(place.node)
        if not isinstance(call, cst.Call):
            return None
        name, first = home.names.qualified(call.func), CallSite(call).value("input", 0)
        if name:
            return (training.ACTIVATIONS[name], first) if name in training.ACTIVATIONS and first else None
        is_another_method = (
            home.calls.is_built_in_method(call.func) and nodes.last_name(call.func) not in training.ACTIVATION_METHODS
        )
        if is_another_method or home.calls.callees(call).all:
            return None
        callee = beside(place, call.func)
        if modules := self._objects.instances(callee) or self._objects.instances(Place(call.func)):
            classes = {module.name for module in modules}
            if len(classes) == 1 and modules[0].name in training.ACTIVATIONS:
                return training.ACTIVATIONS[modules[0].name], first
            last = self._last_activation(modules[0], callee) if len(modules) == 1 else None
            return (last, None) if last else None
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in training.ACTIVATION_METHODS:
            is_tensor = not self._model.value_at(beside(place, call.func.value)).every(Instance)
            return (training.ACTIVATION_METHODS[call.func.attr.value], call.func.value) if is_tensor else None
        return None

    def _last_activation(self, module: Instance, callee: Place) -> Activation | None:
        if module.name != "torch.nn.Sequential" or module.site is None or not module.site.args:
            return None
        last = self._model.value_at(Place(module.site.args[-1].value)).only(Instance)
        if last is None or last.name not in training.ACTIVATIONS:
            return None
        starts = (Place(module.site), *self._objects.referent(callee, callers=True).sources)
        searches = [self._model.flow.forward(beside(start, start.node), wrappers=True) for start in starts]
        may_grow = any(self._may_add_layers(place) for search in searches for place in search if not place.path)
        return (
            training.ACTIVATIONS[last.name] if not may_grow and all(search.is_complete for search in searches) else None
        )

    def _may_add_layers(self, sequence: Place) -> bool:
        tree = self._model.file_of(sequence.node).tree
        method = tree.method_call_on(sequence.node)
        is_indexed = isinstance(tree.parent(sequence.node), cst.Subscript)
        return is_indexed or (method is not None and method[0] not in training.MODULE_METHODS)
