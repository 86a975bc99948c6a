"""Rewrites that keep a size in the trace, where it is a tensor of zero dimensions and no `int`."""

import libcst as cst

from torchlint.authoring import Fix, SemanticModel
from torchlint.edits.editor import Editor
from torchlint.edits.expressions import is_atom
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.values import Confidence, Container, Primitive
from torchlint.syntax import nodes
from torchlint_rules.capture._computations import consumer_of
from torchlint_rules.capture._sizes import size_read_at

_KEEP_INTEGERS = (cst.Add, cst.Subtract, cst.Multiply, cst.FloorDivide, cst.Modulo)
_RECORD_SIZES = names(
    """view reshape expand repeat narrow topk zeros ones empty full rand randn arange eye new_zeros new_ones new_empty
    new_full"""
)
"""The functions and methods of torch in whose arguments a trace follows a size, alone or in a tuple."""


class SizeFixes:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._edit = model.analysis(Editor)

    def for_call(self, call: cst.Call, name: str) -> Fix | None:
        """`name` is that of the builtin."""
        given = [argument.value for argument in call.args if not argument.keyword and not argument.star]
        if len(given) != len(call.args) or self._edit.has_comment(call) or not self._stays_in_torch(call):
            return None
        match name, given:
            case "len", [tensor]:
                # A list or an array has a length too.
                make = Fix.safe if self._model.values.of(tensor).is_tensor() else Fix.unsafe
                return make("Use `.shape[0]`", self._edit.replace(call, f"{self._edit.atom_text(tensor)}.shape[0]"))
            case "int", [number]:
                return self._without_int(call, number)
            case (("min" | "max"), [first, second]):
                return self._clamped(call, name, first, second) or self._clamped(call, name, second, first)
        return None

    def _without_int(self, call: cst.Call, number: cst.BaseExpression) -> Fix | None:
        match number:
            case cst.BinaryOperation(left=size, operator=cst.Divide(), right=cst.Integer() as divisor):
                # `int` and `//` agree on what isn't negative.
                is_exact = self._is_size(size)
                text = f"{self._tree.outer_text(size)} // {divisor.value}"
            case _:
                is_exact, text = self._is_integer(number), self._tree.text(number)
        if not is_exact or "\n" in text:
            return None
        return Fix.safe(
            "Remove `int`", self._edit.replace(call, text if is_atom(number) else self._enclosed(call, text))
        )

    def _clamped(self, call: cst.Call, name: str, size: cst.BaseExpression, bound: cst.BaseExpression) -> Fix | None:
        """TorchScript decides the `isinstance` while it compiles, so the two types don't clash."""
        tensor_type = self._edit.imports.spell("torch.Tensor", call)
        is_repeatable = nodes.dotted(size) or self._is_read_of_a_variable(size)
        if tensor_type is None or not is_repeatable or not self._is_size(size) or "\n" in self._tree.text(call):
            return None
        if not isinstance(bound, cst.Integer) and not nodes.dotted(bound):
            return None
        written, keyword = self._tree.text(size), "max" if name == "min" else "min"
        clamped = f"{written}.clamp({keyword}={self._tree.text(bound)})"
        text = f"{clamped} if isinstance({written}, {tensor_type.text}) else {self._tree.text(call)}"
        make = Fix.safe if self._is_integer(bound) else Fix.unsafe
        return make("Use `clamp` in a trace", self._edit.replace(call, self._enclosed(call, text)), *tensor_type.edits)

    def _enclosed(self, call: cst.Call, text: str) -> str:
        stands_alone = call.lpar or isinstance(self._tree.parent(call), cst.Assign | cst.Arg | cst.Element)
        return text if stands_alone else f"({text})"

    def _is_read_of_a_variable(self, size: cst.BaseExpression) -> bool:
        """As `x.size(0)` and `self.x.shape[0]` are, which cost nothing to write twice."""
        read = size.func if isinstance(size, cst.Call) else size.value if isinstance(size, cst.Subscript) else None
        return nodes.dotted(read) is not None

    def _is_size(self, node: cst.BaseExpression) -> bool:
        """Whether it is always one that is read in this function, and nothing is computed from it."""
        sources = self._model.flow.sources(node, fields=False)
        return all(self._tree.has(source.node) and self._reads_size(source) for source in sources)

    def _reads_size(self, source: Place) -> bool:
        """An item of a shape is its own source."""
        node = source.node
        wholes = [binding.value for binding in self._model.bindings(node) if binding.path and binding.value]
        wholes += [node.value] if isinstance(node, cst.Subscript) else []
        if wholes:
            return all(size_read_at(self._model, Place(whole, (ANY_ITEM,))) for whole in wholes)
        return size_read_at(self._model, source) is not None

    def _is_integer(self, node: cst.BaseExpression) -> bool:
        if isinstance(node, cst.BinaryOperation):
            return isinstance(node.operator, _KEEP_INTEGERS) and all(map(self._is_integer, (node.left, node.right)))
        return type(self._model.values.of(node).literal) is int or self._is_size(node)

    def _stays_in_torch(self, call: cst.Call) -> bool:
        """Whether every use takes a tensor for a number, and keeps it in the trace."""
        search = self._model.flow.forward(call, callers=False)
        for place in search:
            if not self._tree.has(place.node) or place.frame:
                return False
            user = consumer_of(self._tree, place.node)
            if isinstance(user, cst.BinaryOperation) and self._gives_an_integer(user):
                search.add(place.then(user))
            elif not self._takes_a_size(user, place):
                return False
        return search.is_complete and all(isinstance(store.binding.node, cst.Name) for store in search.stores)

    def _gives_an_integer(self, operation: cst.BinaryOperation) -> bool:
        value = self._model.values.of(operation)
        is_other = self._is_tensor(operation) or any(value.of_kind(Container)) or Primitive.STRING in value
        return isinstance(operation.operator, _KEEP_INTEGERS) and not is_other

    def _takes_a_size(self, user: cst.CSTNode, place: Place) -> bool:
        match user:
            case cst.Assign() | cst.AnnAssign() | cst.Element():
                return self._model.flow.goes_on(place.node)
            case cst.BinaryOperation():
                return not place.path and self._is_tensor(user, Confidence.POSSIBLE)
            case cst.Subscript():
                return user.value is not place.node and self._is_tensor(user.value)
            case cst.Call(func=cst.Attribute(value=owner, attr=name)) if name.value in _RECORD_SIZES:
                return self._model.names.refers_to(owner, "torch") or self._is_tensor(owner, Confidence.POSSIBLE)
        return False

    def _is_tensor(self, node: cst.BaseExpression, confidence: Confidence = Confidence.LIKELY) -> bool:
        return self._model.values.of(node).is_tensor(confidence)
