"""Code that runs on a GPU and nowhere else, so that a hard-coded one hurts nobody.

    model.cuda()                  # in train.py and in test.py, while no program asks for a device
    dist.all_reduce(count.cuda()) # NCCL takes nothing else
    extension.gather(x, output)   # nor does a kernel, in an autograd function

A library with one such program among many others is not for the GPU alone. The index counts the programs that may leave
the device open, and only the few that may fix it are opened.
"""

from functools import cached_property, partial
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.training import RUN_A_MODEL
from torchlint.semantic.dataflow.search import Place
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._searches import files_mentioning
from torchlint_rules.devices._device_choices import Choice, DeviceChoices

_MOST_OPENED_FILES = 16
_BUDGET = 60


def goes_to_the_gpus_own_code(model: SemanticModel, tensor: cst.Call) -> bool:
    """Whether its function gives it to a collective, or to a compiled kernel that writes its result in place."""
    tree, owner = model.tree, model.tree.enclosing(tensor, cst.ClassDef)
    bases = model.classes.of(owner).outside_bases if owner else ()
    wraps_a_kernel = any(base.startswith("torch.autograd.") for base in bases)
    if not wraps_a_kernel and not tree.mentions("distributed"):
        return False
    search = model.flow.forward(tensor, through=partial(_derived, model), callers=False, fields=False, budget=_BUDGET)
    calls = filter(None, (tree.call_given(place.node) for place in search if tree.has(place.node)))
    is_a_collective = model.analysis(DeviceChoices).is_a_collective
    return any(is_a_collective(call) or (wraps_a_kernel and _is_a_kernel(model, call)) for call in calls)


def is_a_class_for_the_gpu(model: SemanticModel, owner: cst.ClassDef) -> bool:
    """Whether it chooses no device, and drives the GPU itself: by `torch.cuda`, or by pointers for kernels."""
    choices = model.analysis(DeviceChoices)
    if choices.within(owner) >= Choice.BY_AVAILABILITY:
        return False
    takers = filter(None, map(model.tree.call_given, model.tree.calls_named("data_ptr", owner)))
    # `with torch.cuda.device(0)` is one more way to fix a device, and no reason to.
    calls = (call for call in model.tree.nodes(cst.Call, owner) if nodes.last_name(call.func) != "device")
    return any(_is_a_kernel(model, call) for call in takers) or any(map(choices.drives_the_gpu, calls))


def _derived(model: SemanticModel, place: Place) -> list[cst.BaseExpression]:
    """As in `Variable(made.zero_()).data`."""
    if not model.tree.has(place.node):
        return []
    method, wrapper = model.tree.method_call_on(place.node), model.tree.call_given(place.node)
    user = model.tree.parent(place.node)
    if method:
        return [method[1]]
    if isinstance(user, cst.Attribute) and user.attr.value == "data":
        return [user]
    return [wrapper] if wrapper and model.call_to(wrapper, "torch.autograd.Variable") else []


def _is_a_kernel(model: SemanticModel, call: cst.Call) -> bool:
    """A function of a package other than torch, or of an object at the top of the file, whose result is dropped."""
    root = nodes.root_name(call.func)
    bindings = model.variables.bindings(root) if root else ()
    is_global = bool(bindings) and all(binding.scope.parent is None for binding in bindings)
    is_of_torch = (model.names.qualified(call.func) or "").startswith("torch.")
    is_dropped = isinstance(model.tree.parent(call), cst.Expr)
    return is_dropped and is_global and not is_of_torch and not model.calls.callees(call).all


class GpuProject:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._calling = partial(files_mentioning, model, Mention.CALLED)

    @cached_property
    def is_for_the_gpu(self) -> bool:
        """Whether more of its other programs fix the GPU than leave the device open, one for a model. Ask it last."""
        naming = self._calling(["cuda"]) | files_mentioning(self._model, Mention.STRING, ["cuda"])
        programs = self._calling(RUN_A_MODEL) if naming else set()
        asking = programs & self._calling(["is_available"]) if programs else set()
        suspects = (programs & naming) - asking
        open_ones = asking | (programs & self._calling(["to"])) - naming if suspects else asking
        if len(suspects) <= len(open_ones):
            return False
        loaders = self._calling(["load_state_dict"])
        paths = sorted(suspects, key=lambda path: (path not in loaders, path))[:_MOST_OPENED_FILES]
        count, has_a_model = 0, False
        for file in filter(None, map(self._model.of_file, paths)):
            choices = file.analysis(DeviceChoices)
            sends_a_model = not file.is_a_test and choices.sends_a_module_to_the_gpu(file.tree.module)
            count += sends_a_model or (not file.is_a_test and choices.knows_only_the_gpu)
            has_a_model |= sends_a_model
            if has_a_model and count > len(open_ones):
                return True
        return False

    @cached_property
    def has_a_gpu_script_above(self) -> bool:
        """Whether a program in this file's folder or above fixes its model there, whatever it offers. Ask it last."""
        if self._model.analysis(DeviceChoices).is_a_script:
            return False
        folders = PurePath(self._model.path).parents
        scripts = self._calling(["cuda"]) & files_mentioning(self._model, Mention.STRING, ["__main__"])
        above = sorted(path for path in scripts if PurePath(path).parent in folders)[:_MOST_OPENED_FILES]
        files = (file for file in map(self._model.of_file, above) if file and not file.is_a_test)
        return any(file.analysis(DeviceChoices).sends_a_module_to_the_gpu(file.tree.module) for file in files)
