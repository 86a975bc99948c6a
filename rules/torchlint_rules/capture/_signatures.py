"""The parameters of a `forward` that hands its inputs on to a traced callable."""

from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import capture
from torchlint.semantic.infer.values import Container
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint_rules.capture._captures import Capture, Captures
from torchlint_rules.capture._traced import Traced


class Signature(NamedTuple):
    parameters: str
    arguments: str
    names: set[str]


def forwarding_signature(model: SemanticModel, traced: Traced) -> Signature | None:
    """It keeps the callable's names, since a trace and `example_kwarg_inputs` use them. None if it can't."""
    by_keyword = _is_called_by_keyword(model, traced.capture)
    inputs = _inputs(traced)
    if inputs is None or any(param.name.value == "self" for param, _ in inputs):
        return None if by_keyword else Signature("*inputs", "*inputs", {"inputs"})
    given = model.analysis(Captures).example(traced.capture)
    parameters: list[str] = []
    arguments: list[str] = []
    has_gap = False
    for index, (param, is_keyword) in enumerate(inputs):
        name = param.name.value
        if isinstance(param.star, str) and param.star:
            if param.star == "*" and not has_gap:
                parameters.append(f"*{name}")
                arguments.append(f"*{name}")
            elif by_keyword:
                return None
            break
        if param.default is not None and nodes.literal(param.default) is ...:
            # Such a default may mean something else where the class stands, so the callable goes on supplying it.
            ours = (held.node for held in traced.held if model.tree.has(held.node))
            is_held = any(model.tree.is_inside(node, param.default) for node in ours)
            if is_held or model.values.of(param.default).is_module or (given is not None and len(given) <= index):
                has_gap = True
                continue
            if by_keyword or has_gap or is_keyword:
                return None
            rest = "inputs" if all(other.name.value != "inputs" for other, _ in inputs) else "more_inputs"
            parameters.append(f"*{rest}")
            arguments.append(f"*{rest}")
            break
        if param.default is None and any("=" in written for written in parameters):
            parameters += [] if "*" in parameters else ["*"]
        parameters.append(f"{name}={model.tree.text(param.default)}" if param.default else name)
        arguments.append(f"{name}={name}" if is_keyword or has_gap else name)
    return Signature(
        ", ".join(parameters), ", ".join(arguments), {written.lstrip("*").partition("=")[0] for written in parameters}
    )


def _is_called_by_keyword(model: SemanticModel, call: Capture) -> bool:
    if any(map(call.site.find, ("example_kwarg_inputs", "example_inputs_is_kwarg", "kwargs"))):
        return True
    # The ONNX exporter takes a dict at the end of the example for keywords.
    example = call.site.value("args", 1) if call.site.qualified == capture.ONNX_EXPORT else None
    given = model.values.of(example).of_kind(Container) if example else ()
    return any(item.is_mapping for items in given for item in (items, *items.at(-1).of_kind(Container)))


def _inputs(traced: Traced) -> list[tuple[cst.Param, bool]] | None:
    """The parameters that are still open, each with whether it must be passed by keyword. None if unknown."""
    callee, partial = traced.callee, traced.partial
    if callee is None or (partial and (partial.has_star_args or partial.has_star_kwargs)):
        return None
    positional = nodes.positional_parameters(callee.function)
    bound = positional[: callee.implicit + (len(partial.positional) - 1 if partial else 0)]
    found, is_keyword = [], False
    for param in nodes.parameters(callee.function):
        if partial and partial.find(param.name.value):
            is_keyword = True
        elif param not in bound:
            found.append((param, is_keyword or param not in positional))
    return found
