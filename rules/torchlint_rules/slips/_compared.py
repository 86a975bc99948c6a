"""What is known of a value that is compared with a string."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Confidence, Primitive, Tensor
from torchlint.syntax import nodes
from torchlint_rules.slips._strings import Strings

_STRING_BUILDERS = names(
    "capitalize casefold decode format join lower lstrip read read_text readline rstrip strip title upper"
)
_STRING_METHODS = _STRING_BUILDERS | names("startswith endswith encode splitlines partition rpartition rsplit")
_PARSERS = names("builtins.input json.load json.loads yaml.load yaml.safe_load pickle.load pickle.loads os.getenv")
_PARSING_METHODS = names("parse_args parse_known_args readlines splitlines split rsplit partition rpartition")
_TAKE_ANYTHING = names("print str repr format ValueError KeyError NotImplementedError RuntimeError", "builtins.")


def is_built_at_run_time(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it is seen to be parsed, read or put together, which makes another object than any literal."""
    return any(_builds(model, origin) for origin in model.origins(node))


def may_be_array(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether the code leaves room for an array there, which `==` would compare element by element."""
    values = model.flow.value_at_sources(node)
    if Primitive.ARRAY in values or any(tensor.confidence > Confidence.POSSIBLE for tensor in values.of_kind(Tensor)):
        return True
    if model.analysis(Strings).is_string(node) or all(_builds(model, origin) for origin in model.origins(node)):
        return False
    places = (place for read in _reads_alike(model, node) for place in model.flow.forward(read))
    uses = [place.node for place in places if not place.path and model.tree.has(place.node)]
    if any(_is_used_as_string(model, use) and not model.guards.around(use) for use in uses):
        return False
    return not all(_suits_a_string(model, use) for use in uses)


def _builds(model: SemanticModel, node: cst.BaseExpression) -> bool:
    match node:
        case cst.FormattedString():
            return any(isinstance(part, cst.FormattedStringExpression) for part in node.parts)
        case cst.Call(func=cst.Attribute(attr=method)) if method.value in _STRING_BUILDERS | _PARSING_METHODS:
            return not model.values.of(node).flattened().tensor
        case cst.Call():
            return model.call_to(node, _PARSERS) is not None
        case cst.Attribute(attr=cst.Name("type")) if model.analysis(Strings).is_device(node.value):
            return True
        case cst.Attribute() | cst.Subscript():
            # One step only: a loop such as `node = node.next` has no first origin.
            return any(isinstance(whole, cst.Call) and _builds(model, whole) for whole in model.origins(node.value))
    return False


def _reads_alike(model: SemanticModel, node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """The expressions that may give the same value."""
    if isinstance(node, cst.Name) and (bindings := model.bindings(node)):
        yield from (use for binding in bindings for use in model.variables.uses(binding))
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
        return any(map(model.analysis(Strings).is_literal, (parent.left, parent.right)))
    call = model.tree.call_given(use)
    if call and (model.call_to(call, _TAKE_ANYTHING) or nodes.last_name(call.func) == "format"):
        return True
    is_renamed = any(isinstance(binding.node, cst.Name) for binding in model.scopes.bound_from(use))
    return is_renamed or _is_used_as_string(model, use)
