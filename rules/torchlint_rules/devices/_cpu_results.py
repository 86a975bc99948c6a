"""Results that come back on the CPU without an error, so that it is the caller who fails.

costs = torch.empty(n, 2)
costs[:, 0] = x ** 2               # a store into a slice copies across devices
return costs

if not len(x):
    return torch.tensor(0.0)       # while the other path returns `x.mean()`
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.scopes import Function
from torchlint_rules.devices._device_origins import DeviceOrigins
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._tracking import FlowPaths


class CpuResults:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def fill(self, paths: FlowPaths) -> Mismatch | None:
        """The store that puts values from another device into a tensor that is then returned."""
        fills = (fill for fill in paths.fills if fill.frame is None and self._tree.has(fill.operation))
        fill = next(fills, None)
        return fill if fill and self._stays_by_accident(fill.operation, paths) else None

    def other_result(self, factory: cst.Call, paths: FlowPaths) -> Mismatch | None:
        """What the function returns in its place on another path, if that follows an input."""
        function = self._model.scopes.function_around(factory)
        if function is None or not self._stays_by_accident(factory, paths):
            return None
        for returned in paths.returns:
            if not returned.path and self._tree.has(returned.node) and self._tree.is_inside(returned.node, function):
                for other in self._alternatives(function, factory, paths):
                    if origin := self._model.analysis(DeviceOrigins).of(other):
                        return Mismatch(other, returned.node, other, None, False, origin=origin)
        return None

    def _stays_by_accident(self, node: cst.CSTNode, paths: FlowPaths) -> bool:
        """Any other function than a module's, or one that minds devices, may mean its result for the CPU."""
        model, function = self._model, self._model.scopes.function_around(node)
        if function is None or not paths.returns or paths.is_moved or paths.needs_host:
            return False
        is_of_a_module = model.classes.module_method_around(node) is not None or model.in_forward(node)
        return is_of_a_module or model.analysis(DeviceOrigins).minds_devices(function)

    def _alternatives(self, function: Function, factory: cst.Call, paths: FlowPaths) -> Iterator[cst.BaseExpression]:
        model = self._model
        shared = {place.node for place in paths.returns}
        for result in filter(None, model.calls.returns(function)):
            for source in map(model.flow.in_this_file, model.flow.sources(result, fields=False)):
                node = source.node
                if source.path or source.frame or node is factory:
                    continue
                is_apart = not (model.cfg.can_reach(factory, node) or model.cfg.can_reach(node, factory))
                if result not in shared or (is_apart and model.scopes.function_around(node) is function):
                    yield node
