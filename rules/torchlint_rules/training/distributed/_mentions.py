"""Cheap tests of whether code has anything to do with ranks. They come before any value is followed."""

from collections.abc import Set
from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import distributed
from torchlint.knowledge.tables import names
from torchlint.semantic.index.aliases import names_that_spell
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import key_read_by
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree
from torchlint_rules.training.distributed._rank_sources import numbers_a_process

_OF_RANKS = names("rank main master primary chief leader zero process")
_OF_GROUPS = names("accelerate accelerator ddp distributed fabric lightning master primary rank")
_OF_OTHER_FRAMEWORKS = names("tensorflow jax paddle")
_WHOLE_NAMES = distributed.FIRST_RANK_FLAGS | names("dist dist_utils")
_READ_A_RANK = names("environ getenv get_rank get_node_local_rank")
_KEYS = frozenset({*distributed.RANK_VARIABLES, *distributed.RANK_ATTRIBUTES, "rank"})
_MOST_VARIABLES = 12


class RankMentions:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._known: dict[cst.CSTNode, bool] = {}
        self._shown_by = cache(self._look_at)

    def are_in(self, node: cst.CSTNode) -> bool:
        """Whether it, or what this file binds its variables to, has the name of a rank or reads one."""
        if node not in self._known:
            self._known[node] = self._search(node)
        return self._known[node]

    def _search(self, start: cst.CSTNode) -> bool:
        seen: set[Binding] = set()
        for node in (pending := [start]):
            has_one, bindings = self._shown_by(node)
            if has_one:
                return True
            for binding in bindings:
                if binding not in seen and len(seen) < _MOST_VARIABLES:
                    seen.add(binding)
                    pending += self._values(binding)
        return False

    def _look_at(self, node: cst.CSTNode) -> tuple[bool, list[Binding]]:
        """Whether it has one itself, and else the variables that it reads."""
        texts, names = self._tree.nodes(cst.SimpleString, node), self._tree.nodes(cst.Name, node)
        if any(text.raw_value in _KEYS for text in texts) or any(_has_word(name.value, _OF_RANKS) for name in names):
            return True, []
        variables: list[cst.Name | cst.Attribute] = [*names, *self._tree.nodes(cst.Attribute, node)]
        reads = (read for read in variables if self._stands_alone(read) and self._model.scopes.is_read(read))
        pairs = [(read, binding) for read in reads for binding in self._bindings(read)]
        return any(self._brings_one(*pair) for pair in pairs), [binding for _, binding in pairs]

    def _stands_alone(self, read: cst.CSTNode) -> bool:
        """`args` is bound to much that `args.lr` has nothing to do with."""
        return not isinstance(self._tree.parent(read), cst.Attribute)

    def _bindings(self, read: cst.BaseExpression) -> list[Binding]:
        root = nodes.root_name(read)
        imports = self._model.variables.bindings(root) if root and self._tree.call_of(read) else ()
        return self._model.bindings(read) or [binding for binding in imports if binding.kind is BindingKind.IMPORT]

    def _brings_one(self, read: cst.BaseExpression, binding: Binding) -> bool:
        """From outside the file: an imported helper may, and so does the parameter of a spawned function."""
        if binding.kind is not BindingKind.IMPORT:
            return numbers_a_process(self._model, read)
        is_own = IN_FILE in (self._model.names.qualified(read) or "")
        return is_own and self._model.may_be_among(read, _readers_of_a_rank)

    def _values(self, binding: Binding) -> list[cst.BaseExpression]:
        calls, node, function = self._model.calls, binding.node, binding.scope.node
        if isinstance(node, cst.FunctionDef):
            return list(filter(None, calls.returns(node)))
        if isinstance(node, cst.Param) and isinstance(function, cst.FunctionDef) and not binding.is_receiver:
            return list(filter(None, (callee.argument_for(node, call) for call, callee in calls.callers(function))))
        return [binding.value] if binding.value else []


def _readers_of_a_rank(tree: SyntaxTree) -> list[str]:
    return names_that_spell(tree, _READ_A_RANK)


def speaks_of_ranks(model: SemanticModel) -> bool:
    """Whether the file has any name that code for several processes would have."""
    if not model.uses_torch and _OF_OTHER_FRAMEWORKS & model.tree.identifiers:
        return False
    words = "_".join(model.tree.identifiers).lower().replace("main_process", "master").split("_")
    return not _OF_GROUPS.isdisjoint(words) or not _WHOLE_NAMES.isdisjoint(model.tree.identifiers)


def is_named_with(node: cst.CSTNode, words: Set[str]) -> bool:
    """Whether a variable, attribute, callee or key is one of the words, or has one between underscores."""
    key = key_read_by(node) if isinstance(node, cst.Subscript) else None
    spelled = key.name if key else nodes.last_name(node.func if isinstance(node, cst.Call) else node)
    return isinstance(spelled, str) and _has_word(spelled, words)


def _has_word(name: str, words: Set[str]) -> bool:
    name = name.lower()
    return not name.startswith("__") and not words.isdisjoint((name, *name.split("_")))
