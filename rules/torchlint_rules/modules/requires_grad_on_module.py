import libcst as cst

from torchlint.api import Edit, Fix, Rule, Severity, Span, selectors
from torchlint.knowledge import layers
from torchlint.semantic.infer.values import Confidence, Instance
from torchlint.syntax import nodes
from torchlint_rules.modules._grad_flags import GradFlags

_FLAG = "requires_grad"


class RequiresGradOnModule(Rule):
    """`requires_grad` set on a module, or on a detached view of a tensor, where it does nothing.

    ## Why it matters

    Only tensors have the flag. On a module the assignment makes a new attribute that nothing reads. `.data` and
    `.detach()` make a temporary tensor, and the flag is lost with it. Nothing is raised, and what was meant to be
    frozen goes on training. Setting a module's flag to `True` is a warning, since its weights may be training already.

    ## Example

    ```python
    for child in backbone.children():
        child.requires_grad = False
    ```

    Use instead:

    ```python
    for child in backbone.children():
        child.requires_grad_(False)
    ```

    ## Not reported

    Parameters, tensors and objects of unknown type. A class that has an option or a property of that name. A module
    whose parameters get the flag too, in the same function.

    ## Fix safety

    Unsafe: the weights really are frozen, or thawed, so training changes. A slice has no fix, since a part of a tensor
    can't be frozen: split it into a parameter and a buffer, or zero that part of the gradient in a hook.
    """

    code = "TL507"
    help = "Call `module.requires_grad_(...)`, or set the flag on the parameter itself"
    starts_from = selectors.attribute_stores(_FLAG).enclosing(cst.Assign)

    def visit_Assign(self, node: cst.Assign) -> None:
        for target in (each.target for each in node.targets):
            if isinstance(target, cst.Attribute) and target.attr.value == _FLAG:
                self._check_view(node, target)
                self._check_module(node, target)

    def _check_view(self, node: cst.Assign, target: cst.Attribute) -> None:
        view = target.value
        while isinstance(view, cst.Subscript):
            view = view.value
        member = view.func if isinstance(view, cst.Call) and not view.args else view
        if not isinstance(member, cst.Attribute) or member.attr.value != ("data" if member is view else "detach"):
            return
        tensor = member.value
        values = self.model.values.of(tensor)
        is_weight = isinstance(tensor, cst.Attribute) and tensor.attr.value in ("weight", "bias")
        # Other objects have a `.data` too, which may be an input that is to get a gradient.
        is_freezing = nodes.literal(node.value) is False and not any(values.of_kind(Instance))
        if member is view and not (is_weight or is_freezing or values.is_tensor(Confidence.PROVEN)):
            return
        is_parameter = is_weight or bool(values.tensor and values.tensor.is_parameter)
        is_leaf = is_parameter or all(nodes.dotted(origin) for origin in self.model.origins(tensor))
        detour = Span(self.tree.outer_span(tensor).end, self.tree.span(view).end)
        can_fix = view is target.value and is_leaf and not self.tree.source.has_comment(detour)
        name = ".data" if member is view else ".detach()"
        self.report(
            target,
            f"`{name}` makes a temporary tensor, so setting `requires_grad` on it does nothing",
            Fix.unsafe(f"Remove `{name}`", Edit(detour, "")) if can_fix else None,
            help=None if view is target.value else "A part of a tensor can't be frozen: split it, or mask its gradient",
        )

    def _check_module(self, node: cst.Assign, target: cst.Attribute) -> None:
        module = target.value
        values = self.model.values.of(module)
        if not values.is_module or self.model.classes.class_of_self(module):
            return
        instances = values.every(Instance)
        if any(map(self.model.analysis(GradFlags).has_own_flag, instances)) or all(
            each.name in layers.STATELESS_LAYERS for each in instances
        ):
            return
        if self.model.analysis(GradFlags).is_set_properly(node, module):
            return
        name = f"`{nodes.dotted(module)}`" if nodes.dotted(module) else "This"
        self.report(
            target,
            f"{name} is a module, so setting its `requires_grad` does nothing",
            self._fix(node, target),
            severity=Severity.WARNING if nodes.literal(node.value) is True else None,
        )

    def _fix(self, node: cst.Assign, target: cst.Attribute) -> Fix | None:
        gap = Span(self.tree.span(target).end, self.tree.outer_span(node.value).start)
        if len(node.targets) > 1 or target.lpar or nodes.number_value(node.value) is not None:
            return None
        closing = self.edit.insert(self.tree.outer_span(node.value).end, ")")
        return Fix.unsafe("Call `requires_grad_`", Edit(gap, "_("), closing)
