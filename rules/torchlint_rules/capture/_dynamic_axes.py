"""Whether a trace may be run on inputs of other sizes than its example's."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import capture
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._captured import Recording


def may_vary(recording: Recording, axis: int | None) -> bool:
    """`axis` is of any tensor in the traced code. The first is taken to be the batch throughout."""
    if recording.capture is None:
        return True
    model, site = recording.model, recording.capture.site
    if site.qualified != capture.ONNX_EXPORT:
        return not _is_only_run_on_its_example(model, site)
    # An ONNX graph takes only the example's sizes, but for its `dynamic_axes`.
    dynamic = site.value("dynamic_axes")
    if dynamic is None or model.flow.literal(dynamic) is None:
        return False
    parts = (place.node for place in model.flow.backward(dynamic, into_containers=True) if model.tree.has(place.node))
    return axis == 0 or {number.value for part in parts for number in model.tree.walk(part, cst.Integer)} != {"0"}


def _is_only_run_on_its_example(model: SemanticModel, trace: CallSite) -> bool:
    variables = model.scopes.bound_from(trace.node)
    example = trace.value("example_inputs", 1)
    if len(variables) != 1 or example is None or not isinstance(variables[0].node, cst.Name):
        return False
    items = [element.value for element in example.elements] if isinstance(example, cst.Tuple | cst.List) else [example]
    given = [model.variables.only_binding(item) for item in items]
    runs = [model.tree.call_of(use) for use in model.variables.uses(variables[0])]
    if not runs or None in given or model.scopes.function_around(trace.node) is None:
        return False
    return all(run and [model.variables.only_binding(argument.value) for argument in run.args] == given for run in runs)
