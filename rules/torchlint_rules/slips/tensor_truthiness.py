from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, selectors
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.syntax import nodes
from torchlint_rules.slips._in_place import has_string_key, operation_in
from torchlint_rules.slips._weights import WEIGHTS, is_layer_weight

_BIAS_POSITIONS = {"torch.nn.Linear": 2, **dict.fromkeys(names("Conv#d ConvTranspose#d", "torch.nn."), 7)}
_BUDGET = 100
_TYPES = ("Tensor", "Parameter")
_OPERATORS = (cst.AugAssign, cst.BinaryOperation, cst.Index)
_SIZES = names("size shape ndim")
"""Meshes, process groups and images have them too."""
_TAKE_FLAGS = frozenset(name.rpartition(".")[2] for name in layers.WEIGHTED_LAYERS) | {"bool"}
_PLAIN_DEFAULTS = (cst.BaseString, cst.List, cst.Tuple, cst.Dict)
_TAKE_OTHER_TYPES = names("builtins.isinstance torch.tensor torch.as_tensor torch.is_tensor")
_ORDERS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)
_TESTERS = (cst.If, cst.While, cst.IfExp, cst.Assert, cst.CompIf)


def _candidates(search: selectors.Search) -> Iterator[cst.BaseExpression]:
    tree = search.tree
    yield from (tester.test for kind in _TESTERS for tester in tree.nodes(kind))  # type: ignore[attr-defined]
    yield from (negation.expression for negation in tree.nodes(cst.UnaryOperation))
    yield from (side for pair in tree.nodes(cst.BooleanOperation) for side in (pair.left, pair.right))
    yield from (arg.value for call in search.calls_named(_TAKE_FLAGS) for arg in call.args)


