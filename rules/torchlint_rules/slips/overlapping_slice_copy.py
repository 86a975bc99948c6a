import libcst as cst

from torchlint.authoring import CallSite, Fix
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.slips._in_place import Write, WriteRule, writes

_LONG = 1000
"""Stands for the length of an axis, and is far more than any offset into it."""


class OverlappingSliceCopy(WriteRule):
    """A slice of a tensor that is written to an overlapping slice of the same tensor.

    ## Why it matters

    A slice is a view, and unlike NumPy, torch doesn't copy it first. So elements are read after they have been
    overwritten. A shift to the right fills each row with its first value. A shift to the left happens to work on the
    CPU, but nothing promises that order on a GPU. Only where both slices are contiguous does torch notice:

    ```text
    RuntimeError: unsupported operation: some elements of the input tensor and the written-to tensor refer to a single
    memory location
    ```

    ## Example

    ```python
    tokens = torch.arange(8).view(2, 4)
    tokens[:, 1:] = tokens[:, :-1]
    ```

    Use instead:

    ```python
    tokens = torch.arange(8).view(2, 4)
    tokens[:, 1:] = tokens[:, :-1].clone()
    ```

    ## Not reported

    Lists, NumPy arrays and whatever is not seen to be a tensor; a source that is cloned or computed; and slices that
    have a step or may be apart, such as two halves.

    ## Fix safety

    The fix clones the source. It is unsafe only because it changes the result, to the one that the code spells.
    """

    code = "TL418"
    help = "Copy the source first, with `.clone()`"
    starts_from = writes

    def check(self, write: Write) -> None:
        target, value = self._sides(write)
        is_partial = any(part.lower or part.upper for part in self.tree.nodes(cst.Slice, target))
        if not is_partial or not isinstance(target, cst.Subscript) or value is None:
            return
        if all(self._overlaps(target, origin) for origin in self.model.origins(value)) and self._is_tensor(
            target.value
        ):
            name = self.tree.text(target.value)
            message = f"These slices of `{name}` overlap, so elements may be overwritten before they are read"
            fix = Fix.unsafe("Clone the source", *self.edit.append(value, ".clone()"))
            self.report(self.tree.statement_of(target), message, fix)

    def _sides(self, write: Write) -> tuple[cst.BaseExpression, cst.BaseExpression | None]:
        """What is written to, and what is read."""
        match node := write.node:
            case cst.AugAssign():
                return node.target, node.value
            case cst.Call():
                return write.tensor, CallSite(node).value("other", 0)
        return node, cst.ensure_type(self.tree.statement_of(node), cst.Assign).value

    def _overlaps(self, target: cst.Subscript, source: cst.BaseExpression) -> bool:
        if not isinstance(source, cst.Subscript):
            return False
        ours, theirs = self._indices(target), self._indices(source)
        differing = [pair for pair in zip(ours, theirs, strict=False) if self._text(pair[0]) != self._text(pair[1])]
        is_shifted = all(self._is_shift(first, second) or self._is_shift(second, first) for first, second in differing)
        return len(ours) == len(theirs) and bool(differing) and is_shifted and self._is_same(target.value, source.value)

    def _is_shift(self, early: cst.BaseSlice, late: cst.BaseSlice) -> bool:
        """Whether they are `:-k` and `k:`, `:n - k` and `k:n`, or literal and the second starts inside the first."""
        if not isinstance(early, cst.Slice) or not isinstance(late, cst.Slice) or early.step or late.step:
            return False
        start, end, late_start = _position(early.lower, 0), _position(early.upper, _LONG), _position(late.lower, 0)
        if start is not None and end is not None and late_start is not None:
            return start < late_start < end
        offset, length = self._text(late.lower), self._text(late.upper)
        return start == 0 and self._text(early.upper) in (f"{length}-{offset}", f"{length}-({offset})")

    def _indices(self, node: cst.Subscript) -> list[cst.BaseSlice]:
        indices = [element.slice for element in node.slice]
        while len(indices) > 1 and self._text(indices[-1]) == ":" and self._text(indices[0]) != "...":
            indices.pop()
        return indices

    def _text(self, node: cst.CSTNode | None) -> str:
        return "".join(self.tree.text(node).split()) if node else ""

    def _is_same(self, first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
        if self._text(first) == self._text(second):
            return self.model.bindings(first) == self.model.bindings(second)
        return self.model.flow.identities(first) == self.model.flow.identities(second)

    def _is_tensor(self, node: cst.BaseExpression) -> bool:
        makers = (made.func if isinstance(made, cst.Call) else None for made in self.model.origins(node))
        is_cloned = all(nodes.last_name(maker) == "clone" for maker in makers)
        return is_cloned or self.model.flow.value_at_sources(node).is_tensor(Confidence.LIKELY)


def _position(bound: cst.BaseExpression | None, default: int) -> float | None:
    number = default if bound is None else nodes.number_value(bound)
    return number + _LONG if number is not None and number < 0 else number
