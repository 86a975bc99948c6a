"""Code that stays on the CPU, though the files around it deal in devices.

from library import Neuron              # which can run anywhere
class Brain(nn.Module): ...
if __name__ == "__main__":
    Brain()(torch.ones(3))              # but this program names no device

self.critic = Critic()                  # in a trainer that moves its other models, and never this one
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules._disuse import has_an_imported_part, is_named_elsewhere
from torchlint_rules.devices._deployment import Deployment, is_moved_by_a_framework
from torchlint_rules.devices._device_choices import DeviceChoices

_MOVES = names("to cuda xpu type")
_BUDGET = 200


def stays_on_the_cpu(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it is in a module that this file builds for its own use, and that nothing moves. Ask it last."""
    method = model.classes.module_method_around(node)
    definition = method.owner.node if method else None
    if method is None or definition is None or is_moved_by_a_framework(method.owner):
        return False
    tree, name = model.tree, definition.name.value
    uses = [use for use in tree.named(name) if not tree.is_inside(use, definition)]
    creations = [call for call in map(tree.call_of, uses) if call]
    if not creations or definition.decorators or tree.named("device", definition):
        return False
    if not model.analysis(Deployment).deals_in_devices:
        return _is_run_here(model) and not model.analysis(has_an_imported_part)
    is_left_alone = len(creations) == len(uses) and all(_is_left_alone(model, creation) for creation in creations)
    return is_left_alone and is_named_elsewhere(model, definition) is False


def _is_run_here(model: SemanticModel) -> bool:
    """Whether the file is a script, or its top-level code builds a module."""
    calls = model.tree.walk(model.tree.module, cst.Call, nested=False)
    built = filter(None, (model.classes.resolve(call.func) for call in calls))
    return model.analysis(DeviceChoices).is_a_script or any(cls.is_module for cls in built)


def _is_left_alone(model: SemanticModel, creation: cst.Call) -> bool:
    """Whether all that becomes of a new module is seen, and none of it may move it."""
    search = model.flow.forward(creation, budget=_BUDGET)
    if any(_may_be_moved_at(model, place) for place in search) or not search.is_complete:
        return False
    owners = (model.file_of(store.binding.node).classes.own_attribute(store.binding.node) for store in search.stores)
    return not any(own and own[0].is_module for own in owners)


def _may_be_moved_at(model: SemanticModel, place: Place) -> bool:
    if place.path:
        return False
    tree = model.file_of(place.node).tree
    user = tree.parent(place.node)
    is_lost = tree.call_given(place.node) is not None and not model.flow.goes_on(place.node)
    return (
        is_lost or isinstance(user, cst.Return) or (isinstance(user, cst.Attribute) and nodes.last_name(user) in _MOVES)
    )
