"""Fixes that turn a plain list or dict of layers into one of torch's containers."""

from collections.abc import Sequence

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.findings import Fix
from torchlint.knowledge.layers import CONTAINER_METHODS, MODULE_ATTRIBUTES
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import AbstractValue, Instance, Primitive, Tensor
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint_rules.modules._containers import Containers, Entry


class ContainerFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._edit = edit
        self._imports = edit.imports

    def register(
        self, container: cst.BaseExpression, entries: Sequence[Entry], uses: Sequence[cst.BaseExpression]
    ) -> Fix | None:
        """None unless one of torch's containers takes all the entries, and serves all the uses as the plain one did."""
        is_mapping = self._model.analysis(Containers).kind(container) == "dict"
        content = self._content(entries)
        if content is None or (is_mapping and not all(self._is_valid_key(entry.key) for entry in entries)):
            return None
        name = f"{content}{'Dict' if is_mapping else 'List'}"
        is_empty = next(self._model.analysis(Containers).entries(container), None) is None
        # `ParameterDict` sorts the dict that it is made from.
        is_reordered = name == "ParameterDict" and not is_empty
        aliases = (
            place.node
            for use in uses
            for place in self._model.flow.forward(use, through=self._slices)
            if not place.path and self._tree.has(place.node)
        )
        if not all(self._serves(name, use, is_reordered) for use in aliases) or self._is_added_to_later(container):
            return None
        spelling = self._imports.spell(f"torch.nn.{name}", container)
        if spelling is None:
            return None
        if is_empty and not isinstance(container, cst.Name) and not self._edit.has_comment(container):
            edits = [self._edit.replace(container, f"{spelling.text}()")]
            if isinstance(container, cst.Tuple):
                return None
        elif isinstance(container, cst.Tuple) and not container.lpar:
            edits = [*self._edit.wrap(container, f"{spelling.text}([", "])")]
        else:
            edits = [*self._edit.wrap(container, f"{spelling.text}(", ")")]
        return Fix.unsafe(f"Use `{spelling.text}`", *edits, *spelling.edits)

    def _content(self, entries: Sequence[Entry]) -> str | None:
        if not all(entry.is_direct for entry in entries):
            return None
        values = AbstractValue.union(self._values(entry.value) for entry in entries)
        if values.is_module:
            return "Module"
        tensors = values.every(Tensor)
        return "Parameter" if tensors and all(tensor.is_parameter for tensor in tensors) else None

    def _values(self, node: cst.BaseExpression) -> AbstractValue:
        """Any module is as good as another here, and a long list has too many to tell apart."""
        values = self._model.values.of(node)
        return AbstractValue.of(Instance(None, is_module=True)) if values.is_module else values

    def _is_valid_key(self, key: cst.BaseExpression | None) -> bool:
        if key is None:
            return False
        argument = self._tree.parent(key)
        if isinstance(key, cst.Name) and isinstance(argument, cst.Arg) and argument.keyword is key:
            return key.value not in MODULE_ATTRIBUTES
        if not self._model.values.of(key).is_just(Primitive.STRING):
            return False

        def is_refused(part: cst.BaseExpression) -> bool:
            if isinstance(part, cst.FormattedString):
                return any("." in each.value for each in part.parts if isinstance(each, cst.FormattedStringText))
            if isinstance(part, cst.Float):
                return True
            text = nodes.string_value(part)
            return text is not None and ("." in text or text in MODULE_ATTRIBUTES or (not text and part is key))

        variables = (key, *self._tree.walk(key, cst.Name))
        bindings = [binding for each in variables for binding in self._model.bindings(each)]
        sources = [key, *filter(None, (each.value or getattr(each.node, "default", None) for each in bindings))]
        return not any(self._model.flow.depends_on(source, is_refused) for source in sources)

    def _slices(self, place: Place) -> list[cst.BaseExpression]:
        """A slice of one of torch's lists is another of the same kind."""
        user = self._model.file_of(place.node).tree.parent(place.node)
        return [user] if isinstance(user, cst.Subscript) and isinstance(user.slice[0].slice, cst.Slice) else []

    def _needs_plain_list(self, name: str, call: cst.Call | None) -> bool:
        """Operations such as `torch.cat` take nothing but a list or a tuple."""
        callee = (self._model.names.qualified(call.func) if call else None) or ""
        is_operation = callee.startswith("torch.") and not callee.startswith(("torch.optim.", "torch.nn.utils."))
        return callee == "builtins.isinstance" or (is_operation and name == "ParameterList")

    def _serves(self, name: str, use: cst.BaseExpression, is_reordered: bool) -> bool:
        user = self._tree.parent(use)
        match user:
            case cst.Attribute():
                call = self._tree.parent(user)
                is_bare_pop = user.attr.value == "pop" and isinstance(call, cst.Call) and len(call.args) != 1
                return user.attr.value in CONTAINER_METHODS[name] and not is_bare_pop and not is_reordered
            case cst.Subscript():
                return not isinstance(self._tree.parent(user), cst.Del) or name != "ParameterList"
            case cst.Arg():
                return not self._needs_plain_list(name, self._tree.call_given(use)) and not is_reordered
            case cst.ComparisonTarget():
                return isinstance(user.operator, cst.In | cst.NotIn)
            case cst.Comparison():
                return nodes.is_none(user.comparisons[0].comparator)
            case cst.For() | cst.CompFor():
                return not is_reordered
        return not isinstance(user, cst.Call | cst.BinaryOperation)

    def _is_added_to_later(self, container: cst.BaseExpression) -> bool:
        """torch's container is a copy, which misses what is added to the local that it was made from."""
        flow = self._model.variables
        bindings = flow.bindings(container) if isinstance(container, cst.Name) else ()
        later = (use for binding in bindings for use in flow.uses(binding) if self._model.cfg.can_reach(container, use))
        return next(self._model.analysis(Containers).added(later), None) is not None
