"""A tensor in the wrong place is an error only where the code is seen to use another device."""

import libcst as cst

from torchlint.authoring import SemanticModel, Severity
from torchlint.syntax import nodes
from torchlint_rules.devices._deployment import Deployment
from torchlint_rules.devices._device_origins import DeviceOrigins
from torchlint_rules.devices._mismatch import Mismatch


def of_cpu_tensor(model: SemanticModel, node: cst.CSTNode) -> Severity:
    deployment = model.analysis(Deployment)
    return Severity.ERROR if deployment.leaves_the_cpu and not deployment.is_never_enabled(node) else Severity.WARNING


def of_mismatches(model: SemanticModel, node: cst.CSTNode, mismatches: list[Mismatch]) -> tuple[Severity, Mismatch]:
    """The gravest of the mismatches of the tensor that `node` makes."""
    severity = of_cpu_tensor(model, node)
    proven = (mismatch for mismatch in mismatches if _is_meant_for_devices(model, mismatch))
    mismatch = next(proven, None) if severity is Severity.ERROR else None
    return (severity, mismatch) if mismatch else (Severity.WARNING, mismatches[0])


def _is_meant_for_devices(model: SemanticModel, mismatch: Mismatch) -> bool:
    """A function may be written for the CPU alone, unless it minds devices elsewhere or its class moves."""
    if mismatch.origin is None or not mismatch.is_with_an_argument:
        return True
    argument = mismatch.origin.node
    home = model.file_of(argument)
    function = home.scopes.function_around(argument)
    is_of_a_module = home.classes.module_method_around(argument) is not None
    return is_of_a_module or (function is not None and home.analysis(DeviceOrigins).follows_an_argument(function))


def consequence(severity: Severity, mismatch: Mismatch | None = None) -> str:
    is_seen = severity is Severity.ERROR
    if mismatch and mismatch.origin and mismatch.is_with_an_argument:
        name = nodes.last_name(mismatch.origin.node)
        return f"fails once `{name}` is on another device" if is_seen else f"would fail if `{name}` were elsewhere"
    return "fails once the model is on another device" if is_seen else "would fail if it ran with the model elsewhere"
