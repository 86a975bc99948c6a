"""The expressions that read a process's rank from torch, the launcher or a framework."""

from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import distributed
from torchlint.knowledge.distributed import Rank
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import key_read_by
from torchlint.syntax import nodes

_FUNCTIONS = frozenset(distributed.RANK_FUNCTIONS)
_STARTERS = frozenset(name.rpartition(".")[2] for name in (distributed.JOIN_GROUP, *distributed.SPAWNERS))


class RankSource(NamedTuple):
    place: Place
    rank: Rank | None
    """None if it may be either."""


def rank_source(model: SemanticModel, place: Place) -> RankSource | None:
    home, node = model.file_of(place.node), place.node
    if (call := home.call_to(node, _FUNCTIONS)) and is_whole_group(home, call.value("group", 0)):
        return RankSource(place, distributed.RANK_FUNCTIONS[call.qualified])
    if rank := distributed.RANK_VARIABLES.get(variable_read(home, node) or ""):
        return RankSource(place, rank)
    key = key_read_by(node) if isinstance(node, cst.Attribute | cst.Subscript) else None
    if key and isinstance(key.name, str) and key.name in (*distributed.RANK_ATTRIBUTES, "rank"):
        return RankSource(place, distributed.RANK_ATTRIBUTES.get(key.name))
    return RankSource(place, None) if numbers_a_process(home, node) else None


def is_whole_group(model: SemanticModel, group: cst.BaseExpression | None) -> bool:
    return group is None or nodes.is_none(group) or model.names.refers_to(group, distributed.WORLD)


def variable_read(model: SemanticModel, node: cst.CSTNode) -> str | None:
    """The name of the environment variable, for `os.environ["NAME"]` and its kin."""
    match node:
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=key))]) if nodes.string_value(key):
            return nodes.string_value(key) if model.names.refers_to(node.value, distributed.ENVIRONMENT) else None
    call = model.call_to(node, distributed.ENVIRONMENT_READERS)
    return nodes.string_value(call.value("key", 0)) if call else None


def numbers_a_process(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it is a parameter that `spawn` fills in, or that the function joins the group with."""
    if model.tree.identifiers.isdisjoint(_STARTERS):
        return False
    binding = model.variables.only_binding(node) if isinstance(node, cst.Name) else None
    if binding is None or not isinstance(binding.node, cst.Param):
        return False
    function = binding.scope.node
    assert isinstance(function, cst.FunctionDef | cst.Lambda)
    for read in model.reads(binding):
        if (join := model.call_to(model.tree.call_given(read), distributed.JOIN_GROUP)) and join.value("rank") is read:
            return True
    calls = map(model.tree.call_given, model.calls.references(function))
    is_first = binding.node in nodes.positional_parameters(function)[:1]
    return is_first and any(model.call_to(call, distributed.SPAWNERS) for call in calls)
