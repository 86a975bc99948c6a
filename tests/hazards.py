"""What is done to working code when it is deployed, and a way to run any program's models under each of those hazards.

The program runs once, and the calls to its modules and functions are recorded. Each call is then made again on copies
of its module and arguments, as a hazard has changed them. To add a hazard, add a generator to `HAZARDS`.
"""

import ast
import copy
import functools
import importlib.util
import inspect
import pickle
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn
from torch.ao import quantization
from torch.nn.utils import parametrize
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.linting import failure_of

UNCHANGED = "as written"
_CALLS_OF_ONE_FUNCTION = 2


@dataclass
class Call:
    callee: object
    arguments: dict
    accelerator: str = "cpu"
    """The device that stands in for `cuda`."""

    @property
    def modules(self):
        return [value for value in (self.callee, *self.arguments.values()) if isinstance(value, nn.Module)]

    @property
    def layers(self):
        """Torch's own layers with a weight, each with its parent and its name there."""
        parents = [parent for module in self.modules for parent in module.modules()]
        return [
            (parent, name, layer)
            for parent in parents
            for name, layer in parent.named_children()
            if type(layer).__module__.startswith("torch.") and layer._parameters.get("weight") is not None
        ]


class OneAccelerator(TorchFunctionMode):
    """Sends whatever is meant for `cuda` to another device, so that code that names it works."""

    def __init__(self, device, instead_of=("cuda",)):
        super().__init__()
        self.device = device
        self.instead_of = instead_of

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.cuda:
            return args[0].to(self.device)
        kwargs = {key: self._redirect(value) for key, value in (kwargs or {}).items()}
        return func(*map(self._redirect, args), **kwargs)

    def _redirect(self, value):
        is_accelerator = isinstance(value, str | torch.device) and str(value).startswith(self.instead_of)
        return self.device if is_accelerator else value


# Each hazard is given a function that makes a fresh copy of the call, and yields the changed calls.


def as_written(fresh):
    yield fresh()


def scripted(fresh):
    call = fresh()
    yield replace(call, callee=torch.jit.script(call.callee))


def quantised(fresh):
    """A quantised layer's `weight` is a method."""
    call = fresh()
    settings = {
        nn.Linear: quantization.default_dynamic_qconfig,
        nn.LSTM: quantization.default_dynamic_qconfig,
        nn.GRU: quantization.default_dynamic_qconfig,
        nn.Embedding: quantization.float_qparams_weight_only_qconfig,
    }
    for module in call.modules if call.layers else ():
        quantization.quantize_dynamic(module, settings, inplace=True)
    yield call


def offloaded(fresh):
    """A weight is on `meta`, except while its own layer runs."""

    def holding(weight):
        return lambda layer, *_: setattr(layer, "weight", weight)

    call = fresh()
    for _, _, layer in call.layers:
        layer.register_forward_pre_hook(holding(layer.weight))
        layer.weight = nn.Parameter(layer.weight.to("meta"))
        layer.register_forward_hook(holding(layer.weight))
    yield call


def normalised(fresh):
    """These hooks make `weight` a plain attribute, which stays behind when the model moves."""
    for normalise in (nn.utils.weight_norm, nn.utils.spectral_norm):
        call = fresh()
        for _, _, layer in call.layers:
            normalise(layer)
        yield _moved(call)


def parametrised(fresh):
    """A weight is computed at each read, so that one more read changes the result."""
    call = fresh()
    for module in [module for root in call.modules for module in root.modules()]:
        for name, _ in list(module.named_parameters(recurse=False)):
            parametrize.register_parametrization(module, name, nn.Dropout(0.5))
    yield call


def wrapped(fresh):
    """An adapter takes a layer's place, and has none of its attributes."""
    call = fresh()
    for parent, name, layer in call.layers:
        setattr(parent, name, nn.Sequential(layer))
    yield call


def moved(fresh):
    yield _moved(fresh())


def number_for_a_tensor(fresh):
    for name in _tensor_arguments(fresh()):
        call = fresh()
        call.arguments[name] = 0.5
        yield call


def scalar_left_on_the_cpu(fresh):
    """A tensor of zero dimensions, such as a timestep, mixes with those of any device."""
    for name in _tensor_arguments(fresh()):
        call = _moved(fresh())
        call.arguments[name] = torch.ones((), dtype=call.arguments[name].dtype)
        yield call


HAZARDS = {
    UNCHANGED: as_written,
    "scripted": scripted,
    "quantised": quantised,
    "offloaded": offloaded,
    "under weight_norm or spectral_norm": normalised,
    "parametrised": parametrised,
    "with its layers wrapped": wrapped,
    "on the accelerator": moved,
    "given a number for a tensor": number_for_a_tensor,
    "given a scalar on the CPU": scalar_left_on_the_cpu,
}


def _moved(call):
    for module in call.modules:
        module.to("meta")
    return Call(call.callee, tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), call.arguments), "meta")


def _tensor_arguments(call):
    return [name for name, value in call.arguments.items() if isinstance(value, torch.Tensor)]


