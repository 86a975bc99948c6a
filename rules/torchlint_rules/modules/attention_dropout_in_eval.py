from functools import cached_property

import libcst as cst

from torchlint.api import Class, Fix, Rule, layers, shapes

_ATTENTION = "torch.nn.functional.scaled_dot_product_attention"


class AttentionDropoutInEval(Rule):
    """Attention dropout that stays on after `eval()`.

    ## Why it matters

    `F.scaled_dot_product_attention` has no `training` argument, and drops weights whenever `dropout_p` is above zero.
    Reading the rate from an `nn.Dropout` doesn't bring that layer's mode along. Nothing is raised, but predictions are
    random.

    ## Example

    ```python
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=self.rate)
    ```

    Use instead:

    ```python
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=self.rate if self.training else 0.0)
    ```

    ## Not reported

    A rate or a branch that depends on the mode. A rate that the caller passes, or that a property computes. An
    attribute that is assigned outside `__init__`, or is only ever zero.

    ## Fix safety

    Unsafe: results in evaluation change.
    """

    code = "TL506"
    help = "Pass `dropout_p=rate if self.training else 0.0`"
    needs_modules = True
    triggers = frozenset({_ATTENTION})

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _ATTENTION)
        rate = call.value("dropout_p", 4) if call else None
        method = self.model.classes.module_method_around(node) if rate else None
        if rate is None or method is None:
            return
        origins = self.model.origins(rate, through_attributes=False)
        if not all(map(self._is_fixed, origins)) or all(map(self._is_idle_layer_rate, origins)):
            return
        if self.model.modes.is_off_in_eval(rate) or self.model.modes.is_chosen_by_mode(node):
            return
        choice = f" if {method.self_name}.training else 0.0"
        needs_parentheses = isinstance(rate, cst.IfExp | cst.NamedExpr) and not rate.lpar
        edits = (
            self.edit.append(rate, choice)
            if needs_parentheses
            else [self.edit.insert(self.tree.outer_span(rate).end, choice)]
        )
        name = f"`{shapes.dotted(rate)}`" if shapes.dotted(rate) else "This rate"
        self.report(
            rate,
            f"{name} doesn't depend on the mode, so attention dropout stays on after `eval()`",
            Fix.unsafe("Make the rate zero in evaluation", *edits),
        )

    def _is_fixed(self, rate: cst.BaseExpression) -> bool:
        """A number, or a chain from `self` that nothing changes after `__init__`."""
        if shapes.number_value(rate) is not None:
            return True
        classes = self.model.classes
        if not isinstance(rate, cst.Attribute) or not shapes.dotted(rate):
            return False
        own = next(filter(None, map(classes.own_attribute, self.tree.walk(rate, cst.Attribute))), None)
        if own is None or (own[0].defines(own[1]) and not self._is_class_constant(rate)):
            return False
        key = (own[0], rate.attr.value)
        if key not in self._is_changed:
            targets = filter(self.model.scopes.binding_at, self.tree.attributes_named(rate.attr.value))
            foreign = [each for each in targets if not classes.own_attribute(each)]
            methods = map(classes.method_around, (*foreign, *(store.node for store in classes.stores(*key))))
            self._is_changed[key] = any(method is None or method.name != "__init__" for method in methods)
        return not self._is_changed[key]

    @cached_property
    def _is_changed(self) -> dict[tuple[Class, str], bool]:
        return {}

    def _is_class_constant(self, rate: cst.Attribute) -> bool:
        bindings = self.model.bindings(rate)
        return bool(bindings) and all(binding.assigned for binding in bindings)

    def _is_idle_layer_rate(self, rate: cst.BaseExpression) -> bool:
        """`self.drop.p`, where that layer is always built with a rate of zero."""
        if not isinstance(rate, cst.Attribute) or rate.attr.value != "p":
            return False
        made = [self.model.call_to(each, layers.DROPOUT_LAYERS) for each in self.model.origins(rate.value)]
        return all(site and (given := site.value("p", 0)) and self.model.modes.is_off_in_eval(given) for site in made)