class TensorTruthiness(Rule):
    """A parameter or an optional tensor that is used as a flag.

    ## Why it matters

    `if self.bias:` asks for the tensor's value, not whether there is one. A tensor of one element is silently false
    when it is zero, as a new bias often is. Any other raises:

    ```text
    RuntimeError: Boolean value of Tensor with more than one value is ambiguous
    ```

    The same goes for `not t`, `t or default`, and a layer's bias that is passed as another layer's `bias` flag.

    ## Example

    ```python
    def attend(scores: torch.Tensor, mask: torch.Tensor | None = None):
        if mask:
            scores = scores + mask
        return scores.softmax(-1)
    ```

    Use instead:

    ```python
    def attend(scores: torch.Tensor, mask: torch.Tensor | None = None):
        if mask is not None:
            scores = scores + mask
        return scores.softmax(-1)
    ```

    ## Not reported

    Comparisons and reductions; buffers and frozen parameters that serve as flags; a value that may be a flag, a number
    or a list, a layer or one element of a tensor; and an argument that is annotated as a tensor but only tested and
    passed on, or used as a string, a number or another object is. A value that is called, or is tested as
    in `if limit > 0`, which shows that it has one element. A parameter that starts as a single 1, and the bias of a
    layer that is built without one. An optional value that is mostly a number: `sizes[-1]`, `torch.tensor(limit)`, or
    what unseen code returns.

    ## Fix safety

    The fix compares with None. It is unsafe: a tensor of one zero then counts as present.
    """

    code = "TL413"
    help = "Test `is not None`"
    starts_from = (
        selectors.Selector((cst.Name, cst.Attribute), _candidates)
        .where(lambda node: isinstance(node, cst.Name | cst.Attribute))
        .when(lambda model: model.uses_torch)
    )

    def visit_Name(self, node: cst.Name) -> None:
        self._check(node)

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._check(node)

    def _check(self, node: cst.Name | cst.Attribute) -> None:
        if not self.model.uses_torch or not self._is_flag(node) or not self._is_tensor(node):
            return
        if self._is_a_layer_or_a_number(node) or all(map(self._is_tested_rightly, self._origins(node))):
            return
        message = f"`{self.tree.text(node)}` is a tensor, whose truth raises RuntimeError unless it has one element"
        self.report(node, message, self._fix(node))

    def _is_flag(self, node: cst.BaseExpression) -> bool:
        match parent := self.tree.parent(node):
            case cst.UnaryOperation():
                return isinstance(parent.operator, cst.Not)
            case cst.BooleanOperation():
                return parent.left is node or self._is_flag(parent)
            case cst.Arg() if site := self.model.call_to(self.tree.parent(parent), layers.WEIGHTED_LAYERS):
                return site.value("bias", _BIAS_POSITIONS.get(site.qualified)) is node
            case cst.Arg():
                return self.model.call_to(self.tree.parent(parent), "builtins.bool") is not None
        return isinstance(parent, _TESTERS) and parent.test is node

    def _is_tensor(self, node: cst.Name | cst.Attribute) -> bool:
        if not self._may_be_tensor(node):
            return False
        values = self.model.values.of(node)
        if any(instance.is_module for instance in values.every(Instance)):
            return False
        tensor = values.tensor
        if tensor is None or not values.is_tensor():
            unwrapped = [made for made in self.model.origins(node) if not self.model.call_to(made, layers.PARAMETERS)]
            return bool(unwrapped) and all(is_layer_weight(self.model, origin) for origin in unwrapped)
        if tensor.is_parameter and tensor.requires_grad is not False and tensor.rank != 0:
            return True
        return (
            Primitive.NONE in values
            and not (tensor.rank == 0 and tensor.dtype == "bool")
            and self._is_used_as_tensor(node)
        )

    def _is_a_layer_or_a_number(self, node: cst.Name | cst.Attribute) -> bool:
        """A tensor can't be called, and only one of a single element can stand in `if limit > 0`."""
        own = self.model.classes.own_attribute(node)
        reads = [read for binding in self.model.bindings(node) for read in self.model.reads(binding)]
        for read in self.model.classes.reads(*own) if own else reads:
            match self.tree.parent(read):
                case cst.Call(func=callee) if callee is read:
                    return True
                case cst.Comparison(comparisons=[link]) as test if isinstance(link.operator, _ORDERS):
                    if self._is_flag(test):
                        return True
        return False

    def _origins(self, node: cst.Name | cst.Attribute) -> list[cst.BaseExpression]:
        return [origin for origin in self.model.origins(node) if not nodes.is_none(origin)] or [node]

    def _is_tested_rightly(self, origin: cst.BaseExpression) -> bool:
        """The bias of a layer that is built without one, or a factor that is a single 1."""
        file = self.model.file_of(origin)
        if isinstance(origin, cst.Attribute) and origin.attr.value == "bias":
            return self._is_a_missing_bias(origin, set())
        wrapped = file.call_to(origin, layers.PARAMETERS)
        ones = file.call_to(wrapped.value("data", 0), "torch.ones") if wrapped else None
        return ones is not None and [nodes.literal(size.value) for size in ones.positional] == [1]

    def _is_a_missing_bias(self, flag: cst.BaseExpression | None, seen: set[cst.Attribute]) -> bool:
        """A layer that copies its flag from such a bias has none either."""
        if not isinstance(flag, cst.Attribute) or flag.attr.value != "bias" or flag in seen:
            return flag in seen or nodes.literal(flag) is False
        seen.add(flag)
        owners = self.model.file_of(flag).values.of(flag.value).every(Instance)
        flags = [new.site and CallSite(new.site).value("bias", _BIAS_POSITIONS.get(new.name or "")) for new in owners]
        return bool(flags) and all(self._is_a_missing_bias(given, seen) for given in flags)

    def _may_be_tensor(self, node: cst.Name | cst.Attribute) -> bool:
        """Whether it may be a weight, or both a tensor and None. Most flags are plainly neither."""
        if bindings := self.model.bindings(node):
            return any(self._may_bind_tensor(binding, node) for binding in bindings)
        own = self.model.classes.own_attribute(node)
        return nodes.last_name(node) in WEIGHTS or bool(own and self.model.values.attributes.registrations(*own))

    def _may_bind_tensor(self, binding: Binding, read: cst.Name | cst.Attribute) -> bool:
        value = binding.value
        if isinstance(binding.node, cst.Param):
            words = {word.value for word in self.tree.walk(binding.node, cst.Name)}
            if binding.node.annotation:
                return any(word.endswith(_TYPES) for word in words)
            return "None" in words and self.model.values.evidence.is_used_as_array(binding)
        if nodes.is_none(value.orelse if isinstance(value, cst.IfExp) else value) or nodes.last_name(value) in WEIGHTS:
            return True
        if isinstance(value, cst.Name) and isinstance(read, cst.Name):
            return self.tree.precedes(value, read) and self._may_be_tensor(value)
        is_made = isinstance(value, cst.Call | cst.IfExp | cst.Name | cst.Subscript)
        return is_made and any(self.tree.named(word, binding.scope.node) for word in _TYPES)

    def _is_used_as_tensor(self, node: cst.Name | cst.Attribute) -> bool:
        """Flags are often annotated as tensors by mistake, but are then only tested and passed on."""
        for binding in self.model.bindings(node):
            if not isinstance(binding.node, cst.Param):
                if nodes.is_none(binding.value) or self._may_be_an_element(binding.value):
                    continue
                return True
            places = list(self.model.flow.forward(binding, callers=False, budget=_BUDGET))
            namesakes = self.tree.named(binding.name, binding.scope.node)
            if any(map(self._is_used_as_no_tensor, (*namesakes, *(place.node for place in places if not place.path)))):
                return False
            for place in places:
                file = self.model.file_of(place.node)
                call = file.tree.call_given(place.node)
                is_operand = _is_done_to_tensors(file.tree.parent(place.node))
                if not place.path and (is_operand or (call and operation_in(file, call))):
                    return True
        own = self.model.classes.own_attribute(node)
        calls = self.model.values.attributes.registrations(*own) if own else ()
        buffers = (CallSite(call).value("tensor", 1) for call in calls)
        return not self.model.bindings(node) and not any(map(self._may_be_an_element, buffers))

    def _may_be_an_element(self, value: cst.BaseExpression | None) -> bool:
        """An item of a tensor, a wrapped number, or what unseen code gives, such as the norm of the gradients."""
        origins = (value, *self.model.origins(value)) if value else ()
        return any(_may_be_one_element(origin) or self._may_give_a_number(origin) for origin in origins)

    def _may_give_a_number(self, value: cst.BaseExpression) -> bool:
        file = self.model.file_of(value)
        if wrapping := file.call_to(value, "torch.tensor"):
            return not isinstance(wrapping.value("data", 0), cst.List | cst.Tuple | cst.ListComp)
        return isinstance(value, cst.Call) and not (file.values.of(value).is_tensor() or file.calls.callees(value).all)

    def _is_used_as_no_tensor(self, read: cst.BaseExpression) -> bool:
        """Whether the code shows the annotation to be wrong: by an attribute, key, default, test or conversion."""
        file = self.model.file_of(read)
        match user := file.tree.parent(read):
            case cst.Attribute():
                return user.value is read and user.attr.value not in tensors.tensor_attributes()
            case cst.Subscript():
                return has_string_key(user)
            case cst.BooleanOperation(operator=cst.Or()):
                return isinstance(user.right, _PLAIN_DEFAULTS)
        return file is self.model and file.call_to(file.tree.call_given(read), _TAKE_OTHER_TYPES) is not None

    def _fix(self, node: cst.BaseExpression) -> Fix | None:
        parent, text, whole = self.tree.parent(node), self.tree.text(node), node
        while isinstance(outer := self.tree.parent(whole), cst.BooleanOperation):
            whole = outer
        if isinstance(parent, cst.UnaryOperation):
            edit = self.edit.replace(parent, f"{text} is None")
        elif self._is_flag(whole):
            edit = self.edit.insert(self.tree.span(node).end, " is not None")
        elif isinstance(parent, cst.BooleanOperation) and isinstance(parent.operator, cst.Or) and parent is whole:
            if isinstance(outer, cst.IfExp | cst.CompFor) and not parent.lpar:
                return None
            edit = self.edit.replace(parent.operator, f"if {text} is not None else")
        else:
            return None
        return Fix.unsafe("Compare with None", edit)


def _is_done_to_tensors(user: cst.CSTNode | None) -> bool:
    """One index shows nothing: a cache of `past[layer][0]` is a tuple, though it is often annotated as a tensor."""
    if isinstance(user, cst.Attribute):
        return user.attr.value not in _SIZES
    return len(user.slice) > 1 if isinstance(user, cst.Subscript) else isinstance(user, _OPERATORS)


def _may_be_one_element(value: cst.BaseExpression | None) -> bool:
    """As `scores[row][column] + penalty` and `sizes[-1]` are."""
    if isinstance(value, cst.BinaryOperation):
        return _may_be_one_element(value.left)
    indices: list[cst.BaseSlice] = []
    while isinstance(value, cst.Subscript):
        indices += (element.slice for element in value.slice)
        value = value.value
    keys = [getattr(index, "value", None) for index in indices]
    if len(keys) == 1:
        return isinstance(nodes.literal(keys[0]), int)
    return bool(keys) and all(isinstance(key, cst.Name) and nodes.literal(key) is ... for key in keys)
