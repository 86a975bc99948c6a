from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, selectors
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.devices import default_device_may_differ
from torchlint.semantic.infer.values import Instance, Primitive, Tensor
from torchlint.syntax import nodes
from torchlint_rules.devices._default_device import DefaultDevice
from torchlint_rules.devices._device_origins import Chooser, DeviceOrigins, Role
from torchlint_rules.devices._device_sources import DeviceSources
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._host_code import HostCode
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._module_state import needs_moving
from torchlint_rules.devices._operation import is_only_handed_on
from torchlint_rules.devices._severity import consequence, of_mismatches

_MOVES = names("to to_empty cuda cpu xpu type apply")
_KEEP_THE_DEVICE = layers.MODULE_TRANSFORMS - _MOVES

_NO_CALLEE = {cst.Arg, cst.BinaryOperation, cst.Element, cst.Expr, cst.Return, cst.Subscript}


def _kept_or_called(search: selectors.Search) -> list[cst.Call]:
    return [call for call in search.tree.nodes(cst.Call) if type(search.tree.parent(call)) not in _NO_CALLEE]


class ModuleLeftOnCpu(Rule):
    """A module that a function builds, and calls on a tensor that may be elsewhere, without moving it.

    ## Why it matters

    A new module's parameters and buffers are on the CPU. One that is built inside a function belongs to no model, so
    nothing moves it. Tests on the CPU pass, and the first input from a GPU fails:

    ```text
    RuntimeError: Input type (torch.cuda.FloatTensor) and weight type (torch.FloatTensor) should be the same
    ```

    torchaudio's transforms that keep a buffer, such as `Resample` and `Spectrogram`, count too.

    It is an error when the code deals in devices, and the function runs in `forward` or sends the input to a device
    itself. Otherwise it is a warning.

    ## Example

    ```python
    def features(images):
        network = torchvision.models.vgg16(weights="DEFAULT").eval()
        return network(images)
    ```

    Use instead:

    ```python
    def features(images):
        network = torchvision.models.vgg16(weights="DEFAULT").to(images.device).eval()
        return network(images)
    ```

    ## Not reported

    A module with no parameters or buffers, one whose class handles devices itself, and one that is given a device, a
    tensor that may be on one or a layer of the model, has its weights replaced, or goes into code that may move it.
    Neither are scripts and tests that make their own inputs. Datasets, and code that only `__init__` runs, count only
    for an input that they send to a device. A layer with new weights that `forward` builds is TL504's.

    ## Fix safety

    The fix moves the module to its input's device. It is safe when that is surely a tensor with dimensions, and the
    module is called once and is not used otherwise.
    """

    code = "TL205"
    help = "Move it to its input, as in `.to(x.device)`"
    starts_from = selectors.Selector((cst.Call,), _kept_or_called).when(lambda model: model.uses_torch)

    def visit_Call(self, node: cst.Call) -> None:
        if not self.model.uses_torch or not self._may_be_called(node):
            return
        module = self.model.values.constructed(node)
        if module is None or not module.is_module or self._is_placed(node) or self.model.is_a_test:
            return
        is_host_code = self.model.analysis(HostCode).has(node)
        if is_host_code and not self.tree.named("device", self.model.scopes.function_around(node)):
            return
        if (
            self.model.in_forward(node)
            and not module.is_pretrained
            and self.model.summaries.weights.has_weights(module)
        ):
            return  # Moving it would not make it learn: see TL504.
        uses = self._uses_on_the_cpu(node)
        if not uses or not needs_moving(self.model, module) or not self._is_all_new(module):
            return
        mismatches = [mismatch for use in uses for mismatch in self._mismatches(use)]
        if is_host_code:  # Its arguments are on the CPU, but not what it sends to a device itself.
            mismatches = [found for found in mismatches if found.origin and found.origin.chooser is Chooser.SETTING]
        if mismatches and not self._is_excused(node):
            severity, mismatch = of_mismatches(self.model, node, mismatches)
            harm = consequence(self.model, severity, mismatch)
            message = f"`{CallSite(node).name}` is built on the CPU and never moved, which {harm}"
            related = self.related(mismatch.operation, "it is called here")
            self.report(node, message, self._fix(node, uses, mismatches), related, severity=severity)

    def _is_excused(self, creation: cst.Call) -> bool:
        model = self.model
        return model.analysis(Devices).is_guarded(creation) or model.analysis(DefaultDevice).is_a_gpu_for(creation)

    def _may_be_called(self, creation: cst.Call) -> bool:
        """A cheap test: its function calls it, or calls a variable that it is assigned to."""
        tree, result = self.tree, creation
        while (method := tree.method_call_on(result)) and method[0] in layers.MODULE_TRANSFORMS:
            result = method[1]
        statement = tree.parent(result)
        target = (
            statement.targets[0].target if isinstance(statement, cst.Assign) else getattr(statement, "target", None)
        )
        name = nodes.last_name(target) or ""
        if not (name and (tree.calls(name) or tree.attributes_named("forward"))) and not self._call_of(result):
            return False
        function = tree.enclosing(creation, cst.FunctionDef)
        if function is None or function.name.value == "__init__":
            return False
        return any(map(self._call_of, [result, *tree.named(name, function)]))

    def _call_of(self, module: cst.BaseExpression) -> cst.Call | None:
        attribute = self.tree.parent(module)
        if isinstance(attribute, cst.Attribute) and (attribute.attr is module or attribute.attr.value == "forward"):
            return self.tree.call_of(attribute)
        return self.tree.call_of(module)

    def _is_placed(self, creation: cst.Call) -> bool:
        words = (name.value for argument in creation.args for name in self.tree.nodes(cst.Name, argument))
        is_told = CallSite(creation).has_star_kwargs or any("device" in word or "cuda" in word for word in words)
        return is_told or default_device_may_differ(self.model, creation)

    def _is_all_new(self, module: Instance) -> bool:
        """A wrapper or container of existing modules is wherever those are."""
        creation = module.creation
        if creation is None:
            return False
        if module.members:
            function = self.tree.enclosing(creation, cst.FunctionDef) or creation
            sites = (member.creation if isinstance(member, Instance) else None for member in module.members)
            return all(site and self.tree.is_inside(site, function) and not self._may_be_moved(site) for site in sites)
        if module.cls is not None:  # It may make parameters of the tensors that it is given.
            if any(self._is_an_existing_module(argument.value) for argument in creation.args):
                return False
            values = (self.model.values.of(argument.value) for argument in creation.args)
            return all(tensor.device_kind.is_host for value in values for tensor in value.of_kind(Tensor))
        given = (self.model.values.of(argument.value) for argument in CallSite(creation).positional)
        return all(value.is_just(Primitive.STRING, Primitive.NUMBER) for value in given)

    def _is_an_existing_module(self, argument: cst.BaseExpression) -> bool:
        return self.model.classes.own_attribute(argument) is not None and self.model.values.of(argument).is_module

    def _may_be_moved(self, member: cst.Call) -> bool:
        search = self.model.flow.forward(member, through=self._same_module, callers=False, fields=False)
        return self._is_placed(member) or any(not place.path and self._is_moved_at(place) for place in search)

    def _is_moved_at(self, place: Place) -> bool:
        return nodes.last_name(self.model.file_of(place.node).tree.parent(place.node)) in _MOVES

    def _uses_on_the_cpu(self, creation: cst.Call) -> list[Place]:
        """All that is done with it other than handing it on, or nothing if anything may move it."""
        search = self.model.flow.forward(creation, through=self._same_module, callers=False, fields=False)
        uses = []
        for place in search:
            if self._may_move(place):
                return []
            if self.tree.has(place.node) and self._call_of(place.node):
                search.prune()
                uses.append(place)
            elif not is_only_handed_on(self.model, place) and not any(self._same_module(place)):
                uses.append(place)
        return uses if search.is_complete else []

    def _same_module(self, place: Place) -> Iterator[cst.Call]:
        """`module.eval()`, or `module.to(dtype)`."""
        home = self.model.file_of(place.node)
        name, call = (None if place.path else home.tree.method_call_on(place.node)) or ("", None)
        given = [home.values.of(argument.value, place.frame) for argument in call.args] if call and name == "to" else []
        if call and (name in _KEEP_THE_DEVICE or (given and all(value.is_just(Primitive.DTYPE) for value in given))):
            yield call

    def _may_move(self, place: Place) -> bool:
        home = self.model.file_of(place.node)
        tree, part = home.tree, place.node
        if tree.call_given(part):
            return not self.model.flow.goes_on(part)
        while isinstance(outer := tree.parent(part), cst.Attribute | cst.Subscript) and outer.value is part:
            if nodes.last_name(outer) in _MOVES and not any(self._same_module(place)):
                return True
            part = outer
        replaces_a_part = not place.path and part is not place.node and isinstance(outer, cst.AssignTarget)
        return replaces_a_part and nodes.last_name(part) != "requires_grad"

    def _mismatches(self, use: Place) -> Iterator[Mismatch]:
        call = self._call_of(use.node) if use.frame is None and self.tree.has(use.node) else None
        if call and call.args:
            given = call.args[0].value
            origin = self.model.analysis(DeviceOrigins).of(given, None, Role.TENSOR)
            if origin and not origin.stand_ins and not self.model.analysis(Devices).is_guarded(call):
                yield Mismatch(call, use.node, given, None, False, origin=origin)

    def _fix(self, creation: cst.Call, uses: list[Place], mismatches: list[Mismatch]) -> Fix | None:
        calls = [use for use in uses if not self.tree.has(use.node) or self._call_of(use.node)]
        source = self.model.analysis(DeviceSources).at(creation, mismatches[0])
        if source is None or len(calls) > len(mismatches):
            return None
        is_safe = source.is_sure and len(uses) == 1 and not self.model.guards.around(mismatches[0].operation)
        edits = self.edit.append(creation, f".to({source.device})")
        return (Fix.safe if is_safe else Fix.unsafe)(f"Move it to `{source.device}`", *edits)
