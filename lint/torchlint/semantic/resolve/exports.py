"""Makes the summary of what a file exports: its names, what they are made of, and its classes' bases and members."""

from collections import defaultdict
from itertools import chain

import libcst as cst

from torchlint.semantic.index.file_index import FileIndex
from torchlint.semantic.index.scopes import Binding, BindingKind, Scopes
from torchlint.semantic.index.writes import writes_into
from torchlint.semantic.resolve.names import UNKNOWN_REFERENCE, References, base_expression, extended
from torchlint.summaries import CLOSURE, ClassSummary, ModuleSummary
from torchlint.syntax.tree import SyntaxTree


def summarise(tree: SyntaxTree) -> ModuleSummary:
    index = tree.derived(FileIndex)
    scopes, variables = index.scopes, index.variables
    references = References(tree, variables)
    summary = ModuleSummary({}, scopes.module.star_imports, {}, _mentions(tree, scopes))
    for name, bindings in scopes.module.bindings.items():
        final = bindings if len(bindings) == 1 else variables.at_end(scopes.module, name).bindings
        summary.names[name] = list(
            dict.fromkeys(found for binding in final for found in references.of_binding(binding))
        )
        for binding in final:
            if isinstance(binding.node, cst.ClassDef):
                bases = (references.of(base_expression(base)) for base in binding.node.bases)
                summary.classes[name] = ClassSummary(
                    [found for base in bases for found in base or [UNKNOWN_REFERENCE]],
                    list(scopes.inside(binding.node).bindings),
                )
    return summary


def _mentions(tree: SyntaxTree, scopes: Scopes) -> dict[str, list[str]]:
    """It goes by spelling and by whole top-level statements, so it is quick, and errs towards too many."""
    meanings, mentions = _meanings(tree, scopes), defaultdict[str, set[str]](set)
    own = {name: bindings for name, bindings in scopes.module.bindings.items() if not all(map(_is_import, bindings))}
    known = tree.in_order(chain.from_iterable(map(tree.named, meanings)))
    for statement in tree.module.body:
        outers = (tree.enclosing(function, cst.FunctionDef) for function in tree.nodes(cst.FunctionDef, statement))
        spoken_of = {CLOSURE} if tree.nodes(cst.Lambda, statement) or any(outers) else set()
        changed, spellings = set(), set()
        for name in tree.narrow(known, statement):
            spellings.add((name.value, _attributes_of(tree, name)))
            if name.value in own and name.value not in changed and _may_change(tree, own[name.value], name):
                changed.add(name.value)
        spoken_of.update(extended(reference, rest) for first, rest in spellings for reference in meanings[first])
        for variable in changed:
            mentions[variable] |= spoken_of
    return {variable: sorted(references) for variable, references in mentions.items()}


def _may_change(tree: SyntaxTree, bindings: list[Binding], name: cst.Name) -> bool:
    """Whether a name binds its variable, or may be a way to put something into the variable's value."""
    parent = tree.parent(name)
    if not any(binding.value for binding in bindings):
        return any(binding.node is parent for binding in bindings if binding.kind is BindingKind.DEFINITION)
    if isinstance(parent, cst.NameItem) or any(binding.node is name for binding in bindings):
        return True
    if isinstance(parent, cst.Arg | cst.Assign):
        return any(isinstance(binding.value, cst.BaseDict | cst.BaseList | cst.Call) for binding in bindings)
    part: cst.CSTNode | None = name
    while isinstance(part, cst.Name | cst.Attribute | cst.Subscript):
        if any(writes_into(tree, part)):
            return True
        part = tree.parent(part)
    return False


def _meanings(tree: SyntaxTree, scopes: Scopes) -> dict[str, list[str]]:
    """What each spelling may refer to, if that is a module-level name or an import in any scope."""
    starred = tree.identifiers if scopes.module.star_imports else ()
    meanings = {name: [f"*:{name}"] for name in starred} | {name: [f":{name}"] for name in scopes.module.bindings}
    for binding in filter(None, map(scopes.binding_at, tree.nodes(cst.ImportAlias))):
        meanings.setdefault(binding.name, []).append(binding.reference or UNKNOWN_REFERENCE)
    return meanings


def _is_import(binding: Binding) -> bool:
    return binding.kind is BindingKind.IMPORT


def _attributes_of(tree: SyntaxTree, node: cst.CSTNode) -> str:
    """`b.c`, for the `a` of `a.b.c`."""
    words = []
    while type(outer := tree.parent(node)) is cst.Attribute and outer.value is node:
        words.append(outer.attr.value)
        node = outer
    return ".".join(words)
