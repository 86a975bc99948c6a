"""Fixes that turn a plain list or dict of layers into one of torch's containers."""

from collections.abc import Sequence

import libcst as cst

from torchlint.authoring import Fix
from torchlint.edits.fixer import Fixer
from torchlint.knowledge.layers import CONTAINER_METHODS, MODULE_ATTRIBUTES
from torchlint.semantic.dataflow.graph import FlowGraph
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.index.writes import KeyKind, writes_into
from torchlint.semantic.infer.values import Primitive, Tensor
from torchlint.syntax import nodes
from torchlint_rules.modules._containers import kind_made_by


class ContainerFixes(Fixer):
    def register(self, container: cst.BaseExpression, kind: str, stores: Sequence[Binding]) -> Fix | None:
        """None unless one of torch's containers takes all the entries, and serves all the uses as the plain one did.

        `stores` are the assignment of `container`, and each `+=` on it.
        """
        entries = self._entries(container, stores)
        content = self._content(entries)
        if content is None or not all(self._fits(entry, kind) for entry in entries):
            return None
        name = f"{content}{'Dict' if kind == 'dict' else 'List'}"
        is_empty = bool(kind_made_by(self._model, container)) and not (
            isinstance(container, cst.BaseComp) or getattr(container, "elements", getattr(container, "args", ()))
        )
        # `ParameterDict` sorts the dict that it is made from.
        is_reordered = name == "ParameterDict" and not is_empty
        searches = [self._model.flow.forward(store, through=self._slices) for store in stores]
        uses = [place.node for search in searches for place in search if not place.path]
        if not all(search.is_complete for search in searches) or self._is_added_to_later(container):
            return None
        if not all(self._serves(name, use, is_reordered) for use in uses):
            return None
        spelling = self._imports.spell(f"torch.nn.{name}", container)
        if spelling is None:
            return None
        if is_empty and not self._edit.has_comment(container):
            edits = [self._edit.replace(container, f"{spelling.text}()")]
            if isinstance(container, cst.Tuple):
                return None
        elif isinstance(container, cst.Tuple) and not container.lpar:
            edits = [*self._edit.wrap(container, f"{spelling.text}([", "])")]
        else:
            edits = [*self._edit.wrap(container, f"{spelling.text}(", ")")]
        return Fix.unsafe(f"Use `{spelling.text}`", *edits, *spelling.edits)

    def _entries(self, container: cst.BaseExpression, stores: Sequence[Binding]) -> list[Place]:
        """All that is ever put into it, or nothing if some of that is out of sight."""
        choice = self._tree.parent(container)
        unchosen = {choice.body, choice.orelse} - {container} if isinstance(choice, cst.IfExp) else set()
        entries = []
        for store in stores:
            search = self._model.flow.backward(store, into_containers=True, skip=lambda place: place.node in unchosen)
            for place in search:
                if place.within and not place.path:
                    entries.append(place)
                    search.prune()
                elif place.node is not choice and self._hides_entries(place):
                    return []
            if not search.is_complete:
                return []
        return entries

    def _hides_entries(self, place: Place) -> bool:
        home, node = self._model.file_of(place.node), place.node
        is_given = place.frame is None and any(isinstance(binding.node, cst.Param) for binding in home.bindings(node))
        return is_given or not home.analysis(FlowGraph).into(node).is_closed

    def _content(self, entries: Sequence[Place]) -> str | None:
        values = [self._model.values.beside(entry.node).of(entry.node, entry.frame) for entry in entries]
        values = [value for value in values if not value.is_just(Primitive.NONE)]
        if values and all(value.is_module for value in values):
            return "Module"
        tensors = [value.every(Tensor) for value in values]
        are_parameters = all(
            alternatives and all(tensor.is_parameter for tensor in alternatives) for alternatives in tensors
        )
        return "Parameter" if tensors and are_parameters else None

    def _fits(self, entry: Place, kind: str) -> bool:
        """Whether it lies directly in the container, under an index or a key that torch accepts."""
        if len(entry.within) > 1:
            return False
        if kind != "dict":
            return entry.within[0].kind in (KeyKind.ITEM, KeyKind.SUBSCRIPT)
        return self._tree.has(entry.node) and self._is_valid_key(self._key_of(entry.node))

    def _key_of(self, value: cst.BaseExpression) -> cst.BaseExpression | None:
        match holder := self._tree.parent(value):
            case cst.DictElement() | cst.DictComp():
                return holder.key
            case cst.Arg():
                call = self._tree.call_given(value)
                return holder.keyword or (call.args[0].value if call else None)
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Subscript(slice=[index]))]):
                return index.slice.value if isinstance(index.slice, cst.Index) else None
        return None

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
                return any("." in piece.value for piece in part.parts if isinstance(piece, cst.FormattedStringText))
            if isinstance(part, cst.Float):
                return True
            text = nodes.string_value(part)
            return text is not None and ("." in text or text in MODULE_ATTRIBUTES or (not text and part is key))

        variables = (key, *self._tree.walk(key, cst.Name))
        bindings = [binding for variable in variables for binding in self._model.bindings(variable)]
        given = (binding.value or getattr(binding.node, "default", None) for binding in bindings)
        sources = [key, *filter(None, given)]
        return not any(self._model.flow.depends_on(source, is_refused) for source in sources)

    def _slices(self, place: Place) -> list[cst.BaseExpression]:
        """A slice of one of torch's lists is another of the same kind."""
        user = self._model.file_of(place.node).tree.parent(place.node)
        return [user] if isinstance(user, cst.Subscript) and isinstance(user.slice[0].slice, cst.Slice) else []

    def _needs_plain_list(self, name: str, call: cst.Call | None) -> bool:
        """Operations such as `torch.cat` take nothing but a list or a tuple."""
        callee = (self._model.file_of(call).names.qualified(call.func) if call else None) or ""
        is_operation = callee.startswith("torch.") and not callee.startswith(("torch.optim.", "torch.nn.utils."))
        return callee == "builtins.isinstance" or (is_operation and name == "ParameterList")

    def _serves(self, name: str, use: cst.BaseExpression, is_reordered: bool) -> bool:
        tree = self._model.file_of(use).tree
        user = tree.parent(use)
        match user:
            case cst.Attribute():
                call = tree.parent(user)
                is_bare_pop = user.attr.value == "pop" and isinstance(call, cst.Call) and len(call.args) != 1
                return user.attr.value in CONTAINER_METHODS[name] and not is_bare_pop and not is_reordered
            case cst.Subscript():
                return not isinstance(tree.parent(user), cst.Del) or name != "ParameterList"
            case cst.Arg():
                return not self._needs_plain_list(name, tree.call_given(use)) and not is_reordered
            case cst.ComparisonTarget():
                return isinstance(user.operator, cst.In | cst.NotIn)
            case cst.Comparison():
                return nodes.is_none(user.comparisons[0].comparator)
            case cst.For() | cst.CompFor():
                return not is_reordered
        return not isinstance(user, cst.Call | cst.BinaryOperation)

    def _is_added_to_later(self, container: cst.BaseExpression) -> bool:
        """torch's container is a copy, which misses what is added to the plain one that it was made from."""
        flow = self._model.flow
        earlier = [place for place in flow.backward(container) if not place.path]
        aliases = (
            alias
            for place in earlier
            if place.node is not container
            for alias in flow.forward(place, skip=lambda alias: alias.node is container, callers=False)
        )
        return any(self._is_written_after(alias, container) for alias in aliases if not alias.path)

    def _is_written_after(self, alias: Place, container: cst.BaseExpression) -> bool:
        tree = self._model.file_of(alias.node).tree
        if not isinstance(tree.parent(alias.node), cst.AugAssign) and not any(writes_into(tree, alias.node)):
            return False
        site = [*alias.frame.chain()][-1].call if alias.frame else alias.node
        around = self._model.scopes.function_around
        if not self._tree.has(site) or around(site) is not around(container):
            return True
        return not self._tree.is_inside(site, container) and self._model.cfg.can_reach(container, site)
