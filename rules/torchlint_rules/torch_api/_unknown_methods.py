"""Finds the calls of a tensor's or a module's methods whose name or keywords the table of torch's names lacks.

Many objects pass for tensors, so a name counts only if it is nearly right, or if torch is seen to make the tensor.
"""

from collections.abc import Iterator
from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.knowledge.torch_names import MODULE, TENSOR, members
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Confidence, Instance
from torchlint_rules._spelling import nearest
from torchlint_rules.torch_api._unknown import Kind, Unknown, member_at, unknown_keywords

_FACTORIES = frozenset(tensors.FACTORIES)
ARRAY_METHODS = names("astype")
_OTHERS_METHODS = names("quantize rindex rsplit todense")
"""They look like typos of a tensor's methods."""
_SHORTEST_TYPO = 6


class UnknownMethods:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def find(self) -> Iterator[Unknown]:
        of_tensors = members(TENSOR)
        for call in self._tree.nodes(cst.Call):
            method = call.func
            if type(method) is not cst.Attribute:
                continue
            name = method.attr.value
            if name == "__init__":
                yield from self._in_base_constructor(call, method.value)
            elif name not in of_tensors and (name in ARRAY_METHODS or _is_like_a_tensor_method(name)):
                is_tensor = self._is_no_array if name in ARRAY_METHODS else self._may_be_tensor
                if is_tensor(method.value):
                    yield Unknown(Kind.METHOD, method.attr, TENSOR, of_tensors)
            elif call.args and (call.args[-1].keyword or call.args[-1].star):
                yield from self._in_keywords(call, method)

    def _in_keywords(self, call: cst.Call, method: cst.Attribute) -> Iterator[Unknown]:
        name = method.attr.value
        for unknown in unknown_keywords(call, f"{TENSOR}.{name}", members(TENSOR).get(name)):
            is_tensor = self._may_be_tensor if nearest(unknown.word.value, unknown.known) else self._is_plain_tensor
            if is_tensor(method.value) and not self._has_other_members(method.value):
                yield unknown
        found = unknown_keywords(call, f"{MODULE}.{name}", members(MODULE).get(name))
        if found and self._runs_modules_own(method):
            yield from found

    def _in_base_constructor(self, call: cst.Call, receiver: cst.BaseExpression) -> list[Unknown]:
        """For `super().__init__(...)` in a direct subclass of one of torch's classes."""
        cls = self._tree.enclosing(call, cst.ClassDef) if any(argument.keyword for argument in call.args) else None
        if cls is None or len(cls.bases) != 1 or not self._model.call_to(receiver, "builtins.super"):
            return []
        base = self._model.names.qualified(cls.bases[0].value) or ""
        # Classes that are made to be mixed with others pass on the keywords of those.
        return unknown_keywords(call, base, member) if (member := member_at(base)) and member.keywords else []

    def _may_be_tensor(self, node: cst.BaseExpression) -> bool:
        """Enough for a near miss. An attribute may as well be a model, so it needs more than a variable does."""
        confidence = Confidence.PROVEN if isinstance(node, cst.Attribute) else Confidence.POSSIBLE
        return not self._model.names.qualified(node) and self._model.values.of(node).is_tensor(confidence)

    def _has_other_members(self, node: cst.BaseExpression) -> bool:
        """Whether its function asks the variable for something that no tensor has. It then only imitates one."""
        function = self._model.scopes.function_around(node)
        mentions = self._tree.named(node.value, function) if isinstance(node, cst.Name) else ()
        reads = ((mention, self._tree.parent(mention)) for mention in mentions)
        asked = (read.attr.value for owner, read in reads if isinstance(read, cst.Attribute) and read.value is owner)
        return any(name not in members(TENSOR) for name in asked)

    def _is_plain_tensor(self, node: cst.BaseExpression) -> bool:
        """Whether it is surely torch's. Other libraries' objects pass for tensors, and take more keywords."""
        return self._model.flow.only_comes_from(node, self._makes_a_tensor, fields=False)

    def _is_no_array(self, node: cst.BaseExpression) -> bool:
        """An annotation of `Tensor` is often wrong where the method's result goes straight to NumPy."""
        call = self._tree.method_call_on(node)
        taker = self._tree.call_given(call[1]) if call else None
        is_for_numpy = taker is not None and (self._model.names.qualified(taker.func) or "").startswith("numpy.")
        return not is_for_numpy and self._is_plain_tensor(node)

    def _makes_a_tensor(self, source: Place) -> bool:
        node, file = source.node, self._model.file_of(source.node)
        binding = file.variables.only_binding(node)
        if binding and isinstance(binding.node, cst.Param) and binding.node.annotation:
            return not source.path and file.names.refers_to(binding.node.annotation.annotation, "torch.Tensor")
        return not source.path and file.call_to(node, _FACTORIES) is not None

    def _runs_modules_own(self, method: cst.Attribute) -> bool:
        """Whether it is `nn.Module`'s method, and no subclass's."""
        instances = self._model.values.of(method.value).every(Instance)
        return bool(instances) and all(
            (cls := instance.cls)
            and cls.is_module
            and (cls.name in layers.WEIGHTED_LAYERS if cls.is_outside else cls.outside_bases == {layers.MODULE})
            and not cls.defines(method.attr.value)
            for instance in instances
        )


@cache
def _is_like_a_tensor_method(name: str) -> bool:
    """Whether one letter more, less or changed, or two swapped, may make it one. `difflib` is too slow to ask here."""
    if len(name) < _SHORTEST_TYPO or name[0] == "_" or name in _OTHERS_METHODS:
        return False
    return not _shortened_methods().isdisjoint(_shortened(name))


@cache
def _shortened_methods() -> frozenset[str]:
    return frozenset(short for name in members(TENSOR) for short in _shortened(name))


def _shortened(name: str) -> list[str]:
    return [name, *(name[:index] + name[index + 1 :] for index in range(len(name)))]
