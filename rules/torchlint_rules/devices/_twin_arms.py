"""Branches on `torch.cuda.is_available()` or `x.is_cuda` that decide nothing but the device, and that a fix can remove.

if torch.cuda.is_available():      # a branch for moves
    mask = mask.cuda()
ones = torch.ones(3).cuda() if torch.cuda.is_available() else torch.ones(3)    # twin arms
"""

from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.guards import Condition
from torchlint.syntax import nodes
from torchlint.syntax.children import children
from torchlint_rules.devices._device_choices import tensor_tested_by
from torchlint_rules.devices._devices import Devices, HardCoding, only_moves

_LEAVES = (cst.Name, cst.BaseNumber, cst.SimpleString, cst.FormattedStringText)


@dataclass(frozen=True)
class TwinArms:
    """Two arms that do the same, one on the GPU and one on the CPU."""

    branch: cst.If | cst.IfExp
    parts: list[cst.CSTNode]
    """The statements, or the expression, of the GPU's arm."""
    hard_codings: list[HardCoding]


def branch_for_moves(model: SemanticModel, call: cst.Call) -> cst.If | None:
    """The `if torch.cuda.is_available():` around a move, if it only moves one tensor, or new ones."""
    devices, branch = model.analysis(Devices), model.tree.enclosing(call, cst.If)
    if branch is None or branch.orelse or not _asks_for_cuda(model, branch.test):
        return None
    statements = nodes.statements(branch.body)
    for statement in statements:
        match statement:
            case cst.Assign(targets=[_], value=cst.Call(args=[] | [cst.Arg(keyword=None)]) as move):
                found = devices.hard_coding(move) if only_moves(statement) else None
                if found is None or not (found.is_new or len(statements) == 1):
                    return None
            case _:
                return None
    return branch


def twin_arms(model: SemanticModel, call: cst.Call) -> TwinArms | None:
    """Those of the branch around `call`, if that is the first in its arm to name a device."""
    devices = model.analysis(Devices)
    branch = next((outer for outer in model.tree.ancestors(call) if isinstance(outer, cst.If | cst.IfExp)), None)
    if branch is None or branch.orelse is None or isinstance(branch.orelse, cst.If):
        return None
    (test, holds), *others = Condition(branch.test, True).parts()
    if others or not _asks_for_cuda(model, test):
        return None
    arms = branch.body, branch.orelse.body if isinstance(branch.orelse, cst.Else) else branch.orelse
    own, other = arms if holds else arms[::-1]
    found = list(filter(None, map(devices.hard_coding, model.tree.walk(own, cst.Call))))
    if not found or found[0].site.node is not call or not all(other.is_new for other in found[1:]):
        return None
    placed = {hard_coding.site.node: hard_coding for hard_coding in found}
    is_same = [_outline(part, placed) for part in _parts_of(own)] == [_outline(part, {}) for part in _parts_of(other)]
    return TwinArms(branch, _parts_of(own), found) if is_same else None


def _asks_for_cuda(model: SemanticModel, test: cst.BaseExpression) -> bool:
    return model.analysis(Devices).tests_availability(test) or tensor_tested_by(Condition(test, True)) is not None


def _parts_of(arm: cst.CSTNode) -> list[cst.CSTNode]:
    return list(nodes.statements(arm)) if isinstance(arm, cst.BaseSuite) else [arm]


def _outline(node: cst.CSTNode, placed: dict[cst.Call, HardCoding]) -> object:
    """Equal for code that differs only in layout, and in the devices that `placed` names."""
    if isinstance(node, _LEAVES):
        return getattr(node, "value", None)
    if not isinstance(node, cst.Call):
        inner = (_outline(child, placed) for child in children(node))
        return type(node), type(getattr(node, "operator", None)), getattr(node, "star", None), *inner
    called, arguments = nodes.dotted(node.func), list(node.args)
    if hard_coding := placed.get(node):
        site = hard_coding.site
        arguments = [argument for argument in arguments if argument.value is not hard_coding.argument]
        if not site.qualified and isinstance(node.func, cst.Attribute) and node.func.attr.value in ("cuda", "to"):
            return node if arguments else _outline(node.func.value, placed)
        if site.qualified.startswith("torch.cuda.") and called:
            called = called.replace(".cuda.", ".")
        elif nodes.last_name(node.func) == "type":
            return node
    return called or _outline(node.func, placed), *(_outline(argument, placed) for argument in arguments)
