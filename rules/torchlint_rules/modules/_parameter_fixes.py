"""The fix that moves operations on a new `nn.Parameter` inside its parentheses."""

from functools import cache

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.edits.expressions import is_atom
from torchlint.findings import Edit, Fix
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.resolve.classes import Class
from torchlint.source.text import Span
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

# A parameter can't be of an integer type, and its constructor overrides `requires_grad_`.
_MUST_STAY_OUTSIDE = names(
    "long int int8 int16 int32 int64 uint8 bool LongTensor IntTensor ByteTensor BoolTensor requires_grad_ Parameter"
)


class ParameterFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._edit = edit
        self._can_be_parameter = cache(self._is_never_overwritten)

    def wrap_last(self, site: CallSite, whole: cst.BaseExpression, attribute: tuple[Class, str]) -> Fix | None:
        """`site` makes the parameter, `whole` is the last operation on it, and `attribute` gets the result."""
        data = site.value("data", 0)
        outside = [name for name in self._tree.walk(whole, cst.Name) if not self._tree.is_inside(name, site.node)]
        words = {name.value for name in outside}
        if data is None or words & _MUST_STAY_OUTSIDE or any(map(self._is_weight, outside)):
            return None
        if not self._can_be_parameter(*attribute):
            return None
        (start, end), (call_start, call_end) = self._tree.span(whole), self._tree.span(site.node)
        moved = [Span(start, call_start), Span(call_end, end)]
        opening, closing = map(self._tree.source.slice, moved)
        if not is_atom(data):
            opening, closing = f"{opening}(", f"){closing}"
        # An optimizer can't update a tensor whose elements share memory.
        if words & {"expand", "expand_as"} and "clone" not in words and not hasattr(whole, "operator"):
            closing += ".clone()"
        edits = [Edit(span, "") for span in moved if span.start < span.end]
        edits += (edit for edit in self._edit.wrap(data, opening, closing) if edit.content)
        return Fix.unsafe(f"Move the operation inside `{site.name}`", *edits)

    def _is_weight(self, word: cst.Name) -> bool:
        """Inside the parentheses, an operand would be cut off from the result."""
        parent = self._tree.parent(word)
        operand = parent if isinstance(parent, cst.Attribute) else word
        is_operand = isinstance(self._tree.parent(operand), cst.BinaryOperation)
        return is_operand and any(map(self._model.summaries.weights.has_weights, self._model.values.of(operand)))

    def _is_never_overwritten(self, cls: Class, name: str) -> bool:
        """A registered parameter can't be replaced by a plain tensor, or changed in place."""
        for store in self._model.classes.stores(cls, name):
            calls = self._tree.walk(store.assigned, cst.Call) if store.assigned else ()
            if not nodes.is_none(store.assigned) and not any(self._model.call_to(c, layers.PARAMETERS) for c in calls):
                return False
        return not any(map(self._is_written, self._model.classes.reads(cls, name)))

    def _is_written(self, read: cst.Attribute) -> bool:
        user = self._tree.parent(read)
        if isinstance(user, cst.Attribute):
            return user.attr.value.endswith("_") and user.attr.value != "requires_grad_"
        return isinstance(user, cst.Subscript) and isinstance(self._tree.parent(user), cst.AssignTarget | cst.AugAssign)
