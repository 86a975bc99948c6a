"""Where a function of torch's is used for its truth, as if it were its result.

self.on_gpu = torch.cuda.is_available    # the search starts here, at the rare thing
if self.on_gpu: ...                      # and finds this test, and no call
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel, selectors
from torchlint.knowledge import effects
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.aliases import names_that_spell
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.resolve.functions import named_function
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

QUERY_WORDS = frozenset(name.rpartition(".")[2] for name in effects.QUERIES)


def is_tested(file: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether only its truth matters, or it is compared with a literal number or bool."""
    parent = file.tree.parent(node)
    match parent:
        case cst.If() | cst.While() | cst.IfExp() | cst.Assert() | cst.CompIf():
            return parent.test is node
        case cst.MatchCase():
            return parent.guard is node
        case cst.UnaryOperation(operator=cst.Not()) | cst.BooleanOperation(operator=cst.And()):
            return True
        case cst.BooleanOperation():
            return parent.left is node or is_tested(file, parent)
        case cst.Comparison(comparisons=[link]):
            return isinstance(nodes.literal(link.comparator), int)
        case cst.ComparisonTarget() if isinstance(whole := file.tree.parent(parent), cst.Comparison):
            return isinstance(nodes.literal(whole.left), int)
        case cst.Arg():
            return file.call_to(file.tree.parent(parent), "builtins.bool") is not None
    return False


def reaches_a_test(model: SemanticModel, function: Place) -> bool:
    """Whether a function gets to a test, in any file, although it is called nowhere.

    It doesn't count if a test reads a plain alias of it, since that is reported where it stands.
    """
    search, tests = model.flow.forward(function), []
    for place in (place for place in search if not place.path):
        file = model.file_of(place.node)
        if file.tree.call_of(place.node):
            return False
        if is_tested(file, place.node):
            if file.names.qualified(place.node) in effects.QUERIES:
                return False
            tests.append(place)
    # A value that may be None is tested to see whether there is a function.
    sources = (model.flow.sources(test, callers=True) for test in tests)
    return search.is_complete and any(not any(nodes.is_none(source.node) for source in found) for found in sources)


def _users_of_queries(tree: SyntaxTree) -> list[str]:
    return names_that_spell(tree, QUERY_WORDS)


def returned_queries(model: SemanticModel, call: cst.Call) -> list[Place]:
    """Where the result of a helper in another file holds one of torch's functions, uncalled."""
    is_imported = IN_FILE in (model.names.qualified(call.func) or "")
    if not is_imported or not model.may_be_among(call.func, _users_of_queries):
        return []
    callee = named_function(model, call.func)
    if callee is None or not _leaves_a_query_uncalled(model.file_of(callee.function), callee.function):
        return []
    return [
        start
        for source, start in model.summaries.produced_by(call)
        if model.file_of(source.node).names.qualified(source.node) in effects.QUERIES
    ]


def _leaves_a_query_uncalled(file: SemanticModel, function: Function) -> bool:
    words = (word for spelling in QUERY_WORDS for word in file.tree.named(spelling, function))
    return any(not file.tree.call_of(_reference_to(file, word)) for word in words)


def _reference_to(file: SemanticModel, word: cst.Name) -> cst.BaseExpression:
    parent = file.tree.parent(word)
    return parent if isinstance(parent, cst.Attribute) and parent.attr is word else word


def _tested_imports(search: selectors.Search) -> Iterator[cst.BaseExpression]:
    """Another file may have given a function any name: `from config import ON_GPU`."""
    for alias in search.tree.nodes(cst.ImportAlias):
        binding = search.model.scopes.binding_at(alias)
        if binding is None or (binding.reference or "").startswith(("torch.", "torch:")):
            continue
        named = map(search.tree.whole_name, search.tree.named(binding.name))
        yield from (node for node in named if not search.tree.call_of(node) and is_tested(search.model, node))


tested_imports = selectors.Selector((cst.Name, cst.Attribute), _tested_imports)
