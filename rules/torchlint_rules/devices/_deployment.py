"""What a file, and the project's files that it imports, show about how its models are run."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes

_MOST_IMPORTED_FILES = 20
_PLACING_FRAMEWORKS = names("accelerate deepspeed diffusers lightning pytorch_lightning torch_xla transformers")
_DEVICE_WORDS = tensors.ACCELERATORS | names("is_cuda DataParallel DistributedDataParallel")
_CPU_OR_GPU = names("is_cuda use_cuda use_gpu no_cuda")
_DEVICE_OPTION = re.compile(r"[-_]*(?:(?:device|gpu)(?:[-_]?ids?|s)?|(?:use|no)[-_](?:cuda|gpu|cpu)|cuda|cpu)")


class Deployment:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    @cached_property
    def leaves_the_cpu(self) -> bool:
        """Whether the code deals in devices at all, or uses a framework that moves models."""
        return any(file.analysis(Deployment).deals_in_devices for file in self._with_imported_files())

    @cached_property
    def also_runs_without_gpu(self) -> bool:
        """Whether this file asks if there is a GPU, or if a tensor is on one."""
        calls = (self._tree.parent(attribute) for attribute in self._tree.attributes_named("is_available"))
        asks = any(self._model.call_to(call, "torch.cuda.is_available") for call in calls)
        return asks or any(map(self._tree.mentions, _CPU_OR_GPU))

    def moves_models_to(self, device: cst.BaseExpression) -> bool:
        """Whether this file sends a module to the device in this variable."""
        bindings = self._model.variables.bindings(device) if isinstance(device, cst.Name) else ()
        uses = (use for binding in bindings for use in self._model.variables.uses(binding))
        calls = filter(None, (self._tree.enclosing(use, cst.Call) for use in uses))
        return any(self._model.values.of(call).is_module for call in calls)

    @cached_property
    def uses_transformers(self) -> bool:
        words = ("transformers", "PreTrainedModel")
        return any(file.tree.mentions(word) for file in self._with_imported_files() for word in words)

    def is_never_enabled(self, node: cst.CSTNode) -> bool:
        """Whether it runs only under a switch of a helper, which is off and which none of its calls sets."""
        function = self._model.scopes.function_around(node)
        if not isinstance(function, cst.FunctionDef) or self._model.calls.is_entry(function):
            return False
        callers = self._model.calls.callers(function)
        for guard in self._model.guards.around(node) if callers else ():
            binding = self._model.variables.only_binding(guard.test)
            if binding and isinstance(binding.node, cst.Param) and binding.scope.node is function:
                given = [nodes.literal(callee.argument_for(binding.node, call)) for call, callee in callers]
                if all(value is not ... and bool(value) != guard.holds for value in given):
                    return self._is_a_helper(function)
        return False

    def _is_a_helper(self, function: cst.FunctionDef) -> bool:
        """A private function, or a method that a module's `forward` uses and no other file calls."""
        model, name = self._model, function.name.value
        if name.startswith("_"):
            return not name.endswith("__")
        is_a_step = model.classes.method(function) is not None and model.calls.runs_in_forward(function)
        return is_a_step and model.project.search(model.path, Mention.ATTRIBUTE, name) == []

    def _with_imported_files(self) -> Iterator[SemanticModel]:
        model = self._model
        yield model
        paths = dict.fromkeys(name.rpartition(IN_FILE)[0] for name in self._imported_names if IN_FILE in name)
        yield from filter(None, map(model.of_file, islice(paths, _MOST_IMPORTED_FILES)))

    @cached_property
    def _imported_names(self) -> list[str]:
        model, module = self._model, self._model.scopes.module
        references = [binding.reference for bindings in module.bindings.values() for binding in bindings]
        references += [f"{star}:" for star in module.star_imports]
        resolved = (model.names.resolve(reference, model.path) for reference in references if reference)
        return [name for candidates in resolved for name in candidates if name]

    @cached_property
    def _uses_placing_framework(self) -> bool:
        return any(map(self._tree.mentions, _PLACING_FRAMEWORKS))

    @cached_property
    def deals_in_devices(self) -> bool:
        return self._tree.mentions("device") or self.picks_a_device

    @cached_property
    def picks_a_device(self) -> bool:
        """Whether it does more than follow a tensor, as `device=x.device` does."""
        tree = self._tree
        if not all(self._follows_a_tensor(tree.parent(word), word) for word in tree.named("device")):
            return True
        strings = [nodes.string_value(node) or "" for node in self._tree.nodes(cst.SimpleString)]
        strings += (part.value for part in self._tree.nodes(cst.FormattedStringText))
        names_an_accelerator = any(string.partition(":")[0] in tensors.ACCELERATORS for string in strings)
        return names_an_accelerator or self.has_device_option or any(map(self._tree.mentions, _DEVICE_WORDS))

    def _follows_a_tensor(self, user: cst.CSTNode | None, word: cst.CSTNode) -> bool:
        if isinstance(user, cst.Attribute) and user.attr is word:
            return self._model.values.of(user.value).tensor is not None
        return isinstance(user, cst.Arg) and user.keyword is word

    @cached_property
    def has_device_option(self) -> bool:
        """Whether this file lets its user, or a framework, choose the device."""
        tree = self._tree
        functions = tree.nodes(cst.FunctionDef)
        initialisers = (function for function in functions if function.name.value == "__init__")
        declarations = (tree.parent(method) for method in tree.attributes_named("add_argument"))
        flags = (
            nodes.string_value(call.args[0].value) for call in declarations if isinstance(call, cst.Call) and call.args
        )
        return (
            self._uses_placing_framework
            or any(_DEVICE_OPTION.fullmatch(flag or "") for flag in flags)
            or any(
                _DEVICE_OPTION.fullmatch(setting) for function in initialisers for setting in self._settings(function)
            )
        )

    def _settings(self, initialiser: cst.FunctionDef) -> Iterator[str]:
        """The names of its parameters, and of what it reads from them: `args.device`, or `args["device"]`."""
        parameters = [param.name.value for param in nodes.parameters(initialiser)[1:]]
        yield from parameters
        for read in self._tree.walk(initialiser.body, cst.Attribute):
            is_called = isinstance(call := self._tree.parent(read), cst.Call) and call.func is read
            if nodes.dotted(nodes.root_name(read)) in parameters and not is_called:
                yield read.attr.value
        for item in self._tree.walk(initialiser.body, cst.Subscript):
            if nodes.dotted(nodes.root_name(item)) in parameters and isinstance(key := item.slice[0].slice, cst.Index):
                yield nodes.string_value(key.value) or ""


def is_moved_by_a_framework(cls: Class) -> bool:
    return any(base.partition(".")[0] in _PLACING_FRAMEWORKS for base in cls.outside_bases)
