"""Which methods of a rule the engine calls, and whether it can do all that the rule's class asks for."""

import ast
import inspect
from difflib import get_close_matches
from functools import cache

import libcst as cst

from torchlint.rule import Rule
from torchlint.selectors import NodeType
from torchlint.syntax.children import LAYOUT_TYPES

_HOOKS = ("on_visit", "on_leave", "on_visit_attribute", "on_leave_attribute")
# What the decorators of `libcst.matchers` put on a method. Importing that module takes a third of a second.
_MATCHER_MARKS = ("_call_if_inside_matcher", "_call_if_not_inside_matcher", "_visit_matcher", "_leave_matcher")
_NODE_TYPES: dict[str, type[cst.CSTNode]] = {
    name: value for name, value in vars(cst).items() if inspect.isclass(value) and issubclass(value, cst.CSTNode)
}
_LIBCST_NODES = "https://libcst.readthedocs.io/en/latest/nodes.html"
_FOR_AST_NODES = {
    "AsyncFor": "`For`",
    "AsyncFunctionDef": "`FunctionDef`",
    "AsyncWith": "`With`",
    "BinOp": "`BinaryOperation`",
    "BoolOp": "`BooleanOperation`",
    "Compare": "`Comparison`",
    "Constant": "`Integer`, `Float` or `SimpleString`, and `Name` for True, False and None",
    "Delete": "`Del`",
    "JoinedStr": "`FormattedString`",
    "UnaryOp": "`UnaryOperation`",
    "keyword": "`Arg`",
}


class UnsupportedRule(Exception):
    """A rule asks for something that would silently not happen."""


@cache
def visited_types(rule: type[Rule]) -> frozenset[type[cst.CSTNode]]:
    """The types that it has a `visit_` or `leave_` method for. Raises `UnsupportedRule`."""
    return frozenset(visitor_methods(rule, rule.starts_from.node_types).values())


def visitor_methods(rule: type[cst.CSTVisitor], selected: tuple[NodeType, ...]) -> dict[str, NodeType]:
    """The type that each of its `visit_` and `leave_` methods is for. Raises `UnsupportedRule`."""
    inherited = cst.CSTVisitor.__mro__
    members = {name: getattr(rule, name) for base in rule.__mro__ if base not in inherited for name in vars(base)}
    for name, member in members.items():
        if name in _HOOKS:
            raise UnsupportedRule(f"`{name}` is never called: write a `visit_` or `leave_` method for each node type")
        if any(hasattr(member, mark) for mark in _MATCHER_MARKS):
            raise UnsupportedRule(f"`{name}` has a matcher decorator: call `libcst.matchers.matches` in it instead")
    if rule.METADATA_DEPENDENCIES:
        raise UnsupportedRule("`METADATA_DEPENDENCIES` are not resolved: ask `self.model`")
    found = {name: _visited_type(name, selected) for name in members if name.startswith(("visit_", "leave_"))}
    if not found:
        raise UnsupportedRule("it has no `visit_` or `leave_` method")
    return found


def _visited_type(method: str, selected: tuple[NodeType, ...]) -> NodeType:
    prefix, _, name = method.partition("_")
    node_type = _NODE_TYPES.get(name)
    if node_type is None and (owner := name.partition("_")[0]) in _NODE_TYPES:
        problem = f"attributes of nodes are not visited, so use `{prefix}_{owner}`"
    elif node_type is None and inspect.isclass(getattr(ast, name, None)):
        problem = f"`{name}` is a node of `ast`, and rules visit libcst's: {_LIBCST_NODES}"
        problem += f". Use {_FOR_AST_NODES[name]}" if name in _FOR_AST_NODES else ""
    elif node_type is None:
        guesses = (f" (did you mean `{prefix}_{guess}`?)" for guess in get_close_matches(name, _NODE_TYPES, 1))
        problem = f"libcst has no node `{name}`{''.join(guesses)}"
    elif inspect.isabstract(node_type):
        problem = f"`{name}` is abstract, so visit its subclasses"
    elif node_type in LAYOUT_TYPES:
        problem = "whitespace, comments and punctuation are not visited, so read them from the text"
    elif not issubclass(node_type, selected):
        problem = f"`starts_from` selects no `{name}`"
    else:
        return node_type
    raise UnsupportedRule(f"`{method}` would never be called: {problem}")
