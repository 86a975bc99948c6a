"""Whether a tensor that is read as if it were on the CPU may be somewhere else.

    self.proj(x).detach().numpy()    # is with the model
    lengths.numpy()                  # may well be kept on the CPU on purpose

Code that works never reads a GPU's tensor so. Unless the tensor is seen to move, the function has to show that it is
meant for other devices.
"""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.values import Container
from torchlint.syntax import nodes
from torchlint_rules.devices._deployment import Deployment
from torchlint_rules.devices._device_origins import Chooser, DeviceOrigin, DeviceOrigins, Role
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._host_code import HostCode


class HostReads:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def origin(self, call: cst.Call, tensor: cst.BaseExpression) -> DeviceOrigin | None:
        model = self._model
        if _ends_on_the_cpu(tensor) or not model.uses_torch or model.analysis(HostCode).has(call):
            return None
        is_a_list = bool(call.args) and any(model.values.of(tensor).of_kind(Container))
        origin = model.analysis(DeviceOrigins).of(tensor, None, Role.TENSOR, (ANY_ITEM,) if is_a_list else ())
        if origin is None or not self._is_in_sight(call, origin) or self._replaces_an_entry(origin):
            return None
        if not (self._is_seen_to_move(origin) or self._is_meant_for_devices(call, origin)):
            return None
        is_excused = model.analysis(Devices).is_guarded(call) or self._sends_a_module_back(call)
        is_excused = is_excused or self._gives_an_array_back(call)
        is_excused = is_excused or self._is_fed_from_the_cpu(tensor) or self._is_moved_on_other_paths(call, origin)
        return origin if not is_excused and self._may_leave_the_cpu(call) else None

    def _gives_an_array_back(self, call: cst.Call) -> bool:
        """Whether it runs only under the condition under which its function has made a tensor of an array."""
        conversions = self._tree.calls_named("from_numpy", self._model.scopes.function_around(call))
        return any(self._model.guards.is_implied(conversion, call) for conversion in conversions)

    def _may_leave_the_cpu(self, call: cst.Call) -> bool:
        """Whoever imports a model from a package may move it."""
        model = self._model
        is_offered = model.in_forward(call) and model.project.find_module(model.path, ".__init__") is not None
        return is_offered or model.analysis(Deployment).leaves_the_cpu

    def is_sure(self, call: cst.Call, origin: DeviceOrigin) -> bool:
        """Whether its own function sends it to a device. A branch may be meant for a run on the CPU."""
        function = self._model.scopes.function_around(call) or self._tree.module
        is_sent = origin.chooser is Chooser.SETTING and self._is_seen_to_move(origin)
        is_at_hand = self._tree.has(origin.node) and self._tree.is_inside(origin.node, function)
        guards = self._model.guards
        return is_sent and is_at_hand and not any(guards.around(at, early_exits=False) for at in (call, origin.node))

    def _is_in_sight(self, call: cst.Call, origin: DeviceOrigin) -> bool:
        """That another file's objects can be moved doesn't show that this file's are, but for a module's own bases."""
        return self._tree.has(origin.node) or self._model.classes.module_method_around(call) is not None

    def _replaces_an_entry(self, origin: DeviceOrigin) -> bool:
        """After `batch[key] = value.to(device)`, an entry may still have been read earlier, on the CPU."""
        statement = self._model.file_of(origin.node).tree.parent(origin.node)
        return isinstance(statement, cst.Assign) and isinstance(statement.targets[0].target, cst.Subscript)

    def _is_seen_to_move(self, origin: DeviceOrigin) -> bool:
        """Whether it goes back to a weight or a move. An input, or a plain object's field, may be kept on the CPU."""
        if origin.chooser is Chooser.SETTING:
            return not isinstance(origin.node, cst.Attribute)
        return self._model.file_of(origin.node).classes.class_of_self(origin.node) is not None

    def _is_meant_for_devices(self, call: cst.Call, origin: DeviceOrigin) -> bool:
        """Whether it is an argument, and the function reads an argument's device."""
        model, function = self._model, self._model.scopes.function_around(call)
        if function is None or self._tree.named("pack_padded_sequence", function):  # Its lengths stay on the CPU.
            return False
        binding = model.variables.only_binding(origin.node) if self._tree.is_inside(origin.node, function) else None
        if binding is None or not isinstance(binding.node, cst.Param) or not origin.is_whole:
            return False
        if model.calls.is_entry(function):
            # A gradient lies where the result did, and NumPy's results stay on the CPU.
            owner = self._tree.enclosing(function, cst.ClassDef)
            is_backward = isinstance(function, cst.FunctionDef) and function.name.value == "backward"
            return not is_backward or any(self._tree.named(word, owner) for word in ("device", "cuda", "to"))
        lenders = (read.value for read in self._tree.attributes_named("device", function))
        arguments = filter(None, map(model.variables.only_binding, lenders))
        return any(isinstance(argument.node, cst.Param) and not argument.is_receiver for argument in arguments)

    def _is_moved_on_other_paths(self, call: cst.Call, origin: DeviceOrigin) -> bool:
        """Whoever calls another method that moves it, such as `to_cuda`, may also choose which code then runs."""
        home = self._model.file_of(origin.node)
        method = home.classes.method_around(origin.node)
        if origin.chooser is not Chooser.SETTING or method is None or method.name == "__init__":
            return False
        is_stored = any(home.classes.own_attribute(binding.node) for binding in home.scopes.bound_from(origin.node))
        is_optional = is_stored or bool(home.guards.around(origin.node, early_exits=False))
        return is_optional and not home.tree.is_inside(call, method.node)

    def _is_fed_from_the_cpu(self, tensor: cst.BaseExpression) -> bool:
        """A module that is called on a tensor on the CPU is there too, or fails before this."""
        calls = (call for origin in self._model.origins(tensor) for call in self._tree.nodes(cst.Call, origin))
        given = (self._model.values.of(call.args[0].value).tensor for call in calls if self._calls_an_object(call))
        return any(tensor and tensor.device_kind.is_host for tensor in given)

    def _calls_an_object(self, call: cst.Call) -> bool:
        is_a_variable = isinstance(call.func, cst.Name) or self._model.classes.own_attribute(call.func) is not None
        return bool(call.args) and is_a_variable and not self._model.names.qualified(call.func)

    def _sends_a_module_back(self, call: cst.Call) -> bool:
        """`model.cpu()` moves in place, so no assignment shows it."""
        function = self._model.scopes.function_around(call)
        moves = [*self._tree.calls_named("cpu", function)]
        for move in self._tree.calls_named("to", function):
            device = CallSite(move).value("device", 0)
            literal = self._model.analysis(Devices).literal(device) if device else None
            moves += [move] if literal and literal.device_kind.is_host else []
        return any(isinstance(self._tree.parent(move), cst.Expr) for move in moves)


def _ends_on_the_cpu(tensor: cst.BaseExpression) -> bool:
    """A cheap test for the usual `x.cpu().detach()`."""
    while isinstance(tensor, cst.Call | cst.Attribute):
        if isinstance(tensor, cst.Call) and nodes.last_name(tensor.func) in ("cpu", "to", "cuda", "type_as"):
            return nodes.last_name(tensor.func) == "cpu"
        tensor = tensor.func if isinstance(tensor, cst.Call) else tensor.value
    return False
