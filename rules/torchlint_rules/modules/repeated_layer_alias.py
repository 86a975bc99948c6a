import itertools
from functools import cached_property

import libcst as cst

from torchlint.authoring import Edit, Fix, Rule, Span, selectors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import Construction, constructions_within
from torchlint_rules.modules._containers import kind_of
from torchlint_rules.modules._escapes import Escape, Escapes

_TAKE_NUMBERS = names("int float round range", "builtins.") | names("ceil floor sqrt", "math.")
_DISPLAYS = (cst.List, cst.ListComp, cst.Tuple)


class RepeatedLayerAlias(Rule):
    """A list of new layers that is multiplied, which repeats the same layers.

    ## Why it matters

    `[layer] * n` holds one object `n` times. The model looks as deep as intended and raises nothing, but all its depths
    share one set of weights: three `Linear` layers made so have two parameter tensors instead of six.

    ## Example

    ```python
    self.layers = nn.ModuleList([nn.Linear(width, width)] * depth)
    ```

    Use instead:

    ```python
    self.layers = nn.ModuleList([nn.Linear(width, width) for _ in range(depth)])
    ```

    To share weights on purpose, give the layer a name and repeat that: `[shared] * depth`.

    ## Not reported

    Layers with no weights, a layer that is repeated by name, a count that is a condition, and a list whose entries are
    then copied one by one.

    ## Fix safety

    Unsafe: it unties the weights, so the model has more parameters and trains differently. Old checkpoints still load.
    There is a fix only where the list is written out beside the `*`.
    """

    code = "TL503"
    help = "Build a new layer each time, as in `[Layer() for _ in range(n)]`"
    starts_from = selectors.nodes_of(cst.BinaryOperation, cst.AugAssign)

    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        if isinstance(node.operator, cst.Multiply):
            self._check(node, node.left, node.right)
            self._check(node, node.right, node.left)

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        if isinstance(node.operator, cst.MultiplyAssign):
            self._check(node, node.target, node.value)

    def _check(self, node: cst.CSTNode, items: cst.BaseExpression, count: cst.BaseExpression) -> None:
        # A layer that a display gets from a variable is shared on purpose, so there must be a call.
        is_display = isinstance(items, _DISPLAYS)
        if not (self.tree.nodes(cst.Call, items) if is_display else self._may_be_a_list(items, count)):
            return
        found = (layer for layer in constructions_within(self.model, Place(items)) if layer.has_weights)
        layer = next((layer for layer in found if self.tree.has(layer.site) and not _is_named(layer)), None)
        if layer is None or self._is_at_most_one(count):
            return
        escapes = Escapes(self.model, layer.place)
        if Escape.COPIED in escapes.anywhere or Escape.STORED in escapes.in_helper:
            return
        name = nodes.dotted(layer.site.func) or "layer"
        fix = (
            self._fix(node, items, count)
            if isinstance(node, cst.BinaryOperation) and isinstance(items, _DISPLAYS)
            else None
        )
        self.report(node, f"`*` repeats one `{name}`, so all the copies share their weights", fix)

    def _may_be_a_list(self, items: cst.BaseExpression, count: cst.BaseExpression) -> bool:
        """Most products are arithmetic, so the cheap tests come first."""
        is_repeated = isinstance(getattr(items, "operator", None), cst.Multiply)
        if is_repeated or isinstance(items, cst.BaseNumber) or isinstance(count, (cst.Float, *_DISPLAYS)):
            return False
        if self._is_computed_with(items) or not self._has_layers or self.model.in_forward(items):
            return False
        return kind_of(self.model, Place(items)) is not None

    def _is_computed_with(self, factor: cst.BaseExpression) -> bool:
        """Whether its product goes into arithmetic that no list takes part in."""
        product = self.tree.parent(factor) or factor
        user, call = self.tree.parent(product), self.tree.call_given(product)
        if isinstance(user, cst.BinaryOperation):
            return not isinstance(user.operator, cst.Add | cst.Multiply)
        return type(user) is cst.Attribute or self.model.call_to(call, _TAKE_NUMBERS) is not None

    @cached_property
    def _has_layers(self) -> bool:
        """Other libraries have an `nn` too."""
        packages = (node for search in (self.tree.named, self.tree.attributes_named) for node in search("nn"))
        return self.model.defines_modules or any(self.model.names.refers_to(node, "torch.nn") for node in packages)

    def _is_at_most_one(self, count: cst.BaseExpression) -> bool:
        def is_small(origin: cst.BaseExpression) -> bool:
            if cast := self.model.call_to(origin, ("builtins.int", "builtins.bool")):
                return cast.qualified == "builtins.bool" or any(
                    self._is_at_most_one(argument.value) for argument in cast.node.args
                )
            param = getattr(self.model.variables.only_binding(origin), "node", None)
            if isinstance(param, cst.Param):
                is_annotated = param.annotation and nodes.dotted(param.annotation.annotation) == "bool"
                return bool(is_annotated) or isinstance(nodes.literal(param.default), bool)
            is_negation = isinstance(getattr(origin, "operator", None), cst.Not)
            return is_negation or isinstance(origin, cst.Comparison) or nodes.literal(origin) in (0, 1)

        return all(map(is_small, self.model.origins(count)))

    def _needs_own_scope(self, node: cst.CSTNode) -> bool:
        """A comprehension changes what these mean."""
        tree = self.tree
        has_binding = any(tree.nodes(cst.NamedExpr, node)) or any(tree.nodes(cst.Yield, node))
        return bool(has_binding or tree.named("super", node) or tree.named("locals", node))

    def _fix(self, node: cst.BinaryOperation, items: cst.BaseExpression, count: cst.BaseExpression) -> Fix | None:
        whole, inner = self.tree.span(node), self.tree.outer_span(items)
        rest = Span(inner.end, whole.end) if items is node.left else Span(whole.start, inner.start)
        in_class = isinstance(self.model.scopes.around(node).node, cst.ClassDef)
        if in_class or self._needs_own_scope(node) or self.tree.source.has_comment(rest):
            return None
        words = {name.value for name in self.tree.walk(node, cst.Name)}
        if self.model.names.qualified_text("range", node) != "builtins.range":
            return None
        index, item = (
            next(n for i in itertools.count() if (n := stem + "_" * i) not in words) for stem in ("_", "layer")
        )
        loop = f" for {index} in range({self.tree.text(count)})"
        only = items.elements[0] if isinstance(items, cst.List) and len(items.elements) == 1 else None
        if isinstance(only, cst.Element):
            end = self.tree.outer_span(only.value).end
            comma = Span(end, self.tree.outer_span(only).end)
            edits = [Edit(comma, loop)] if not self.tree.source.has_comment(comma) else []
        else:
            opening, closing = ("tuple(", ")") if isinstance(items, cst.Tuple) else ("[", "]")
            edits = [*self.edit.wrap(items, f"{opening}{item}{loop} for {item} in ", closing)]
        if not edits:
            return None
        return Fix.unsafe("Build a new one each time", Edit(rest, ""), *edits, *self._unwrap_starred(node))

    def _unwrap_starred(self, node: cst.BinaryOperation) -> list[Edit]:
        """A comprehension doesn't need the parentheses of `*([layer] * n)`."""
        inner, outer = self.tree.span(node), self.tree.outer_span(node)
        parentheses = Span(outer.start, inner.start), Span(inner.end, outer.end)
        is_tight = "".join(map(self.tree.source.slice, parentheses)) == "()"
        is_starred = getattr(self.tree.parent(node), "star", "") == "*"
        return [Edit(span, "") for span in parentheses] if is_tight and is_starred else []


def _is_named(layer: Construction) -> bool:
    """Whether the list gets it from a variable, which is how to share weights on purpose."""
    inside = [step for step in layer.place.trail() if len(step.within) > len(step.path)]
    if not inside:
        return True
    return any(isinstance(step.node, cst.Name | cst.Attribute) and step.frame is inside[-1].frame for step in inside)
