"""Rewrites that take a device from a tensor in a way that a trace doesn't record."""

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.findings import Edit, Fix
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import LIKE_FACTORIES, NEW_FACTORIES
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._recorded_devices import RecordedDevice

_HAVE_A_METHOD = names("zeros ones empty full", "torch.")
_SHARED_KEYWORDS = names("size fill_value dtype device requires_grad")
_LITERAL_DTYPES = {bool: "bool", int: "int64", float: "float32"}


class PortabilityFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._edit = edit
        self._imports = edit.imports

    def for_recorded_device(self, recorded: RecordedDevice) -> Fix | None:
        site, name = recorded.site, nodes.last_name(recorded.site.node.func)
        anchor = self._anchor(recorded.given)
        if site.has_star_args or site.has_star_kwargs or self._edit.has_comment(site.node):
            return None
        if name == "to":
            return self._instead_of_move(site, recorded.given, anchor)
        device = site.find("device")
        if anchor is None or device is None:
            return None
        source = site.value("input", 0) if name in LIKE_FACTORIES else getattr(site.node.func, "value", None)
        if (name in LIKE_FACTORIES or name in NEW_FACTORIES) and nodes.dotted(source) == anchor:
            is_portable = name not in ("new", "new_tensor")
            return (
                Fix.unsafe("Remove `device`", *self._edit.remove_argument(site.node, device)) if is_portable else None
            )
        return self._made_by(anchor, site)

    def _anchor(self, device: cst.BaseExpression) -> str | None:
        """`x`, for `x.device` or a variable that holds it."""
        binding = self._model.variables.only_binding(device) if isinstance(device, cst.Name) else None
        read = binding.assigned if binding else device
        if not isinstance(read, cst.Attribute) or read.attr.value != "device":
            return None
        values, root = self._model.values.of(read.value), nodes.root_name(read)
        if (
            root is None
            or any(values.of_kind(Instance))
            or (values.tensor is None and "." in self._tree.text(read.value))
        ):
            return None
        flow = self._model.variables
        is_same = read is device or flow.reaching(root.value, device) == flow.reaching(root.value, root)
        return nodes.dotted(read.value) if is_same else None

    def _instead_of_move(self, site: CallSite, given: cst.BaseExpression, anchor: str | None) -> Fix | None:
        method = site.node.func
        assert isinstance(method, cst.Attribute)
        trailer = Edit(self._tree.span(site.node)._replace(start=self._tree.outer_span(method.value).end), "")
        arguments = site.node.args
        if len(arguments) == 1 and anchor and isinstance(method.value, cst.Call):
            made = factory_call(self._model, method.value)
            return self._made_by(anchor, made, trailer) if made and made.omits("device") else None
        if len(arguments) == 1 and not arguments[0].keyword and self._model.values.of(given).tensor:
            return Fix.unsafe("Use `type_as`", self._edit.replace(method.attr, "type_as"))
        if len(arguments) == 2 and anchor and nodes.dotted(site.value("dtype", 1)) == f"{anchor}.dtype":
            return Fix.unsafe("Use `type_as`", Edit(trailer.span, f".type_as({anchor})"))
        return None

    def _made_by(self, anchor: str, site: CallSite, *others: Edit) -> Fix | None:
        """`x.new_ones(...)` for `torch.ones(...)`. It inherits the dtype of `x`, so the old one is spelled out."""
        keywords = {argument.keyword.value for argument in site.node.args if argument.keyword}
        if site.qualified not in _HAVE_A_METHOD or not keywords <= _SHARED_KEYWORDS:
            return None
        device, dtype = site.find("device"), site.value("dtype")
        if dtype:
            if not self._model.values.of(dtype).is_just(Primitive.DTYPE):
                return None
            edits = self._edit.remove_argument(site.node, device) if device else ()
        elif (default := self._default_dtype(site)) is None:
            return None
        elif device:
            span = self._tree.outer_span(device)._replace(end=self._tree.outer_span(device.value).end)
            edits = (Edit(span, f"dtype={default}"),)
        else:
            edits = self._edit.add_keyword(site.node, "dtype", default)
        method = f"{anchor}.new_{site.qualified.removeprefix('torch.')}"
        edits = (self._edit.replace(site.node.func, method), *edits, *others)
        return Fix.unsafe(f"Use `{method}`", *edits, *self._imports.left_unused_by(edits, site.node.func))

    def _default_dtype(self, site: CallSite) -> str | None:
        fill = nodes.literal(site.value("fill_value", 1)) if site.qualified == "torch.full" else 0.0
        dtype = _LITERAL_DTYPES.get(type(fill))
        if dtype is None or any(map(self._tree.mentions, ("set_default_dtype", "set_default_tensor_type"))):
            return None
        spelling = self._imports.spell(f"torch.{dtype}", site.node)
        return spelling.text if spelling and not spelling.edits else None
