"""Repeats the probe's failures on the zoo with torch alone, so that they do not rest on the probe's own machinery.

python scripts/zoo_confirm.py bert:trace gpt2:export
"""

import contextlib
import re
import sys
import warnings

import torch
import zoo
from torch.utils._python_dispatch import TorchDispatchMode


class ShowingMixes(TorchDispatchMode):
    """Meta lets some mixes pass, such as a CPU index in `gather`."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {arg.device.type for arg in args if isinstance(arg, torch.Tensor) and arg.dim()}
        if len(devices) > 1:
            print(f"  {func} gets tensors on both devices")
        return func(*args, **kwargs or {})


def trace(model, inputs):
    """What tracing raises; or else the lines whose device it recorded, and what the trace raises on meta."""
    example = {"example_kwarg_inputs" if isinstance(inputs, dict) else "example_inputs": inputs}
    traced = torch.jit.trace(model, **example, strict=False, check_trace=False)
    graph = traced.inlined_graph  # its nodes are valid only while it lives
    devices = [node.output() for node in graph.findAllNodes("prim::Constant") if str(node.output().type()) == "Device"]
    recorded = [use.user.sourceRange() for device in devices for use in device.uses()]
    lines = {match[0] for stack in recorded if (match := re.search(r"\w+\.py\(\d+\)", stack))}
    print("  the CPU is recorded at", ", ".join(sorted(lines)))
    for module in traced.modules():
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            setattr(module, name, tensor.detach().to("meta"))
    args, kwargs = arguments(torch.utils._pytree.tree_map(lambda tensor: tensor.to("meta"), inputs))
    with torch.jit.optimized_execution(False):
        with contextlib.suppress(RuntimeError), ShowingMixes():  # an error's text is lost under a mode
            traced(*args, **kwargs)
        traced(*args, **kwargs)


def export(model, inputs):
    torch.export.export(model, *arguments(inputs))


def arguments(inputs):
    return ((), inputs) if isinstance(inputs, dict) else (inputs, {})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for failure in sys.argv[1:]:
        print(failure, flush=True)
        name, check = failure.split(":")
        model, inputs = getattr(zoo, name)()
        try:
            {"trace": trace, "export": export}[check](model.eval(), inputs)
        except Exception as error:
            lines = str(error).strip().splitlines()
            print("  raised", next((line for line in lines if line.startswith("RuntimeError")), lines[0])[:120])
        else:
            print("  raised nothing")
