"""The tests of improvement, which *rank* the rounds of training.

if loss < best_loss: ...             # an ordering, though none of a counter or a size
if self.is_better(loss): ...         # the same in a helper
if beats(loss, self.best):           # any test, if its branch then notes one of its values in another
    self.best = loss
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place, Search
from torchlint.semantic.index.use_def import Variable
from torchlint.syntax import nodes

_SHORT_LOOK = 50
_TESTS = ("isinstance", "hasattr")
_SIZES = ("ndim", "dim", "numel", "size", "shape")
_TYPE_TESTS = tuple(f"builtins.{name}" for name in _TESTS)
_ORDERINGS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)


def rankings_around(home: SemanticModel, code: cst.CSTNode) -> list[cst.If]:
    """The `if` statements that rank, and decide whether a piece of code runs."""
    statements = ((home.tree.statement_of(test), test) for test, _ in home.guards.around(code))
    return [
        statement
        for statement, test in statements
        if isinstance(statement, cst.If)
        and not isinstance(nodes.statements(statement.body)[-1], cst.Raise)
        and (_notes_an_operand(home, statement) or home.flow.depends_on(test, lambda part: _ranks(home, part)))
    ]


def may_be_an_ordering(home: SemanticModel, branch: cst.If) -> bool:
    """The cheapest look, which rules out the likes of `if x is None` and `if self.training`."""
    test = branch.test
    calls = (call for call in home.tree.nodes(cst.Call, test) if call.args and nodes.dotted(call.func) not in _TESTS)
    return type(test) is cst.Name or any(map(_is_ordering, home.tree.nodes(cst.Comparison, test))) or any(calls)


def may_rank(home: SemanticModel, branch: cst.If) -> bool:
    """A cheap look at how its test, or the flag that it reads, is written. No score is a literal whole number."""
    flags = (binding.assigned for binding in home.bindings(branch.test)) if isinstance(branch.test, cst.Name) else ()
    tests = [branch.test, *filter(None, flags)]
    orderings = (at for test in tests for at in home.tree.nodes(cst.Comparison, test) if _is_ordering(at))
    calls = (call for test in tests for call in home.tree.nodes(cst.Call, test) if call.args)
    return any(not any(isinstance(side, cst.Integer) for side in _sides(at)) for at in orderings) or any(
        home.classes.own_attribute(call.func) or _notes_an_operand(home, branch) for call in calls
    )


def notes_its_score(home: SemanticModel, ranking: cst.If, code: cst.CSTNode) -> bool:
    """Whether a block around `code` assigns a variable that the test reads, as `best_loss = loss` does."""
    blocks = (outer for outer in home.tree.ancestors(code) if isinstance(outer, cst.IndentedBlock))
    first = next(blocks, None)
    near = (first, *(block for block in blocks if home.tree.is_inside(block, ranking))) if first else ()
    assignments = (at for block in near for at in nodes.statements(block) if isinstance(at, cst.Assign | cst.AnnAssign))
    noted = {nodes.dotted(node) for at in assignments for node in _variables(home, at) if home.scopes.binding_at(node)}
    return home.flow.depends_on(ranking.test, lambda part: nodes.dotted(part) in noted)


def variables_in(home: SemanticModel, code: cst.CSTNode) -> set[str]:
    """Those that it reads."""
    return {name for node in _variables(home, code) if (name := nodes.dotted(node)) and home.scopes.is_read(node)}


def _ranks(home: SemanticModel, part: cst.BaseExpression) -> bool:
    if (
        isinstance(part, cst.Call)
        and home.classes.own_attribute(part.func)
        and (helper := home.calls.local_target(part.func))
    ):
        return any(_ranks(home, comparison) for comparison in home.tree.nodes(cst.Comparison, helper.function))
    is_ordering = isinstance(part, cst.Comparison) and _is_ordering(part)
    return is_ordering and not any(_counts_rounds(home, side) for side in _sides(cst.ensure_type(part, cst.Comparison)))


def _is_ordering(comparison: cst.Comparison) -> bool:
    return any(isinstance(link.operator, _ORDERINGS) for link in comparison.comparisons)


def _sides(comparison: cst.Comparison) -> list[cst.BaseExpression]:
    return [comparison.left, *(link.comparator for link in comparison.comparisons)]


def _notes_an_operand(home: SemanticModel, statement: cst.If) -> bool:
    operands = [argument.value for call in home.tree.nodes(cst.Call, statement.test) for argument in call.args]
    notes = [note for note in nodes.statements(statement.body) if isinstance(note, cst.Assign)]
    if len(operands) < 2 or not notes or home.call_to(statement.test, _TYPE_TESTS):
        return False
    read = {nodes.dotted(place.node) for operand in operands for place in _local_aliases(home, operand)} - {None}
    return any(
        (record := nodes.dotted(note.targets[0].target)) in read
        and not (read - {record}).isdisjoint(nodes.dotted(place.node) for place in _local_aliases(home, note.value))
        for note in notes
    )


def _local_aliases(home: SemanticModel, node: cst.BaseExpression) -> Search:
    return home.flow.backward(node, fields=False, budget=_SHORT_LOOK)


def _counts_rounds(home: SemanticModel, side: cst.BaseExpression) -> bool:
    while isinstance(side, cst.BinaryOperation):
        side = side.left
    measure = side.func if isinstance(side, cst.Call) else side.value if isinstance(side, cst.Subscript) else side
    if home.call_to(side, "builtins.len") or (isinstance(measure, cst.Attribute) and measure.attr.value in _SIZES):
        return True
    search = home.flow.backward(side, skip=lambda place: not home.tree.has(place.node))
    return any(_gives_a_count(home, place) for place in search)


def _gives_a_count(home: SemanticModel, place: Place) -> bool:
    if len(place.path) == 2 and place.path[1].name == 0:
        return home.call_to(place.node, "builtins.enumerate") is not None
    return bool(place.path and home.call_to(place.node, "builtins.range"))


def _variables(home: SemanticModel, code: cst.CSTNode) -> list[Variable]:
    return [*home.tree.walk(code, cst.Name), *home.tree.walk(code, cst.Attribute)]
