from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import dtypes, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.syntax import nodes
from torchlint_rules.slips._in_place import operation_in

_WIDE = names("float float32 double float64")
_CAST_TO = ("to", "type", "type_as")
_CHANGE_DTYPE = tensors.CASTS | set(_CAST_TO) | dtypes.GIVE_MASKS | dtypes.GIVE_INDICES


class CastBackIsNoOp(Rule):
    """A cast back to the dtype of a variable that has itself been cast.

    ## Why it matters

    Norms, softmax and rotary embeddings are often computed in float32 and then cast back. After `x = x.float()`, the
    old dtype is gone, so `.type_as(x)` restores nothing. In float32 all is well. A half-precision model gets float32
    activations, which cost twice the memory or fail in the next layer:

    ```text
    RuntimeError: mat1 and mat2 must have the same dtype, but got Float and BFloat16
    ```

    ## Example

    ```python
    def rms_norm(x):
        x = x.float()
        return (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True))).type_as(x)
    ```

    Use instead:

    ```python
    def rms_norm(x):
        x_dtype = x.dtype
        x = x.float()
        return (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True))).to(x_dtype)
    ```

    ## Not reported

    A dtype that was saved before the cast; a variable that is cast on some paths only; and a cast of something that is
    not computed from the variable, or is a mask or a layer's result. A model's output that a loop widens at each step,
    as a sampler does.

    ## Fix safety

    The fix saves the dtype first, and casts to that. It is unsafe: the result of a half-precision input changes dtype.
    """

    code = "TL419"
    help = "Save the dtype before the first cast"
    severity = Severity.WARNING
    starts_from = selectors.method_calls(_WIDE, "to", "type").enclosing(cst.Assign)

    def visit_Assign(self, node: cst.Assign) -> None:
        target = node.targets[0].target
        widened = self.model.scopes.binding_at(target) if self._widens(node.value, target) else None
        if widened is None or self._is_prediction_in_loop(node):
            return
        for call in (call for name in _CAST_TO for call in self.tree.calls_named(name, widened.scope.node)):
            given = CallSite(call).value("dtype", 0)
            if not isinstance(method := call.func, cst.Attribute) or given is None:
                continue
            if self._names_dtype_of(given, widened) and self._is_computed_from(method.value, widened):
                message = f"`{widened.name}` has been cast itself, so this doesn't restore its dtype"
                self.report(call, message, self._fix(method, given, widened), self.related(node, "It is cast here"))

    def _is_prediction_in_loop(self, node: cst.Assign) -> bool:
        """A sampler widens what the model gives at each step, and means to keep it wide."""
        assert isinstance(node.value, cst.Call) and isinstance(node.value.func, cst.Attribute)
        stores = (self.tree.enclosing(old.node, cst.Assign) for old in self.model.bindings(node.value.func.value))
        calls = (store.value for store in stores if store and isinstance(store.value, cst.Call))
        is_prediction = any(self.model.classes.own_attribute(call.func) for call in calls)
        return is_prediction and any(self.tree.enclosing(node, loop) for loop in (cst.For, cst.While))

    def _widens(self, value: cst.BaseExpression, target: cst.BaseExpression) -> bool:
        """Whether they are the two sides of `x = x.float()` or the like."""
        if not isinstance(value, cst.Call) or not isinstance(method := value.func, cst.Attribute):
            return False
        dtype = (
            nodes.last_name(CallSite(value).value("dtype", 0)) if method.attr.value in _CAST_TO else method.attr.value
        )
        return dtype in _WIDE and isinstance(target, cst.Name) and nodes.dotted(method.value) == target.value

    def _names_dtype_of(self, given: cst.BaseExpression, widened: Binding) -> bool:
        """Whether it is the variable or its `.dtype`, read where the variable can only have the wide one."""
        ways = (place.node for place in self.model.flow.backward(given, fields=False) if not place.path)
        for node in filter(self.tree.has, ways):
            variable = node.value if isinstance(node, cst.Attribute) and node.attr.value == "dtype" else node
            if isinstance(variable, cst.Name) and variable.value == widened.name:
                is_always_cast = self.model.cfg.is_dominated_by(
                    variable, lambda step: step is self.model.cfg.locate(widened.node)[1]
                )
                values = (
                    other.assigned
                    for other in self.model.bindings(variable)
                    if other is not widened and other.kind is not BindingKind.AUGMENTED
                )
                return is_always_cast and all(value and self._is_computed_from(value, widened) for value in values)
            if len(self.model.bindings(node)) > 1:
                return False
        return False

    def _is_computed_from(self, value: cst.BaseExpression, widened: Binding) -> bool:
        return any(widened in self.model.bindings(place.node) for place in self._inputs(value))

    def _inputs(self, start: cst.BaseExpression) -> Iterator[Place]:
        """What a value has its dtype from."""

        def operands(place: Place) -> list[cst.BaseExpression]:
            node = place.node
            if isinstance(node, cst.BinaryOperation):
                return [node.left, node.right]
            if isinstance(node, cst.Subscript | cst.UnaryOperation):
                return [node.value if isinstance(node, cst.Subscript) else node.expression]
            operation = operation_in(self.model, node)
            return [operation.operand] if operation and operation.name not in _CHANGE_DTYPE else []

        search = self.model.flow.backward(start, through=operands, fields=False)
        return (place for place in search if self.tree.has(place.node))

    def _fix(self, method: cst.Attribute, given: cst.BaseExpression, widened: Binding) -> Fix | None:
        saved = f"{widened.name}_dtype"
        save = self.edit.statements.insert_before(
            self.tree.statement_of(widened.node), f"{saved} = {widened.name}.dtype"
        )
        if save is None or self.tree.named(saved, widened.scope.node):
            return None
        return Fix.unsafe(
            "Save the dtype first", save, self.edit.replace(method.attr, "to"), self.edit.replace(given, saved)
        )
