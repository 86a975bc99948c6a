"""What annotations, and the way that a variable is used, say about its value.

    def helper(x, n):
        return x.unsqueeze(0)[: len(range(n))]    # only a tensor has `unsqueeze`, and only a number goes into `range`

Evidence only settles what is otherwise unknown or unsure.
"""

from dataclasses import dataclass, replace

import libcst as cst

from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import (
    ARRAY_ATTRIBUTES,
    FACTORIES,
    LEGACY_DTYPES,
    LIKE_FACTORIES,
    TENSOR_ONLY_ATTRIBUTES,
    Size,
    tensor_attributes,
)
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.operations import function_application
from torchlint.semantic.infer.values import (
    FROM_INPUT,
    NONE,
    NUMBER,
    STRING,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    Device,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
    Value,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes

_TYPES = {
    **dict.fromkeys(
        names(" ".join(["Tensor", *LEGACY_DTYPES]), "torch."), AbstractValue.of(Tensor(DeviceKind.UNKNOWN))
    ),
    **dict.fromkeys(names("int float bool", "builtins."), NUMBER),
    "builtins.str": STRING,
    "numpy.ndarray": AbstractValue.of(Primitive.ARRAY),
    "torch.Size": AbstractValue.of(Primitive.SHAPE),
    "torch.device": AbstractValue.of(Device(DeviceKind.MODEL)),
    "torch.dtype": AbstractValue.of(Primitive.DTYPE),
    "torch.nn.Parameter": AbstractValue.of(Tensor(DeviceKind.MODEL, is_parameter=True)),
}
_SEQUENCES = names("list List tuple Tuple Sequence Iterable")
_MAPPINGS = names("dict Dict Mapping OrderedDict")
_TYPE_TESTS = ("builtins.isinstance", "builtins.hasattr", "builtins.type", "torch.is_tensor", "torch.jit.isinstance")
_MODULE_SIGNS = names("eval to cuda cpu half float bfloat16 parameters state_dict load_state_dict")
_ALSO_COMMANDS = names("clamp contiguous detach expand gather narrow permute unbind")
"""A tensor's would do nothing as a statement, so that is no sign of one: `handle.detach()`."""
_LONGEST_QUOTED_ANNOTATION = 200


@dataclass
class _Signs:
    confidence: Confidence | None = None
    other: Primitive | None = None
    is_taken_apart: bool = False
    is_in_doubt: bool = False
    """Whether its type is tested, or it is used as no tensor can be: a batch of graphs has `size()` too."""


class Evidence:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._tree = file.tree
        self._signs: dict[Binding, _Signs] = {}

    def annotated(self, annotation: cst.BaseExpression, place: cst.CSTNode | None = None) -> AbstractValue:
        """The values of a type. `place` is where the quoted annotation stands that this one was parsed from."""
        match annotation:
            case cst.Name(value="None"):
                return NONE
            case cst.BinaryOperation(operator=cst.BitOr()):
                return AbstractValue.union(self.annotated(side, place) for side in (annotation.left, annotation.right))
            case cst.SimpleString() if place is None:
                quoted = _parse_quoted(annotation)
                return self.annotated(quoted, annotation) if quoted else UNKNOWN
            case cst.Subscript():
                return self._generic(annotation, place)
        if (last := nodes.last_name(annotation)) in _SEQUENCES | _MAPPINGS:
            return AbstractValue.of(Container((UNKNOWN,), is_mapping=last in _MAPPINGS))
        name = self._file.names.qualified_text(nodes.dotted(annotation), place or annotation)
        if name in _TYPES:
            return _TYPES[name]
        cls = self._file.classes.named(name)
        is_known = cls is not None and (cls.is_module or (name or "").startswith("torch."))
        return AbstractValue.of(Instance(cls, is_module=cls.is_module)) if cls and is_known else UNKNOWN

    def sharpen(self, binding: Binding, values: AbstractValue) -> AbstractValue:
        """`values`, with what is unsure in them settled by the uses of `binding`."""
        loaded = values.only(Instance)
        if loaded and loaded.is_pretrained and not loaded.is_module and self._is_moved_or_switched(binding):
            return values.map(lambda value: (replace(loaded, is_module=True) if value is loaded else value,))
        if not any(map(_is_unsure, values)):
            return values
        signs = self._signs_of(binding)
        confidence = (
            min(signs.confidence, Confidence.LIKELY) if signs.confidence and signs.is_in_doubt else signs.confidence
        )

        def settle(value: Value) -> tuple[Value]:
            if not _is_unsure(value):
                return (value,)
            if signs.other and confidence is not Confidence.PROVEN:
                return (signs.other,) if signs.other is not Primitive.NUMBER or not confidence else (value,)
            if isinstance(value, Tensor):
                return (replace(value, confidence=max(value.confidence, confidence or value.confidence)),)
            return (Tensor(DeviceKind.UNKNOWN),) if confidence is Confidence.PROVEN else (value,)

        return values.map(settle)

    def _is_moved_or_switched(self, binding: Binding) -> bool:
        """Whether a method such as `eval` or `cuda` is called on it, which a tokenizer or a config doesn't have."""
        users = map(self._tree.parent, self._file.variables.uses(binding))
        return any(isinstance(user, cst.Attribute) and user.attr.value in _MODULE_SIGNS for user in users)

    def is_used_as_array(self, binding: Binding) -> bool:
        return self._signs_of(binding).confidence is not None

    def is_in_doubt(self, binding: Binding) -> bool:
        return self._signs_of(binding).is_in_doubt

    def may_be_container(self, binding: Binding) -> bool:
        """Whether it is indexed, unpacked or looped over, or has fields, and is never used as only an array can be."""
        signs = self._signs_of(binding)
        return signs.is_taken_apart and signs.confidence is None

    def _signs_of(self, binding: Binding) -> _Signs:
        if binding not in self._signs:
            self._signs[binding] = self._read_signs(binding)
        return self._signs[binding]

    def _generic(self, annotation: cst.Subscript, place: cst.CSTNode | None) -> AbstractValue:
        indices = [element.slice.value for element in annotation.slice if isinstance(element.slice, cst.Index)]
        kind = nodes.last_name(annotation.value)
        if kind == "Literal":
            return STRING if all(nodes.string_value(index) is not None for index in indices) else UNKNOWN
        members = [self.annotated(index, place) for index in indices if not isinstance(index, cst.Ellipsis)]
        if not members:
            return UNKNOWN
        if kind in ("Optional", "Union"):
            return AbstractValue.union([*members, NONE] if kind == "Optional" else members)
        if kind in _SEQUENCES:
            return AbstractValue.of(Container(tuple(members), is_exact=len(members) > 1))
        if kind in _MAPPINGS:
            return AbstractValue.of(Container((members[-1],), is_mapping=True))
        # `Annotated[Tensor, ...]`, and jaxtyping's `Float[Tensor, "batch width"]`.
        is_decorated = kind in ("Annotated", "Final") or (len(indices) == 2 and nodes.string_value(indices[1]))
        return members[0] if is_decorated else UNKNOWN

    def _read_signs(self, binding: Binding) -> _Signs:
        signs = _Signs()
        for use in self._file.variables.uses(binding):
            confidence = None
            parent = self._tree.parent(use)
            if type(parent) is cst.Attribute:
                confidence = self._confidence_from_attribute(parent)
                if parent.attr.value == "astype":
                    signs.other = Primitive.ARRAY
                signs.is_in_doubt |= parent.attr.value[0] != "_" and parent.attr.value not in tensor_attributes()
            elif type(parent) is cst.Call:
                signs.is_in_doubt = True
            elif type(parent) is cst.Subscript and len(parent.slice) > 1:
                confidence = Confidence.LIKELY
            elif type(parent) is cst.Arg and not parent.star:
                confidence = self._read_argument(parent, signs)
            signs.is_taken_apart |= _takes_apart(parent)
            if confidence:
                signs.confidence = max(confidence, signs.confidence or confidence)
        return signs

    def _confidence_from_attribute(self, attribute: cst.Attribute) -> Confidence | None:
        name = attribute.attr.value
        user = self._tree.parent(attribute)
        is_called = isinstance(user, cst.Call) and user.func is attribute
        if is_called and name in _ALSO_COMMANDS and user and isinstance(self._tree.parent(user), cst.Expr):
            return None
        if (name in TENSOR_ONLY_ATTRIBUTES and is_called != (name == "is_cuda")) or (name == "size" and is_called):
            return Confidence.PROVEN
        return Confidence.LIKELY if name in ARRAY_ATTRIBUTES else None

    def _read_argument(self, argument: cst.Arg, signs: _Signs) -> Confidence | None:
        call = self._tree.parent(argument)
        if not isinstance(call, cst.Call):
            return None
        callee = self._file.names.qualified(call.func) or ""
        if callee in _TYPE_TESTS:
            signs.is_in_doubt = True
        elif callee == "torch.from_numpy":
            signs.other = Primitive.ARRAY
        elif callee == "builtins.range" or (
            FACTORIES.get(callee) in (Size.VECTOR, Size.MATRIX) and not argument.keyword
        ):
            signs.other = signs.other or Primitive.NUMBER
        elif FACTORIES.get(callee) is Size.VARIADIC and not argument.keyword:
            signs.other = signs.other or (
                Primitive.NUMBER if len(call.args) > 1 and not call.args[1].keyword else Primitive.UNKNOWN
            )
        elif callee.removeprefix("torch.") in LIKE_FACTORIES and call.args[0] is argument:
            return Confidence.PROVEN
        elif (application := function_application(self._file, call)) and any(
            slot.must_be_tensor and slot.node is argument.value for slot in application.slots
        ):
            # `torch.cat(parts)` takes a sequence.
            return (
                None
                if application.operation.operands[-1][0] == "*" and application.name != "einsum"
                else Confidence.PROVEN
            )
        return None


def as_input(values: AbstractValue) -> AbstractValue:
    """The values of an argument of `forward` that has this type."""

    def convert(value: Value) -> AbstractValue:
        if isinstance(value, Container):
            return AbstractValue.of(replace(value, items=tuple(map(as_input, value.items))))
        if isinstance(value, Tensor):
            return AbstractValue.of(replace(value, device_kind=DeviceKind.MODEL))
        return FROM_INPUT if value is Primitive.UNKNOWN else AbstractValue.of(value)

    return values.map(convert)


def _takes_apart(user: cst.CSTNode | None) -> bool:
    if type(user) is cst.Attribute:
        return user.attr.value not in tensor_attributes()
    if type(user) is cst.Assign:
        return isinstance(user.targets[0].target, cst.Tuple | cst.List)
    return isinstance(user, cst.Subscript | cst.For | cst.CompFor | cst.StarredElement)


def _is_unsure(value: Value) -> bool:
    return value is Primitive.UNKNOWN or (isinstance(value, Tensor) and value.confidence < Confidence.PROVEN)


def _parse_quoted(annotation: cst.SimpleString) -> cst.BaseExpression | None:
    text = nodes.string_value(annotation)
    try:
        return cst.parse_expression(text) if text and len(text) < _LONGEST_QUOTED_ANNOTATION else None
    except Exception:  # libcst raises many unrelated types.
        return None
