from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import Fix, Rule, Severity, selectors
from torchlint.knowledge import effects
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import key_read_by
from torchlint.syntax import nodes
from torchlint_rules.slips._in_place import operation_in

_KEEP_SHAPE = effects.CONVERSIONS | names("clone contiguous detach numpy tolist")
_ASK_FOR_RANK = names("atleast_1d dim isinstance ndim ndimension type")
_ITERATE = names("enumerate extend join list map set sorted sum tuple zip")
_NEED_AN_AXIS = _ITERATE | names("cat len shape size")


class SqueezeOfSingleMatch(Rule):
    """A bare `squeeze()` of a list of matches, which drops the list's own axis when there is just one.

    ## Why it matters

    `nonzero()` gives a row for each match. `squeeze()` is meant to remove the column, but with one match it removes the
    row too. The result can't be iterated, has no `len()`, and as an index drops an axis. Likewise `squeeze().tolist()`
    gives a number in place of a list of one. Tests seldom have exactly one match, or a last batch of one:

    ```text
    TypeError: iteration over a 0-d tensor
    ```

    ## Example

    ```python
    kept = torch.nonzero(scores > 0.5).squeeze()
    boxes = boxes[kept]
    ```

    Use instead:

    ```python
    kept = torch.nonzero(scores > 0.5).squeeze(-1)
    boxes = boxes[kept]
    ```

    It is opt-in, since most such masks always have many matches, or their authors have dealt with the single one.

    ## Not reported

    Any other bare `squeeze()`; a result whose rank or type is tested; one that is only used where a single position
    does as well, such as in `item()`, `index_select` or `t[matches] = 0`; and a mask that is looked up by name, such as
    `data["train_mask"]`.

    ## Fix safety

    After `nonzero()` the fix names the last axis. It is unsafe: code that relies on one match then gets a vector.
    Before `tolist()` there is no fix, since the axis is not known.
    """

    code = "TL414"
    help = "Name the axis, as in `squeeze(-1)`, or use `flatten()`"
    severity = Severity.WARNING
    opt_in = True
    starts_from = selectors.calls_named("squeeze", "squeeze_").where(lambda call: len(call.args) <= 1)

    def visit_Call(self, node: cst.Call) -> None:
        squeeze = operation_in(self.model, node)
        if squeeze is None or squeeze.name.removesuffix("_") != "squeeze" or not self.model.uses_torch:
            return
        if any(argument.value is not squeeze.operand for argument in node.args):
            return
        if self._lists_matches(squeeze.operand):
            if any(map(self._needs_an_axis, self._unchecked_uses(node))):
                closing = self.tree.outer_span(node.args[0].value).end if node.args else self.tree.span(node).end - 1
                fix = Fix.unsafe("Squeeze the last axis only", self.edit.insert(closing, ", -1" if node.args else "-1"))
                self.report(node, "With exactly one match, `squeeze()` leaves a scalar in place of a list of them", fix)
        elif self.tree.mentions("tolist"):
            lists = (
                use
                for use in self._unchecked_uses(node)
                if use.frame is None and "tolist" in map(self._user, use.trail())
            )
            if loop := next(filter(self._is_iterated, lists), None):
                message = "With one element, `squeeze().tolist()` gives a number, which can't be iterated"
                self.report(node, message, None, self.related(loop.node, "It is iterated here"))

    def _lists_matches(self, tensor: cst.BaseExpression) -> bool:
        def unconverted(place: Place) -> list[cst.BaseExpression]:
            operation = operation_in(self.model, place.node)
            return [operation.operand] if operation and operation.name in _KEEP_SHAPE | {"squeeze"} else []

        def origins(start: Place) -> Iterator[Place]:
            return (place for place in self.model.flow.backward(start, through=unconverted) if not place.path)

        for place in origins(Place(tensor)):
            if (found := operation_in(self.model, place.node)) and found.name in ("nonzero", "argwhere"):
                return not any(_is_looked_up(mask.node) for mask in origins(place.then(found.operand)))
        return False

    def _unchecked_uses(self, squeeze: cst.Call) -> list[Place]:
        """Where its result, or a copy or list of that, goes. Nowhere counts if any place asks for its rank."""

        def converted(place: Place) -> list[cst.BaseExpression]:
            method = self.model.file_of(place.node).tree.method_call_on(place.node)
            return [method[1]] if method and method[0] in _KEEP_SHAPE and not place.path else []

        uses = list(self.model.flow.forward(squeeze, through=converted))
        return [] if any(self._asks_for_rank(use) for use in uses if not use.path) else uses

    def _asks_for_rank(self, use: Place) -> bool:
        tree = self.model.file_of(use.node).tree
        measure = tree.call_given(tree.parent(use.node) or use.node) if self._user(use) == "shape" else None
        return self._user(use) in _ASK_FOR_RANK or (measure is not None and nodes.dotted(measure.func) == "len")

    def _user(self, place: Place) -> str | None:
        """The attribute that is read from it, or the function that it is given to."""
        tree = self.model.file_of(place.node).tree
        call, parent = tree.call_given(place.node), tree.parent(place.node)
        return nodes.last_name(call.func if call else parent if isinstance(parent, cst.Attribute) else None)

    def _needs_an_axis(self, use: Place) -> bool:
        tree = self.model.file_of(use.node).tree
        parent, statement = tree.parent(use.node), tree.statement_of(use.node)
        if use.path:
            return isinstance(parent, cst.Return) or self._user(use) == "cat"
        if isinstance(parent, cst.Index):
            # An assignment to the matches takes a single one as well.
            target = (
                statement.targets[0].target if isinstance(statement, cst.Assign) else getattr(statement, "target", None)
            )
            return not isinstance(target, cst.Subscript)
        return (
            isinstance(parent, cst.Return | cst.Subscript) or self._user(use) in _NEED_AN_AXIS or self._is_iterated(use)
        )

    def _is_iterated(self, use: Place) -> bool:
        match parent := self.model.file_of(use.node).tree.parent(use.node):
            case _ if use.path:
                return False
            case cst.For() | cst.CompFor() | cst.StarredElement():
                return True
            case cst.AugAssign():
                return isinstance(parent.operator, cst.AddAssign)
        return isinstance(parent, cst.Arg) and self._user(use) in _ITERATE


def _is_looked_up(mask: cst.BaseExpression) -> bool:
    """A mask that is stored under a name, as a data set's splits are, has many matches."""
    if isinstance(mask, cst.Call):
        return nodes.last_name(mask.func) in ("pop", "get")
    key = key_read_by(mask) if isinstance(mask, cst.Subscript) else None
    return key is not None and isinstance(key.name, str)
