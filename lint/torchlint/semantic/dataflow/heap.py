"""The edges of stores into objects that exist already.

    layers = []
    stack = layers
    stack.append(block)    # block -> the contents of `stack` -> the contents of `layers` -> `layers`

A store is *weak*: it adds to what the object may hold, and removes nothing. It is also flow-insensitive: a read
anywhere may see it.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.semantic.dataflow.edges import KEEP_ALL, SHUFFLE, Contents, Edge, Step, Vertex, put
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind, key_read_by, writes_into
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import Confidence
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import is_super
from torchlint.syntax import nodes


def holders_of(file: ResolvedFile, node: cst.BaseExpression) -> Iterator[tuple[Contents, tuple[Step, ...]]]:
    """The variables that hold the value of `a.b[0]`, each with the steps that pack that value into it."""
    steps: tuple[Step, ...] = ()
    while True:
        bindings = _receiver_around(file, node) if is_super(node) else file.bindings(node)
        yield from ((Contents(binding), steps) for binding in bindings if binding.kind is not BindingKind.IMPORT)
        if not isinstance(node, cst.Attribute | cst.Subscript) or (key := key_read_by(node)) is None:
            return
        node, steps = node.value, (*steps, put(key))


def stores_at(file: ResolvedFile, container: cst.BaseExpression) -> list[Edge]:
    """The edges for what the code around an expression stores into its value, itself or through an alias."""
    stored = list(_stored(file, container))
    # Writing to a tensor copies numbers into it.
    if stored and file.analysis(Solver).of(container).is_tensor(Confidence.LIKELY):
        return []
    return [*_edges(file, container, stored), *aliases_at(file, container)]


def aliases_at(file: ResolvedFile, container: cst.BaseExpression) -> list[Edge]:
    """The edges by which what is stored through an alias gets to the variables that the alias was taken from."""
    is_variable = isinstance(container, (cst.Name, cst.Attribute, cst.Subscript))
    aliases = file.scopes.bound_from(container) if is_variable else ()
    return _edges(file, container, [(Contents(alias), KEEP_ALL) for alias in aliases if alias.assigned])


def _edges(
    file: ResolvedFile, container: cst.BaseExpression, stored: list[tuple[Vertex, tuple[Step, ...]]]
) -> list[Edge]:
    holders = list(holders_of(file, container)) if stored else []
    return [Edge(source, holder, (*steps, *packing)) for source, steps in stored for holder, packing in holders]


def _stored(file: ResolvedFile, container: cst.BaseExpression) -> Iterator[tuple[Vertex, tuple[Step, ...]]]:
    for write in writes_into(file.tree, container):
        yield write.value, (put(write.key),) if not write.is_spread else SHUFFLE if write.key == ANY_ITEM else KEEP_ALL
    member = file.tree.parent(container)
    if type(member) is cst.Attribute and member.value is container and (store := file.scopes.binding_at(member)):
        yield store, (put(Key(KeyKind.FIELD, member.attr.value)),)


def _receiver_around(file: ResolvedFile, node: cst.CSTNode) -> list[Binding]:
    method = file.classes.method_around(node)
    first = nodes.positional_parameters(method.node)[:1] if method and method.self_name else []
    return list(filter(None, map(file.scopes.binding_at, first)))
