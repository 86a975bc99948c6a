"""A tensor in the wrong place is an error only where the code is seen to use another device."""

import libcst as cst

from torchlint.authoring import SemanticModel, Severity
from torchlint.knowledge import frameworks
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_in_disuse
from torchlint_rules.devices._deployment import Deployment
from torchlint_rules.devices._device_origins import Chooser, DeviceOrigins
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._host_code import HostCode
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._settings import needs_a_setting
from torchlint_rules.devices._unmoved import is_offered_for_any_device, stays_on_the_cpu


def of_cpu_tensor(model: SemanticModel, node: cst.CSTNode) -> Severity:
    """The dearer questions come last."""
    deployment = model.analysis(Deployment)
    if _is_for_samples(model) or needs_a_setting(model, node):
        return Severity.WARNING
    if not (deployment.leaves_the_cpu or is_offered_for_any_device(model, node)):
        return Severity.WARNING
    is_spared = deployment.is_never_enabled(node) or stays_on_the_cpu(model, node) or is_in_disuse(model, node)
    return Severity.WARNING if is_spared else Severity.ERROR


def of_refused_device(model: SemanticModel, node: cst.CSTNode) -> Severity:
    """For a constructor that is given a device, and raises for any but the CPU."""
    is_spared = model.is_a_test or _is_for_samples(model) or needs_a_setting(model, node)
    return Severity.WARNING if is_spared or is_in_disuse(model, node) else Severity.ERROR


def _is_for_samples(model: SemanticModel) -> bool:
    return model.analysis(HostCode).prepares_data or model.is_in_a_package(("transform", "transforms"))


def of_mismatches(model: SemanticModel, node: cst.CSTNode, mismatches: list[Mismatch]) -> tuple[Severity, Mismatch]:
    """The gravest of the mismatches of the tensor that `node` makes."""
    proven = (
        mismatch
        for mismatch in mismatches
        if not mismatch.is_doubtful and _is_at_hand(model, node, mismatch) and _is_on_every_path(model, node, mismatch)
        if not mismatch.is_with_an_argument and _is_meant_for_devices(model, mismatch)
    )
    mismatch = next(proven, None)
    if mismatch is None or of_cpu_tensor(model, node) is Severity.WARNING:
        return Severity.WARNING, mismatches[0]
    return Severity.ERROR, mismatch


def _is_at_hand(model: SemanticModel, node: cst.CSTNode, mismatch: Mismatch) -> bool:
    """A path through other functions was found without their conditions, so it may never be taken."""
    function = model.scopes.function_around(node)
    return not mismatch.elsewhere and function is not None and model.tree.is_inside(mismatch.operation, function)


def _is_on_every_path(model: SemanticModel, node: cst.CSTNode, mismatch: Mismatch) -> bool:
    """One branch alone may send the partner to a device, or a caller that has no need of this default."""
    sent = mismatch.origin.node if mismatch.origin and mismatch.origin.chooser is Chooser.SETTING else None
    if sent is None or not model.tree.has(sent):
        return True
    if model.scopes.around(sent) is not model.scopes.around(node):
        tests = filter(None, (guard.none_test() for guard in model.guards.around(node, early_exits=False)))
        return not any(is_none and isinstance(tested, cst.Name) for tested, is_none in tests)
    is_shared = set(model.guards.around(sent, early_exits=False)) <= set(model.guards.around(mismatch.operation))
    return is_shared or model.analysis(Devices).is_guarded(sent)


def _is_meant_for_devices(model: SemanticModel, mismatch: Mismatch) -> bool:
    """Torch and Lightning call a module wherever it is. Any other function, such as one that exports the module, may
    be written for the CPU alone, unless it takes or follows a device.
    """
    if mismatch.origin is None or mismatch.origin.chooser is Chooser.SETTING:
        return True
    partner = mismatch.origin.node
    home = model.file_of(partner)
    function, method = home.scopes.function_around(partner), home.classes.module_method_around(partner)
    if home.in_forward(partner) or (method and method.name in frameworks.LIGHTNING.hooks):
        return True
    return function is not None and home.analysis(DeviceOrigins).follows_an_argument(function)


def consequence(model: SemanticModel, severity: Severity, mismatch: Mismatch | None = None) -> str:
    is_seen = severity is Severity.ERROR
    if mismatch and mismatch.origin and mismatch.origin.chooser is Chooser.SETTING:
        return f"{'fails' if is_seen else 'would fail'} beside one that is sent to a device"
    if not (mismatch and mismatch.origin and mismatch.is_with_an_argument):
        return (
            "fails once the model is on another device" if is_seen else "would fail if it ran with the model elsewhere"
        )
    # A variable of some caller would mean nothing beside the finding.
    argument = mismatch.origin.node
    is_local = model.tree.has(argument) and _is_at_hand(model, argument, mismatch)
    name = f"`{nodes.last_name(argument)}`" if is_local else "the caller's tensor"
    return f"would fail if {name} were elsewhere"
