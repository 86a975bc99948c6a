"""A tensor in the wrong place is an error only where the code is seen to use another device."""

import libcst as cst

from torchlint.api import SemanticModel, Severity
from torchlint_rules.devices._deployment import Deployment


def of_cpu_tensor(model: SemanticModel, node: cst.CSTNode) -> Severity:
    deployment = model.analysis(Deployment)
    return Severity.ERROR if deployment.leaves_the_cpu and not deployment.is_never_enabled(node) else Severity.WARNING


def consequence(severity: Severity) -> str:
    is_seen = severity is Severity.ERROR
    return "fails once the model is on another device" if is_seen else "would fail if it ran with the model elsewhere"
