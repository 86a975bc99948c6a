from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, SemanticModel, Severity, selectors
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules._versions.compatibility import Compatibility

_HAS_WEIGHTS_ONLY = (1, 13)
_SAFE_BY_DEFAULT = (2, 6)
_PLAIN_ATTRIBUTES = {"_metadata", *(name for kind in (OrderedDict, list, set, str, int) for name in dir(kind))}
_OBJECT_MAKERS = names("parse_args Namespace SimpleNamespace Path numpy")


class UnsafeLoad(Rule):
    """`torch.load` without `weights_only`, in a project that supports a torch older than 2.6.

    ## Why it matters

    Before 2.6, `torch.load` unpickles whatever the file holds, so a checkpoint can run any code. From 2.6 the same call
    accepts only tensors and plain data, and a checkpoint that holds other objects stops loading:

    ```text
    _pickle.UnpicklingError: Weights only load failed.
    ```

    Saying which is meant makes the call do the same on every version.

    ## Example

    ```python
    state = torch.load(path, map_location="cpu")
    ```

    Use instead:

    ```python
    state = torch.load(path, map_location="cpu", weights_only=True)
    ```

    ## Not reported

    Anything when `target-torch` is 2.6 or newer, which it is unless it is set or the project declares an older torch.
    Anything when it is older than 1.13, which lacks the argument. Calls that pass `weights_only`, `pickle_module` or
    `**kwargs`, and the fallback arm of a version check.

    ## Fix safety

    Unsafe: a checkpoint that holds a whole model or other objects no longer loads. Pass `weights_only=False` for such a
    file if you trust it. There is no fix where the code shows such an object, by using what was loaded as one or by
    saving one in a like checkpoint.
    """

    code = "TL105"
    help = "Pass `weights_only=True`, or `weights_only=False` for a file that you trust"
    severity = Severity.WARNING
    aliases = ("TOR102",)
    starts_from = selectors.calls_named("load")

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return (model.options.target_torch or model.options.newest_torch or _SAFE_BY_DEFAULT) < _SAFE_BY_DEFAULT

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, ("torch.load", "torch.serialization.load"))
        if call is None or not call.omits("weights_only") or call.find("pickle_module", 2):
            return
        compatibility = self.model.analysis(Compatibility)
        is_affected = _HAS_WEIGHTS_ONLY <= compatibility.target_at(node) < _SAFE_BY_DEFAULT
        if not is_affected or compatibility.is_fallback(node, "weights_only"):
            return
        message = f"`{call.name}` without `weights_only` lets the file run any code before torch 2.6"
        if evidence := self._object_in(call):
            note = self.related(evidence, "the file holds an object that `weights_only=True` refuses")
            self.report(
                node, message, None, note, help="Save only plain data, or pass `weights_only=False` if you trust it"
            )
        else:
            edits = () if call.has_star_args else self.edit.add_keyword(node, "weights_only", "True")
            self.report(node, message, Fix.unsafe("Pass `weights_only=True`", *edits) if edits else None)

    def _object_in(self, load: CallSite) -> cst.BaseExpression | None:
        """Where the file's contents are used as an object, or where one is saved in a file like it."""
        places = [place for place in self._contents(load.node) if not place.path]
        used = next((place.node for place in places if self._is_used_as_object(place.node)), None)
        saved = self._saved_like(load.value("f", 0), {str(place.label) for place in places if place.label})
        return used or next(filter(self._is_object, saved), None)

    def _contents(self, load: cst.Call) -> Iterable[Place]:
        """Where what was loaded goes, and its entries, which are labelled with their keys."""

        def entries(place: Place) -> Iterator[Place]:
            home = self.model.file_of(place.node)
            match item := home.tree.parent(place.node):
                case cst.Subscript(slice=[cst.SubscriptElement(cst.Index(index))]) if not (place.path or place.label):
                    if isinstance(key := home.values.of(index, place.frame).literal, str):
                        yield place.then(item).labelled(key)

        return self.model.flow.forward(load, through=entries, wrappers=True)

    def _saved_like(self, path: cst.BaseExpression | None, keys: set[str]) -> Iterator[cst.BaseExpression]:
        """What this file saves under the same path, or in a checkpoint that has all the keys that are read."""
        for save in self._saves:
            saved, place = save.value("obj", 0), save.value("f", 1)
            if saved and place and path and self._is_same_path(place, path):
                for origin in self.model.origins(saved):
                    yield from (item.value for item in origin.elements) if isinstance(origin, cst.Dict) else [saved]
        for table in self.tree.nodes(cst.Dict) if keys else ():
            stored = {nodes.string_value(item.key) for item in table.elements if isinstance(item, cst.DictElement)}
            if keys <= stored and self.tree.named("state_dict", table):
                yield from (item.value for item in table.elements)

    @cached_property
    def _saves(self) -> list[CallSite]:
        return [save for call in self.tree.nodes(cst.Call) if (save := self.model.call_to(call, "torch.save"))]

    def _is_same_path(self, first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
        # Two functions' variables may only share a name, such as `path`.
        is_local = isinstance(first, cst.Name) and self.model.bindings(first) != self.model.bindings(second)
        if self.tree.text(first) == self.tree.text(second) and not is_local:
            return True
        literal = self.model.values.of(first).literal
        is_same_text = literal is not None and literal == self.model.values.of(second).literal
        return is_same_text or not self.model.flow.identities(first).isdisjoint(self.model.flow.identities(second))

    def _is_object(self, saved: cst.BaseExpression) -> bool:
        if self.model.values.of(saved).is_module or self.model.classes.class_of_self(saved):
            return True
        makers = (source.node.func for source in self.model.flow.sources(saved) if isinstance(source.node, cst.Call))
        if any(nodes.last_name(maker) in _OBJECT_MAKERS for maker in makers):
            return True
        reads = (read for binding in self.model.bindings(saved) for read in self.model.variables.uses(binding))
        return any(map(self._is_used_as_object, reads))

    def _is_used_as_object(self, node: cst.BaseExpression) -> bool:
        """Whether it is called, or asked for an attribute that no tensor or builtin container has."""
        match self.model.file_of(node).tree.parent(node):
            case cst.Call():
                return True
            case cst.Attribute(attr=cst.Name(attribute)):
                return attribute not in _PLAIN_ATTRIBUTES and attribute not in tensors.tensor_attributes()
        return False
