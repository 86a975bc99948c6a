"""Signs that a value which is never read is merely left over, and was not dropped by a slip."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.layers import STATELESS_LAYERS
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules._disuse import stands_alone

_STEPS = (cst.Assign, cst.AugAssign, cst.Expr)
_PUNCTUATION = str.maketrans(dict.fromkeys("#()[],.=+-*/@", " "))


def is_superseded(model: SemanticModel, dead: Binding, overwrite: Binding) -> bool:
    """Whether it is a first attempt at what is computed further down. A slip is in a chain of steps."""
    mentions = model.tree.named(dead.name, model.tree.statement_of(dead.node))
    if _layers_called_by(model, dead) or any(map(model.scopes.is_read, mentions)):
        return False
    return any(model.loops.written_between(dead.node, overwrite.node, kind) for kind in _STEPS)


def is_a_leftover(model: SemanticModel, last: Binding) -> bool:
    """For a value that nothing overwrites."""
    if not _is_rebound(model, last):
        return True
    if _only_updates_itself(model, last) or _is_commented_out(model, last) or _mirrors_a_neighbour(model, last):
        return True
    return not (_layers_called_by(model, last) or _reads_an_argument(model, last) or stands_alone(model, last.node))


def _reads_an_argument(model: SemanticModel, last: Binding) -> bool:
    words = model.tree.nodes(cst.Name, model.tree.statement_of(last.node))
    firsts = (first for word in words for first in last.scope.bindings.get(word.value, [])[:1])
    return any(isinstance(first.node, cst.Param) and not first.is_receiver for first in firsts)


def _is_rebound(model: SemanticModel, last: Binding) -> bool:
    """If not, it is a plain unused variable, whose name another branch happens to use."""
    others = (other.node for other in last.scope.bindings[last.name] if other is not last)
    return any(isinstance(other, cst.Param) or model.loops.follows(other, last.node) for other in others)


def _only_updates_itself(model: SemanticModel, last: Binding) -> bool:
    """Another branch may have its own use for the name."""
    namesakes = last.scope.bindings[last.name]
    bindings = [other for other in namesakes if not model.guards.exclude_each_other(other.node, last.node)]
    updates = {model.tree.statement_of(binding.node) for binding in bindings}
    reads = (read for binding in bindings for read in model.variables.uses(binding))
    called = (layer.name for binding in bindings for layer in _layers_called_by(model, binding))
    return updates.issuperset(map(model.tree.statement_of, reads)) and STATELESS_LAYERS.issuperset(called)


def _is_commented_out(model: SemanticModel, last: Binding) -> bool:
    """Whether an assignment that reads it stands further down, in a comment."""
    source, start, end = model.tree.source, model.tree.span(last.node).end, model.tree.span(last.scope.node).end
    values = (source.slice(comment).partition(" = ")[2] for comment in source.comments if start < comment.start < end)
    return any(last.name in value.translate(_PUNCTUATION).split() for value in values)


def _mirrors_a_neighbour(model: SemanticModel, last: Binding) -> bool:
    """As in `q = normalize(q)` beside `k = normalize(k)`: all are treated alike, needed or not."""
    tree, statement = model.tree, model.tree.statement_of(last.node)
    block = tree.enclosing(statement, cst.IndentedBlock)
    steps = list(nodes.statements(block)) if block else []
    if statement not in steps:
        return False

    def shape(step: cst.CSTNode) -> list[str]:
        words = [word.value for word in tree.nodes(cst.Name, step)]
        return ["" if word == words[0] else word for word in words]

    at = steps.index(statement)
    neighbours = (step for step in steps[max(at - 1, 0) : at + 2] if not tree.named(last.name, step))
    return shape(statement).count("") > 1 and shape(statement) in map(shape, neighbours)


def _layers_called_by(model: SemanticModel, binding: Binding) -> list[Instance]:
    callee = model.values.of(binding.value.func) if isinstance(binding.value, cst.Call) else None
    return [layer for layer in callee.every(Instance) if layer.is_module] if callee else []
