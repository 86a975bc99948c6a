"""Programs that make a GPU the default device, so that a tensor with no `device` is not on the CPU after all.

    torch.set_default_tensor_type("torch.cuda.FloatTensor")    # in train.py, for all the files beside and below it

A script elsewhere, such as one of a library's examples, speaks only for itself.
"""

from functools import cached_property
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.source.mentions import Mention

_ALWAYS_ON_THE_CPU = ("from_numpy", *tensors.LEGACY_DTYPES)


class DefaultDevice:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def is_a_gpu_for(self, maker: cst.CSTNode) -> bool:
        """Ask it last: it searches the project."""
        return not any(self._tree.named(word, maker) for word in _ALWAYS_ON_THE_CPU) and self._is_set_by_the_program

    @cached_property
    def _is_set_by_the_program(self) -> bool:
        model, folders = self._model, PurePath(self._model.path).parents
        searches = (
            model.project.search(model.path, Mention.ATTRIBUTE, name) for name in tensors.DEFAULT_DEVICE_SETTERS
        )
        paths = {path for found in searches for path in found or () if PurePath(path).parent in folders}
        files = filter(None, (model, *map(model.of_file, sorted(paths))))
        return any(file.analysis(DefaultDevice)._is_set_here for file in files)

    @cached_property
    def _is_set_here(self) -> bool:
        """For good: a function may set it only while it builds a model."""
        scopes, cfg = self._model.scopes, self._model.cfg
        calls = [call for name in tensors.DEFAULT_DEVICE_SETTERS for call in self._tree.calls_named(name) if call.args]
        lasting = (
            call
            for call in calls
            if not any(
                cfg.is_written_before(call, later) and cfg.can_reach(call, later)
                for later in calls
                if scopes.around(later) is scopes.around(call) and not self._names_a_gpu(later)
            )
        )
        return any(map(self._names_a_gpu, lasting))

    def _names_a_gpu(self, setter: cst.Call) -> bool:
        """Or may: a variable is taken to."""
        values = self._model.values.of(setter.args[0].value)
        name = values.literal if isinstance(values.literal, str) else self._model.names.qualified(setter.args[0].value)
        return name is None or not tensors.ACCELERATORS.isdisjoint(name.partition(":")[0].split("."))
