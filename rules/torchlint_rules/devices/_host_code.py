"""Code that runs while every tensor is still on the CPU, so that a new one there meets nothing foreign.

    class Rows(Dataset): ...                # a loader's workers prepare samples on the CPU
    DataLoader(rows, collate_fn=pad)        # and collate them there
    def __init__(self): self._add_row()     # a module is built before it is moved

So does a helper that only such code uses, and a test suite chooses its devices itself.
"""

import re
from functools import cache, cached_property
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.resolve.classes import Class

# Wording only ever buys silence.
_HOST_FUNCTION = re.compile(
    r"__(?:post_)?init__|_*(?:reset_param|init_?(?:weight|param)|initiali[sz]e_?(?:weight|param)|weights?_init)\w*"
    r"|test(?!_step|_epoch)[_A-Z]\w+|\w*collat\w*"
)
_DATA_MODULES = names("data dataio dataloader dataloaders dataset datasets data_utils preprocess preprocessing")
_HOST_CLASS = re.compile(r"\w*(?:Data[sS]et|DataPipe|DataModule|Collat)\w*")


class HostCode:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.builds_on_a_device = cache(self._find_building_on_a_device)

    def has(self, node: cst.CSTNode) -> bool:
        calls = self._model.calls
        if self._model.is_a_test:
            return True
        is_reached = calls.is_only_reached_by(node, self._is_written_there) and not calls.in_forward(node)
        return is_reached and (self._is_written_there(node) or not calls.is_only_reached_by(node, self._is_handed_out))

    def _is_handed_out(self, node: cst.CSTNode) -> bool:
        """A closure that a factory returns runs later, wherever the factory is called. Samples stay on the CPU."""
        tree = self._model.tree
        is_returned = isinstance(node, cst.Name) and isinstance(tree.parent(node), cst.Return)
        if not is_returned or self._is_written_there(node):
            return False
        return not self._model.calls.is_only_reached_by(node, self._is_in_a_class_for_samples)

    def _find_building_on_a_device(self, function: Function) -> bool:
        """Whether it is a module's method that names a device for some tensor."""
        model = self._model
        if model.is_a_test or not model.tree.named("device", function):
            return False
        return model.classes.module_method_around(function.body) is not None

    @cached_property
    def prepares_data(self) -> bool:
        """Whether the file is a part of a data pipeline, whose functions get their tensors from datasets elsewhere."""
        return PurePath(self._model.path).stem in _DATA_MODULES or self._model.is_in_a_package(_DATA_MODULES)

    def _is_written_there(self, node: cst.CSTNode) -> bool:
        tree = self._model.tree
        if any(tree.is_inside(node, call) for call in tree.calls_named("register_hook")):  # It runs in `backward`.
            return False
        argument = tree.parent(node)
        if isinstance(argument, cst.Arg) and argument.keyword and _HOST_FUNCTION.fullmatch(argument.keyword.value):
            return True
        function = tree.enclosing(node, cst.FunctionDef)
        if function and _HOST_FUNCTION.fullmatch(function.name.value):
            return True
        return self._is_in_a_class_for_samples(node)

    def _is_in_a_class_for_samples(self, node: cst.CSTNode) -> bool:
        owner = self._model.tree.enclosing(node, cst.ClassDef)
        return owner is not None and _handles_samples(self._model.classes.of(owner))


def _handles_samples(cls: Class) -> bool:
    return not cls.is_module and any(
        _HOST_CLASS.fullmatch(ancestor.short_name) or ancestor.name.startswith("torch.utils.data.")
        for ancestor in cls.mro
    )
