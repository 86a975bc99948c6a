import libcst as cst

from torchlint.authoring import Edit, Fix, Rule, Severity, Span, selectors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Instance, Primitive, Tensor
from torchlint.syntax import nodes

_TYPOS = names("require_grad required_grad require_grads requires_grads")
_TENSOR_CLASSES = names("Tensor nn.Parameter", "torch.")


class RequireGradTypo(Rule):
    """An assignment to `.require_grad`, where `.requires_grad` is meant.

    ## Why it matters

    Tensors accept any new attribute, so the assignment succeeds and changes nothing. Layers that were meant to be
    frozen go on training. A tensor that was meant to get a gradient fails later, with:

    ```text
    RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn
    ```

    It is an error on a weight that is to be frozen, and on a new tensor that is to get a gradient. Elsewhere the flag
    may have the right value already, and it is a warning.

    ## Example

    ```python
    for parameter in backbone.parameters():
        parameter.require_grad = False
    ```

    Use instead:

    ```python
    for parameter in backbone.parameters():
        parameter.requires_grad = False
    ```

    ## Not reported

    A class's own attribute of that name.

    ## Fix safety

    The fix corrects the name, or calls `requires_grad_` on a module, which has no such attribute. It is unsafe: the
    assignment starts to act. There is none for `setattr`.
    """

    code = "TL408"
    help = "Spell it `requires_grad`"
    severity = Severity.WARNING
    aliases = ("TOR002",)
    starts_from = selectors.attribute_stores(_TYPOS) | selectors.calls_to("builtins.setattr")

    def visit_Attribute(self, node: cst.Attribute) -> None:
        if node.attr.value in _TYPOS and self._is_assigned(node) and self._is_torchs(node.value, node.attr.value):
            flag = getattr(self.tree.statement_of(node), "value", None)
            self._report(node.attr, node.attr.value, node.value, flag, self._fix(node))

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, "builtins.setattr")
        if call is None or len(call.positional) != 3:
            return
        owner, name, flag = (argument.value for argument in call.positional)
        typo = self.model.flow.literal(name)
        if isinstance(typo, str) and typo in _TYPOS and self._is_torchs(owner, typo):
            self._report(name, typo, owner, flag, None)

    def _report(
        self, place: cst.CSTNode, typo: str, owner: cst.BaseExpression, flag: cst.BaseExpression | None, fix: Fix | None
    ) -> None:
        message = f"`{typo}` is not `requires_grad`, so this assignment changes no gradient"
        self.report(place, message, fix, severity=Severity.ERROR if self._matters(owner, flag) else None)

    def _matters(self, owner: cst.BaseExpression, flag: cst.BaseExpression | None) -> bool:
        """Whether the flag is seen to have another value than the one that is meant for it."""
        wanted, owners = self.model.flow.literal(flag), self.model.values.of(owner)
        tensor = owners.tensor
        if owners.is_module or (tensor and tensor.is_parameter):
            return wanted is not True
        return wanted is True and tensor is not None and tensor.is_fresh

    def _is_assigned(self, node: cst.Attribute) -> bool:
        parent = self.tree.parent(node)
        is_annotated = isinstance(parent, cst.AnnAssign) and parent.target is node and parent.value is not None
        return is_annotated or isinstance(parent, cst.AssignTarget) or self.model.scopes.binding_at(node) is not None

    def _is_torchs(self, owner: cst.BaseExpression, typo: str) -> bool:
        if cls := self.model.classes.class_of_self(owner):
            return not cls.outside_bases.isdisjoint(_TENSOR_CLASSES)
        owners = self.model.values.of(owner)
        if owners.is_tensor():
            return True
        may_be_torchs = any(
            value is Primitive.UNKNOWN or isinstance(value, Tensor) or (isinstance(value, Instance) and value.is_module)
            for value in owners
        )
        is_of_a_model = (
            self.model.uses_torch or self.tree.mentions("parameters") or self.tree.mentions("named_parameters")
        )
        return may_be_torchs and is_of_a_model and not self._is_declared(typo)

    def _is_declared(self, name: str) -> bool:
        """Whether a class in this file has such an attribute."""
        if any(map(self.model.classes.own_attribute, self.tree.attributes_named(name))):
            return True
        return any(isinstance(self.model.scopes.around(word).node, cst.ClassDef) for word in self.tree.named(name))

    def _fix(self, node: cst.Attribute) -> Fix | None:
        if nodes.last_name(node.value) == "data":
            return None  # `.data` is a new tensor each time, so the right name would do nothing either.
        if not self.model.values.of(node.value).is_module:
            return Fix.unsafe("Write `requires_grad`", self.edit.replace(node.attr, "requires_grad"))
        statement = self.tree.statement_of(node)
        if not isinstance(statement, cst.Assign) or [left.target for left in statement.targets] != [node] or node.lpar:
            return None
        value = self.tree.outer_span(statement.value)
        opening = Edit(Span(self.tree.span(node.attr).start, value.start), "requires_grad_(")
        return Fix.unsafe("Call `requires_grad_`", opening, self.edit.insert(value.end, ")"))