def outcomes(user, witness):
    """By `(call, hazard, variant)`: what the call gave, as tensors and numbers, or its error as a string."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "outcomes.pickle")
        failure = failure_of(f"from tests.hazards import observe\nobserve({user!r}, {witness!r}, {str(report)!r})")
        assert failure is None, failure
        return pickle.loads(report.read_bytes())


def observe(user, witness, report):
    """Runs in a fork, whose working directory is its own."""
    torch.jit.ScriptFunction.__deepcopy__ = lambda function, memo: function
    found = {}
    for name, call in (_recorded_calls(user, witness) | _top_level_as_a_call(user)).items():
        for hazard, variants in HAZARDS.items():
            torch.manual_seed(0)
            try:
                for variant, changed in enumerate(variants(functools.partial(copy.deepcopy, call))):
                    found[name, hazard, variant] = _outcome(changed)
            except Exception as error:
                found.setdefault((name, hazard, 0), repr(error))
    Path(report).write_bytes(pickle.dumps(found))


def _outcome(call):
    torch.manual_seed(0)
    try:
        with OneAccelerator(call.accelerator):
            result = call.callee(**call.arguments)
    except Exception as error:
        return repr(error)
    return [
        leaf.detach() if isinstance(leaf, torch.Tensor) else leaf if isinstance(leaf, int | float) else hash(leaf)
        for leaf in tree_leaves(result)
        if isinstance(leaf, torch.Tensor | int | float | str | torch.dtype)
    ]


def _load(name, source):
    """From a file, since TorchScript reads the source."""
    path = Path(f"{name}.py").resolve()
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # A witness fails while there is a bug. The calls that it made until then still count.
    with suppress(Exception, SystemExit):
        spec.loader.exec_module(module)
    return module


def _recorded_calls(user, witness):
    """The first calls of each `forward`, and of each function that the witness or the top level calls."""
    calls, counts, last_row = {}, Counter(), user.count("\n")

    def is_users(code):
        return (
            code.co_filename.endswith("program.py") and code.co_firstlineno <= last_row and code.co_name != "<module>"
        )

    def record(frame, event, _):
        if event != "call" or not is_users(frame.f_code):
            return
        name, given = frame.f_code.co_name, inspect.getargvalues(frame)
        arguments = {argument: given.locals[argument] for argument in given.args}
        if name == "forward" and arguments and isinstance(arguments[given.args[0]], nn.Module):
            callee = arguments.pop(given.args[0])
            name = type(callee).__name__
        elif inspect.isfunction(callee := frame.f_globals.get(name)) and callee.__code__ is frame.f_code:
            callee = None if is_users(frame.f_back.f_code) else callee
        else:
            return
        counts[name] += 1
        if callee is not None and counts[name] <= _CALLS_OF_ONE_FUNCTION:
            with suppress(Exception), torch._C.DisableTorchFunction():
                calls[f"call {counts[name]} of {name}"] = without_witness_hooks(copy.deepcopy(Call(callee, arguments)))

    def without_witness_hooks(call):
        """They check the model as it was written, not as a hazard leaves it."""
        for module in [module for root in call.modules for module in root.modules()]:
            for hooks in (module._forward_pre_hooks, module._forward_hooks):
                for key, hook in list(hooks.items()):
                    if inspect.isfunction(hook) and not is_users(hook.__code__):
                        del hooks[key]
        return call

    torch.manual_seed(0)
    with OneAccelerator("cpu", instead_of=("cuda", "meta")):
        sys.setprofile(record)
        _load("program", f"{user}\n{witness}")
        sys.setprofile(None)
    return calls


def _top_level_as_a_call(user):
    """A script's statements could as well stand in a function, which could be scripted."""
    tree = ast.parse(user)
    outer = [
        node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
    ]
    inner = [node for node in tree.body if node not in outer]
    assignments = [node for statement in inner for node in ast.walk(statement) if isinstance(node, ast.Assign)]
    names = [target.id for node in assignments for target in node.targets if isinstance(target, ast.Name)]
    if not names:
        return {}
    function = ast.parse(f"def top_level():\n    return {names[-1]}").body[0]
    function.body[:0] = inner
    callee = getattr(_load("script", ast.unparse(ast.Module([*outer, function], []))), "top_level", None)
    return {"the top level": Call(callee, {})} if callee else {}


def harms(before, after, *, repairs_a_bug=False):
    """What worked in the outcomes `before` and is different `after`.

    With `repairs_a_bug`, a call whose result the fix changes even without a hazard is taken to be that bug.
    """
    changed = {
        key: difference
        for key, outcome in before.items()
        if not isinstance(outcome, str) and (difference := _difference(outcome, after.get(key)))
    }
    repaired = {call for call, hazard, _ in changed if hazard == UNCHANGED and repairs_a_bug}
    return {(call, hazard): difference for (call, hazard, _), difference in changed.items() if call not in repaired}


def _difference(before, after):
    if not isinstance(after, list):
        return after or "the call is no longer made"
    try:
        torch.testing.assert_close(after, before, equal_nan=True)
    except (AssertionError, TypeError) as error:
        return str(error)
    return None
