"""Fixes that turn a plain attribute into a buffer or a parameter."""

import libcst as cst

from torchlint.authoring import CallSite, Edit, Fix, SemanticModel, Span
from torchlint.edits.fixer import Fixer
from torchlint.semantic.infer.devices import factory_call
from torchlint.syntax import nodes
from torchlint_rules.devices._deployment import Deployment
from torchlint_rules.devices._stored import Stored, StoredTensors


class RegistrationFixes(Fixer):
    def __init__(self, model: SemanticModel) -> None:
        super().__init__(model)
        self._attributes = model.analysis(StoredTensors)

    def may_be_pretrained(self, stored: Stored) -> bool:
        """A `config` is how a transformers model hands its settings to its parts, in whichever file they are."""
        takes_config = any(param.name.value == "config" for param in nodes.parameters(stored.method.node))
        return takes_config or self._model.analysis(Deployment).uses_transformers

    def as_buffer(self, stored: Stored, *more: Edit) -> Fix | None:
        if not self._attributes.can_register(stored, as_parameter=False):
            return None
        value = self._tree.outer_span(stored.value)
        head = Span(self._tree.outer_span(stored.statement).start, value.start)
        if self._tree.source.has_comment(head):
            return None
        opening = Edit(head, f'{stored.method.self_name}.register_buffer("{stored.name}", ')
        closing = self._edit.insert(value.end, ", persistent=False)")
        return Fix.unsafe("Register it as a buffer", opening, *more, closing)

    def as_empty_buffer(self, cached: Stored) -> Fix | None:
        """Once the name is that of a buffer, so is every tensor that a method assigns to it."""
        attributes, owner = self._attributes, cached.method.owner
        stores = filter(None, (attributes.at(store.node) for store in self._model.classes.stores(owner, cached.name)))
        initial = [store for store in stores if attributes.initialises(store.method)]
        return self.as_buffer(initial[0]) if len(initial) == 1 and nodes.is_none(initial[0].value) else None

    def as_parameter(self, stored: Stored) -> Fix | None:
        parameter = self._edit.imports.spell("torch.nn.Parameter", stored.value)
        if parameter is None or not self._attributes.can_register(stored, as_parameter=True):
            return None
        # Old checkpoints lack the key, and `from_pretrained` leaves what `_init_weights` doesn't know uninitialised.
        if self._model.analysis(Deployment).uses_transformers:
            return None
        edits = [*parameter.edits, *self._edit.wrap(stored.value, f"{parameter.text}(", ")")]
        for call in self._tree.walk(stored.value, cst.Call):
            if factory_call(self._model, call) and (flag := CallSite(call).find("requires_grad")):
                edits += self._edit.remove_argument(call, flag)
        return Fix.unsafe(f"Wrap it in `{parameter.text}`", *edits)
