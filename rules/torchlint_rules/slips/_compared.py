"""What is known of the value that `is` compares with a string: what makes it, and what else is done with it.

label = line.split()[0]    # built at run time, so it is never the same object as a literal
weights * 2                # `weights` may be an array, which `==` compares element by element
"""

from collections.abc import Iterator
from enum import Enum, auto

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.infer.values import Confidence, Primitive, Tensor
from torchlint.syntax import nodes
from torchlint_rules.slips._strings import is_device, is_string, is_string_constant, is_string_literal

_STRING_BUILDERS = names(
    "capitalize casefold decode format join lower lstrip read read_text readline rstrip strip title upper"
)
_STRING_METHODS = _STRING_BUILDERS | names("startswith endswith encode splitlines partition rpartition rsplit")
_PARSERS = names("builtins.input json.load json.loads yaml.load yaml.safe_load pickle.load pickle.loads os.getenv")
_PARSING_METHODS = names("parse_args parse_known_args readlines splitlines split rsplit partition rpartition")
_TAKE_ANYTHING = names("print str repr format ValueError KeyError NotImplementedError RuntimeError", "builtins.")
_ARRAY_LIBRARIES = names("numpy pandas scipy sklearn")


def is_compared_by_value(model: SemanticModel, string: cst.BaseExpression, other: cst.BaseExpression) -> bool:
    """Whether an identity test against a variable that holds a string must have been meant as equality."""
    if nodes.literal(other) is not ... or isinstance(other, cst.Ellipsis):
        return False
    if not is_string_constant(model, string):
        return is_string(model, other) or not _may_be_sentinel(model, other)
    # After `value = table.get(key, MISSING)` the string is a sentinel, and the very same object.
    sentinel = model.flow.identities(string)
    return not any(
        sentinel & model.flow.identities(argument.value, place.frame)
        for place in model.flow.backward(other)
        if isinstance(place.node, cst.Call)
        for argument in place.node.args
    )


def is_built_at_run_time(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it is seen to be parsed, read or put together, which makes another object than any literal."""
    return any(_builds(model, source) for source in model.flow.sources(node))


def may_be_array(model: SemanticModel, node: cst.BaseExpression, *, from_any_caller: bool) -> bool:
    """Whether the code leaves room for an array there. `from_any_caller` also allows for what other files pass."""
    values = model.flow.value_at_sources(node)
    if Primitive.ARRAY in values or any(tensor.confidence > Confidence.POSSIBLE for tensor in values.of_kind(Tensor)):
        return True
    sources = model.flow.sources(node)
    if is_string(model, node) or all(_builds(model, source) for source in sources):
        return False
    usage = model.analysis(_Usages).of(node)
    if usage is _Usage.AS_STRING:
        return False
    is_given = from_any_caller and _works_with_arrays(model) and any(_is_parameter(model, at.node) for at in sources)
    return is_given or usage is _Usage.OTHER


class _Usage(Enum):
    AS_STRING = auto()
    """A method of strings is always called on it."""
    ONLY_COMPARED = auto()
    """Or shown."""
    OTHER = auto()


class _Usages:
    """What the file does with a value. A variable that is compared many times is searched once."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._known: dict[object, _Usage] = {}

    def of(self, node: cst.BaseExpression) -> _Usage:
        key = node.attr.value if isinstance(node, cst.Attribute) else tuple(self._model.bindings(node)) or node
        if key not in self._known:
            self._known[key] = self._find(node)
        return self._known[key]

    def _find(self, node: cst.BaseExpression) -> _Usage:
        model, reads = self._model, list(_reads_alike(self._model, node)) or [node]
        if all(isinstance(model.tree.parent(read), cst.Comparison | cst.ComparisonTarget) for read in reads):
            return _Usage.ONLY_COMPARED
        search = model.flow.forward(reads[0], callers=False)
        for read in reads[1:]:
            search.add(Place(read))
        uses = [place.node for place in search if not place.path and model.tree.has(place.node)]
        if any(_is_used_as_string(model, use) and not model.guards.around(use) for use in uses):
            return _Usage.AS_STRING
        is_plain = search.is_complete and all(_suits_a_string(model, use) for use in uses)
        return _Usage.ONLY_COMPARED if is_plain else _Usage.OTHER


def _may_be_sentinel(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it may be a fixed object, such as `UNSET` or `Mode.FAST`, and not something passed in or computed."""
    root = nodes.root_name(node)
    bindings = model.variables.bindings(root) if root else ()
    if not bindings or not all(isinstance(binding.scope.node, cst.FunctionDef) for binding in bindings):
        return True
    return any(model.file_of(at.node).call_to(at.node, "builtins.object") for at in model.flow.sources(node))


def _builds(model: SemanticModel, source: Place) -> bool:
    node, file = source.node, model.file_of(source.node)
    match node:
        case cst.FormattedString():
            return any(isinstance(part, cst.FormattedStringExpression) for part in node.parts)
        case cst.Call(func=cst.Attribute(attr=method)) if method.value in _STRING_BUILDERS | _PARSING_METHODS:
            return not file.values.of(node, source.frame).flattened().tensor
        case cst.Call():
            return file.call_to(node, _PARSERS) is not None
        case cst.Attribute(attr=cst.Name("type")) if is_device(file, node.value):
            return True
        case cst.Attribute() | cst.Subscript():
            # One step only: a loop such as `node = node.next` has no first source.
            wholes = model.flow.sources(source.then(node.value))
            return any(isinstance(whole.node, cst.Call) and _builds(model, whole) for whole in wholes)
    return False


def _works_with_arrays(model: SemanticModel) -> bool:
    return model.uses_torch or not _ARRAY_LIBRARIES.isdisjoint(model.tree.identifiers)


def _is_parameter(model: SemanticModel, source: cst.BaseExpression) -> bool:
    return any(binding.kind is BindingKind.PARAMETER for binding in model.file_of(source).bindings(source))


def _reads_alike(model: SemanticModel, node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """The expressions that may give the same value."""
    if isinstance(node, cst.Name) and (bindings := model.bindings(node)):
        yield from (read for binding in bindings for read in model.reads(binding))
    elif isinstance(node, cst.Attribute):
        yield from filter(model.scopes.is_read, model.tree.attributes_named(node.attr.value))
    else:
        text, around = model.tree.text(node), model.scopes.function_around(node) or model.tree.statement_of(node)
        yield from (other for other in model.tree.walk(around, type(node)) if model.tree.text(other) == text)


def _is_used_as_string(model: SemanticModel, use: cst.BaseExpression) -> bool:
    method = model.tree.method_call_on(use)
    return method is not None and method[0] in _STRING_METHODS


def _suits_a_string(model: SemanticModel, use: cst.BaseExpression) -> bool:
    """Whether it is only compared, shown or given another name here."""
    parent = model.tree.parent(use)
    if isinstance(parent, cst.Comparison | cst.ComparisonTarget | cst.FormattedStringExpression):
        return True
    if isinstance(parent, cst.BinaryOperation):
        return is_string_literal(parent.left) or is_string_literal(parent.right)
    call = model.tree.call_given(use)
    if call and (model.call_to(call, _TAKE_ANYTHING) or nodes.last_name(call.func) == "format"):
        return True
    is_renamed = any(isinstance(binding.node, cst.Name) for binding in model.scopes.bound_from(use))
    return is_renamed or _is_used_as_string(model, use)
