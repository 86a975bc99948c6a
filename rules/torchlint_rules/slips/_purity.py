"""Calls that give a new tensor and change nothing."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import effects, tensors
from torchlint.semantic.infer.values import Confidence, Primitive, Tensor
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


@dataclass(frozen=True)
class PureCall:
    name: str
    subject: cst.BaseExpression | None
    """The tensor of which it gives a changed version, if it does: `x` in `torch.relu(x.float())`."""


class Purity:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def pure_call(self, node: cst.BaseExpression) -> PureCall | None:
        """`node` as a call to one of torch's functions or tensor methods that has no effect but its result."""
        if not isinstance(node, cst.Call):
            return None
        site, name = CallSite(node), nodes.last_name(node.func) or ""
        if qualified := self._model.names.qualified(node.func):
            home, _, function = qualified.rpartition(".")
            if home in tensors.FUNCTION_HOMES and function in effects.PURE_FUNCTIONS:
                return None if _may_write(site, function) else self._with_subject(function, site.value("input", 0))
        if isinstance(node.func, cst.Attribute) and name in effects.PURE_METHODS and self._is_tensors(node.func):
            # No tensor method takes `inplace`, so that is a look-alike's.
            return None if site.find("inplace") else self._with_subject(name, node.func.value)
        return None

    def can_take_result(self, subject: cst.BaseExpression, statement: cst.Expr) -> bool:
        """Whether assigning to `subject` in place of `statement` would reach the code that is meant to see it."""
        if not isinstance(subject, cst.Name) or not self.reads_after(subject, statement):
            return False
        here = self._model.scopes.around(statement)
        # A leaf that is being trained must stay the same object.
        return subject.value in here.bindings and not self._is_trained(subject)

    def reads_after(self, subject: cst.BaseExpression, statement: cst.Expr) -> list[cst.BaseExpression]:
        flow, tree = self._model.variables, self._model.tree
        bindings = flow.bindings(subject) if isinstance(subject, cst.Name) else ()
        rebindings = [each.node for each in bindings if not isinstance(each.node, cst.Param)]
        here = self._model.scopes.function_around(statement)
        return [
            use
            for binding in bindings
            for use in flow.uses(binding)
            if not tree.is_inside(use, statement)
            if self._model.scopes.function_around(use) is not here
            or self._model.cfg.can_reach(statement, use, rebindings)
        ]

    def _with_subject(self, name: str, operand: cst.BaseExpression | None) -> PureCall:
        if name not in effects.TRANSFORMS or operand is None:
            return PureCall(name, None)
        if not isinstance(operand, cst.Call):
            return PureCall(name, operand)
        if isinstance(operand.func, cst.Attribute) and not self._model.names.qualified(operand.func):
            return PureCall(name, self._with_subject(operand.func.attr.value, operand.func.value).subject)
        inner = self.pure_call(operand)
        return PureCall(name, inner.subject if inner else None)

    def _is_tensors(self, method: cst.Attribute) -> bool:
        name, receiver = method.attr.value, self._model.values.of(method.value)
        if receiver.is_tensor(Confidence.LIKELY if name in effects.PURE_ON_ANY_ARRAY else Confidence.PROVEN):
            return True
        return (
            name in effects.PURE_ON_ANY_RECEIVER
            and all(isinstance(each, Tensor) or each in (Primitive.UNKNOWN, Primitive.NONE) for each in receiver)
            and self._model.uses_torch
            and not self._model.names.qualified(method)
            and not self._is_defined_here(name)
        )

    def _is_defined_here(self, name: str) -> bool:
        tree = self._model.tree
        return any(isinstance(tree.parent(word), cst.FunctionDef) for word in tree.named(name))

    def _is_trained(self, variable: cst.Name) -> bool:
        tensor, tree = self._model.values.of(variable).tensor, self._model.tree
        uses = (
            use for binding in self._model.variables.bindings(variable) for use in self._model.variables.uses(binding)
        )
        if any(nodes.last_name(tree.parent(use)) in ("grad", "requires_grad_") for use in uses):
            return True
        return bool(tensor and (tensor.is_parameter or tensor.requires_grad))


def _may_write(site: CallSite, function: str) -> bool:
    inplace = site.value("inplace", effects.INPLACE_POSITIONS.get(function))
    if inplace is not None and nodes.literal(inplace) is not False:
        return True
    return not site.omits("out") or (site.has_star_args and function in effects.INPLACE_POSITIONS)
