import libcst as cst

from torchlint.authoring import Edit, Fix, Rule, Severity, Span, selectors
from torchlint.knowledge import layers
from torchlint.semantic.infer.values import Confidence, Constant, Instance
from torchlint.syntax import nodes
from torchlint_rules.modules._grad_flags import FLAG, GradFlags
from torchlint_rules.modules._stores import Assignment, assignment_at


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

    Parameters, tensors and objects of unknown type that no `forward` calls. A class that has an option or a property
    of that name. A module whose parameters get the flag too, in the same function.

    ## Fix safety

    Unsafe: the weights really are frozen, or thawed, so training changes. A slice has no fix, since a part of a tensor
    can't be frozen: split it into a parameter and a buffer, or zero that part of the gradient in a hook.
    """

    code = "TL507"
    help = "Call `module.requires_grad_(...)`, or set the flag on the parameter itself"
    starts_from = selectors.attribute_stores(FLAG) | selectors.calls_to("builtins.setattr")

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._check(node)

    def visit_Call(self, node: cst.Call) -> None:
        self._check(node)

    def _check(self, node: cst.Attribute | cst.Call) -> None:
        store = assignment_at(self.model, node)
        if store and store.name == FLAG:
            self._check_view(store)
            self._check_named_view(store)
            self._check_module(store)

    def _check_named_view(self, store: Assignment) -> None:
        """A detached variable may well get a gradient, but freezing one can only be meant for the weight."""
        if self.model.values.of(store.value).literal is not False:
            return
        views = self.model.origins(store.owner, through_attributes=False)
        if store.owner not in views and all(_is_data_of_weight(view) for view in views):
            self.report(store.node, "`.data` makes a temporary tensor, so setting `requires_grad` on it does nothing")

    def _check_view(self, store: Assignment) -> None:
        view = store.owner
        while isinstance(view, cst.Subscript):
            view = view.value
        member = view.func if isinstance(view, cst.Call) and not view.args else view
        if not isinstance(member, cst.Attribute) or member.attr.value != ("data" if member is view else "detach"):
            return
        tensor = member.value
        values = self.model.values.of(tensor)
        is_weight = isinstance(tensor, cst.Attribute) and tensor.attr.value in ("weight", "bias")
        # Other objects have a `.data` too, which may be an input that is to get a gradient.
        is_freezing = self.model.values.of(store.value).literal is False and not any(values.of_kind(Instance))
        if member is view and not (is_weight or is_freezing or values.is_tensor(Confidence.PROVEN)):
            return
        is_parameter = is_weight or bool(values.tensor and values.tensor.is_parameter)
        is_leaf = is_parameter or all(nodes.dotted(origin) for origin in self.model.origins(tensor))
        detour = Span(self.tree.outer_span(tensor).end, self.tree.span(view).end)
        can_fix = view is store.owner and is_leaf and not self.tree.source.has_comment(detour)
        name = ".data" if member is view else ".detach()"
        self.report(
            store.node,
            f"`{name}` makes a temporary tensor, so setting `requires_grad` on it does nothing",
            Fix.unsafe(f"Remove `{name}`", Edit(detour, "")) if can_fix else None,
            help=None if view is store.owner else "A part of a tensor can't be frozen: split it, or mask its gradient",
        )

    def _check_module(self, store: Assignment) -> None:
        module = store.owner
        values = self.model.flow.value_at_sources(module)
        if not (values.is_module or self._is_run_as_layer(module)) or self.model.classes.class_of_self(module):
            return
        instances, flags = list(values.of_kind(Instance)), self.model.analysis(GradFlags)
        is_stateless = values.is_module and all(made.name in layers.STATELESS_LAYERS for made in instances)
        if is_stateless or any(map(flags.has_own_flag, instances)):
            return
        if flags.is_set_properly(module, store.value):
            return
        name = f"`{nodes.dotted(module)}`" if nodes.dotted(module) else "This"
        self.report(
            store.node,
            f"{name} is a module, so setting its `requires_grad` does nothing",
            self._fix(store),
            severity=Severity.WARNING if self.model.values.of(store.value).literal is True else None,
        )

    def _is_run_as_layer(self, node: cst.BaseExpression) -> bool:
        """Whether it is an attribute that its class's `forward` calls, as no tensor can be."""
        own = self.model.classes.own_attribute(node)
        calls = filter(None, map(self.tree.call_of, self.model.classes.reads(*own))) if own else ()
        return any(map(self.model.in_forward, calls))

    def _fix(self, store: Assignment) -> Fix | None:
        target, node = store.node, self.tree.statement_of(store.node)
        if not isinstance(node, cst.Assign) or [assigned.target for assigned in node.targets] != [target]:
            return None
        # `requires_grad_` takes nothing but a bool.
        is_number = any(constant.type is not bool for constant in self.model.values.of(node.value).of_kind(Constant))
        gap = Span(self.tree.span(target).end, self.tree.outer_span(node.value).start)
        if target.lpar or is_number:
            return None
        closing = self.edit.insert(self.tree.outer_span(node.value).end, ")")
        return Fix.unsafe("Call `requires_grad_`", Edit(gap, "_("), closing)


def _is_data_of_weight(node: cst.BaseExpression) -> bool:
    if not isinstance(node, cst.Attribute) or node.attr.value != "data":
        return False
    return nodes.last_name(node.value) in ("weight", "bias")
