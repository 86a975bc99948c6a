"""Whether a module or tensor still requires grad when it is traced.

    model = Net()                       # `Net.__init__` makes `body` and `head`
    model.body.requires_grad_(False)    # `model.body` is frozen, but `model` isn't, since `head` is left

Of the switches that cover an object, the last decides. A module that none covers is taken apart into what its
initialisers store. This is a must analysis as far as the code shows: False also means unknown.
"""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance, Tensor, Value
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._referents import Referents
from torchlint_rules.capture._switches import (
    Address,
    Switch,
    Switches,
    addresses_of,
    places_holding,
    sounds_like_freezing,
)

_DEEPEST = 12
_SIMPLE_LAYERS = layers.ALWAYS_WEIGHTED | names("LayerNorm GroupNorm BatchNorm#d", "torch.nn.")


class Freezing:
    """For one call of `torch.jit.trace`."""

    def __init__(self, referents: Referents) -> None:
        self._referents = referents
        self._model = referents.model
        self._weights = referents.model.summaries.weights

    def requires_grad(self, place: Place) -> bool:
        """Whether an expression is known to be, or to hold, a tensor that requires grad."""
        values = self._referents.value(place).flattened()
        if not any(isinstance(value, Tensor) or self._weights.has_weights(value) for value in values):
            return False
        addresses, files = self._addresses(place)
        elsewhere = (switch for file in files if file is not self._model for switch in file.analysis(Switches).own)
        switches = [*(switch for switch in elsewhere if switch.freezes), *self._earlier_switches]
        # What a selective loop picks can't be told, except that it is not everything.
        picked_from = (
            whole for switch in switches if switch.is_selective and switch.freezes for whole in switch.addresses
        )
        if any(whole.holds(address) and whole != address for whole in picked_from for address in addresses):
            return False
        return any(self._trains(value, addresses, switches) for value in values)

    @cached_property
    def _earlier_switches(self) -> list[Switch]:
        cfg, trace = self._model.cfg, self._referents.trace
        return [
            switch
            for switch in self._model.analysis(Switches).all
            if not cfg.is_written_before(trace, switch.node) or cfg.can_reach(switch.node, trace)
        ]

    def _addresses(self, start: Place) -> tuple[set[Address], list[SemanticModel]]:
        """Those of an object, of its original if it is a copy, and of `self` in its classes, with their files."""
        addresses: set[Address] = set()
        places = places_holding(self._model, Place(start.node, frame=start.frame), self._originals)
        for place in places:
            for address in addresses_of(self._model, place):
                addresses.add(address)
                classes = (made.cls for made in self._model.value_at(place).of_kind(Instance) if made.cls)
                ancestors = (ancestor for cls in classes for ancestor in cls.mro if not ancestor.is_outside)
                addresses.update(Address(ancestor.name, address.steps) for ancestor in ancestors)
        return addresses, list(dict.fromkeys(self._model.file_of(place.node) for place in places))

    def _originals(self, place: Place) -> Iterator[Place]:
        yield from self._referents.arguments(place)
        if (copy := self._model.file_of(place.node).call_to(place.node, layers.MODULE_DECORATORS)) and copy.node.args:
            yield place.then(copy.node.args[0].value)

    def _trains(self, value: Value | None, addresses: set[Address], switches: list[Switch], depth: int = 0) -> bool:
        """`value` is None for a layer's own weight."""
        covering = [index for index, switch in enumerate(switches) if _covers(switch, addresses)]
        if covering and switches[covering[-1]].freezes:
            thawed = (part for later in switches[covering[-1] + 1 :] if not later.freezes for part in later.addresses)
            return any(address.holds(part) for part in thawed for address in addresses)
        made = [self._made_with_grad(address.root) for address in addresses if not address.steps]
        if isinstance(value, Tensor):
            return bool(covering) or True in made or (value.is_parameter and False not in made)
        if value is None or (False in made and not covering):
            return value is None
        if not isinstance(value, Instance) or not self._weights.has_weights(value) or depth > _DEEPEST:
            return False
        parts = [
            (step, part, held)
            for step, part in self._parts(value)
            for held in (self._referents.value(Place(part)).flattened() if part else (None,))
            if held is None or isinstance(held, Tensor) or self._weights.has_weights(held)
        ]
        if all(isinstance(held, Tensor) and not held.is_parameter for _, _, held in parts):
            return not self._may_freeze_itself(value.cls)
        for step, part, held in parts:
            below = {address.down(step) for address in addresses} | (self._addresses(Place(part))[0] if part else set())
            if self._trains(held, below, switches, depth + 1):
                return True
        return False

    def _parts(self, module: Instance) -> Iterator[tuple[str, cst.BaseExpression | None]]:
        """What may hold its weights, by name. Nothing if that can't be told."""
        site = CallSite(module.site) if module.site else None
        if site and module.name in _SIMPLE_LAYERS:
            yield "weight", None
            if "Embedding" not in module.name and nodes.literal(site.value("bias")) is not False:
                yield "bias", None
        elif site and module.members and not site.has_star_args:
            yield from ((str(index), argument.value) for index, argument in enumerate(site.node.args))
        elif module.cls and module.cls.outside_bases == {layers.MODULE}:
            for home, initialiser in self._initialisers(module.cls):
                for *_, store in home.scopes.inside(initialiser).bindings.values():
                    if (own := home.classes.own_attribute(store.node)) and store.assigned:
                        yield own[1], store.assigned

    def _initialisers(self, cls: Class) -> Iterator[tuple[SemanticModel, cst.FunctionDef]]:
        for home, node in self._model.class_sources(cls):
            if initialiser := home.classes.function_in(home.classes.of(node), "__init__"):
                yield home, initialiser

    def _may_freeze_itself(self, cls: Class | None) -> bool:
        initialisers = self._initialisers(cls) if cls else ()
        return any(home.analysis(Switches).freezes_within(initialiser) for home, initialiser in initialisers)

    def _made_with_grad(self, root: object) -> bool | None:
        if not isinstance(root, cst.Call):
            return None
        home = self._model.file_of(root)
        name, site = home.names.qualified(root.func) or "", CallSite(root)
        if name.startswith("torch.nn.Embedding") and name.endswith(".from_pretrained"):
            freeze = site.value("freeze", 1)
            return freeze is not None and home.values.of(freeze).literal is False
        given = site.value("requires_grad", 1 if name in layers.PARAMETERS else None)
        return None if given is None else home.values.of(given).literal is True


def may_be_frozen_unseen(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether code that wasn't followed may have frozen it: it comes from a caller or a helper, or goes to one."""
    tree, root = model.tree, nodes.root_name(node)
    bindings = model.variables.bindings(root) if root and tree.has(root) else ()
    words = (*tree.identifiers, *(string.value for string in tree.nodes(cst.SimpleString)))
    if not bindings or any(binding.assigned is None for binding in bindings) or any(map(sounds_like_freezing, words)):
        return True
    makers = (call for binding in bindings if binding.value for call in tree.walk(binding.value, cst.Call))
    if any(callee.gives_result for call in makers for callee in model.calls.callees(call).all):
        return True
    for binding in bindings:
        search = model.flow.forward(binding, wrappers=True, skip=lambda place: place.frame is not None)
        uses = [place.node for place in search if tree.has(place.node)]
        is_handed_on = any(tree.call_given(use) or nodes.last_name(tree.parent(use)) == "apply" for use in uses)
        if is_handed_on or not search.is_complete:
            return True
    return False


def _covers(switch: Switch, addresses: set[Address]) -> bool:
    return not switch.is_selective and any(whole.holds(address) for whole in switch.addresses for address in addresses)
