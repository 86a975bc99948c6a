from collections.abc import Iterator
from itertools import pairwise

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.devices import device_kind
from torchlint.semantic.infer.values import DeviceKind
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.modules._containers import is_out_of_reach, makes_module
from torchlint_rules.modules._conversions import is_redundant
from torchlint_rules.modules._escapes import Escape, Escapes
from torchlint_rules.modules._parameter_fixes import ParameterFixes
from torchlint_rules.modules._stores import STORES, Assignment, may_be_data, own_assignment_at

_MAY_DO_NOTHING = names("to cuda xpu type type_as float")
_MAKE_A_TENSOR = _MAY_DO_NOTHING | names(
    """half double bfloat16 view view_as reshape squeeze unsqueeze repeat expand expand_as t T transpose permute clone
    mul div add sub neg abs exp log sqrt pow clamp sigmoid softmax"""
)
_LINKS = (cst.Attribute, cst.Call, cst.Subscript, cst.BinaryOperation, cst.UnaryOperation)


class ParameterLostByOp(Rule):
    """An operation on a new `nn.Parameter`, whose result is stored in its place.

    ## Why it matters

    An operation on a parameter returns a plain tensor, which a module doesn't register. The attribute is then missing
    from `parameters()` and `state_dict()`: it is never trained or saved, and `to()` leaves it behind. The only sign may
    be:

    ```text
    UserWarning: The .grad attribute of a Tensor that is not a leaf Tensor is being accessed.
    ```

    A move or a cast is a warning. It returns the parameter itself when it has nothing to do, so tests on the CPU pass
    and the parameter is lost on a GPU.

    ## Example

    ```python
    self.offset = nn.Parameter(torch.zeros(width)).to(device)
    ```

    Use instead:

    ```python
    self.offset = nn.Parameter(torch.zeros(width).to(device))
    ```

    ## Not reported

    Operations inside the parentheses, methods that work in place, `.cpu()`, a move or a cast to what the data has
    already, and `.to()` on a layer, which returns the layer. A parameter that is also stored as it is.

    ## Fix safety

    Unsafe: the model gains a `state_dict` key, and the value starts to train. There is no fix when the expression has
    other weights in it, when the class goes on to replace or overwrite the attribute, or when
    the operation and the assignment are in different statements.
    """

    code = "TL502"
    help = "Do the operation first, and wrap its result in `nn.Parameter`"
    needs_modules = True
    starts_from = STORES

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._check_store(node)

    def visit_Call(self, node: cst.Call) -> None:
        self._check_store(node)

    def _check_store(self, node: cst.Attribute | cst.Call) -> None:
        if (found := own_assignment_at(self.model, node)) and may_be_data(self.model, *found):
            for parameter in self._parameters_behind(found[1]):
                self._check(*found, parameter)

    def _parameters_behind(self, store: Assignment) -> Iterator[Place]:
        """The new parameters that the stored value is computed from, each with the operations on its trail."""
        # What `forward` keeps is an activation, so there only the statement itself counts.
        is_activation = self.model.in_forward(store.node)
        search = self.model.flow.backward(store.binding or store.value, fields=False)
        for place in search:
            home = self.model.file_of(place.node)
            is_elsewhere = is_activation and (
                home is not self.model or not self.tree.is_inside(place.node, store.value)
            )
            if is_elsewhere or is_out_of_reach(self.model, place) or makes_module(self.model, place.node):
                search.prune()
            elif not place.path and home.call_to(place.node, layers.PARAMETERS):
                yield place
            elif not place.path:
                for operand in _operands(place.node):
                    search.add(place.then(operand))

    def _check(self, cls: Class, store: Assignment, parameter: Place) -> None:
        trail = list(parameter.trail())
        steps = [step for inner, step in pairwise(trail) if not inner.path and inner.node in _operands(step.node)]
        losses = [step for step in steps if self._loses_it(step)]
        if not losses or self._is_wrapped_again(cls, store.name):
            return
        escapes = Escapes(self.model, parameter, callers=True, is_tensor=True)
        if Escape.OWNED in escapes.anywhere or escapes.hidden_in:
            return
        operations = [_operation(step.node) for step in losses]
        is_sure = any(name not in _MAY_DO_NOTHING for name in operations)
        site = self.model.file_of(parameter.node).call_to(parameter.node, layers.PARAMETERS)
        assert site is not None
        is_frozen = nodes.literal(site.value("requires_grad", 1)) is False
        what = f"`.{operations[0]}`" if operations[0] else "This operation"
        if not self.tree.has(steps[-1].node):
            what += " in a helper"
        self.report(
            self.model.flow.in_this_file(steps[-1]).node,
            f"{what} {'turns' if is_sure else 'can turn'} the parameter into a plain tensor, "
            f"so `{store.target}` is never {'saved or moved' if is_frozen else 'trained or saved'}",
            self._fix(cls, store, site, losses[-1].node),
            severity=None if is_sure else Severity.WARNING,
        )

    def _fix(self, cls: Class, store: Assignment, site: CallSite, last: cst.BaseExpression) -> Fix | None:
        """Only where one statement does it all, since nothing else then sees the result."""
        if not self.tree.has(site.node) or not self.tree.has(last):
            return None
        if not self.tree.is_inside(site.node, last) or not self.tree.is_inside(last, store.value):
            return None
        between = (outer for outer in self.tree.ancestors(site.node) if self.tree.is_inside(outer, last))
        is_chain = all(isinstance(outer, _LINKS) for outer in between)
        return self.model.analysis(ParameterFixes).wrap_last(site, last, (cls, store.name)) if is_chain else None

    def _loses_it(self, step: Place) -> bool:
        node, name = step.node, _operation(step.node)
        if is_redundant(self.model, step):
            return False
        if name == "to" and isinstance(node, cst.Call) and len(node.args) == 1:
            device = self.model.values.beside(node).of(node.args[0].value, step.frame)
            return device_kind(device) is not DeviceKind.CPU
        return not name or name in _MAKE_A_TENSOR

    def _is_wrapped_again(self, cls: Class, name: str) -> bool:
        """As in `self.x = nn.Parameter(self.x)`."""
        stored = (store.assigned for store in self.model.classes.stores(cls, name) if store.assigned)
        origins = (origin for value in stored for origin in self.model.origins(value, through_attributes=False))
        wrappings = (origin for origin in origins if self.model.call_to(origin, layers.PARAMETERS))
        reads = (read for wrapping in wrappings for read in self.tree.attributes_named(name, wrapping))
        return any(map(self.model.classes.own_attribute, reads))


def _operation(node: cst.BaseExpression) -> str:
    """The name of the method or attribute. It is empty for an operator."""
    member = node.func if isinstance(node, cst.Call) else node
    return member.attr.value if isinstance(member, cst.Attribute) else ""


def _operands(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The tensors that an operation is applied to."""
    match node:
        case cst.BinaryOperation():
            return [node.left, node.right]
        case cst.UnaryOperation():
            return [node.expression]
        case cst.Subscript() | cst.Attribute(attr=cst.Name(value="T")):
            return [node.value]
        case cst.Call(func=cst.Attribute(value=receiver, attr=cst.Name(value=name))):
            return [receiver] if name in _MAKE_A_TENSOR or name in ("cpu", "contiguous") or name.endswith("_") else []
    return []
