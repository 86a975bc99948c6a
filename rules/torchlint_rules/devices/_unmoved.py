"""Whether code is ever moved, by what its own file and the project's programs do with it.

from library import Neuron              # which can run anywhere
class Brain(nn.Module): ...
if __name__ == "__main__":
    Brain()(torch.ones(3))              # but this program names no device

self.critic = Critic()                  # in a trainer that moves its other models, and never this one

Both stay on the CPU, as does all the code of a project whose programs train without moving anything, and code that
none of its programs names. A module that a package exports goes wherever the package's users put it.
"""

from collections.abc import Collection
from itertools import chain
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import RUN_A_MODEL
from torchlint.semantic.dataflow.search import Place
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_exported, is_named_elsewhere, is_never_named
from torchlint_rules._searches import files_mentioning
from torchlint_rules.devices._deployment import Deployment, is_moved_by_a_framework
from torchlint_rules.devices._device_choices import DeviceChoices

_MOVES = names("to cuda xpu type")
_PLACERS = names("to cuda xpu DataParallel DistributedDataParallel Accelerator Fabric Trainer set_default_device")
_BUDGET = 200


def stays_on_the_cpu(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Ask it last: it searches the project."""
    code = model.tree.enclosing(node, cst.ClassDef) or model.scopes.function_around(node) or model.tree.module
    if _is_in_a_script_for_the_cpu(model, node):
        return True
    if any(model.tree.named(word, code) for word in ("device", "cuda")):
        return False
    if _is_in_an_unmoved_module(model, node) or model.analysis(_trains_only_on_the_cpu):
        return True
    return is_never_named(model, node) and model.analysis(_has_another_program)


def is_offered_for_any_device(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it is in a module that a package exports, in a project whose programs move their models. Ask it last."""
    method = model.classes.module_method_around(node)
    owner = method.owner.node if method else None
    return owner is not None and is_exported(model, owner) and model.analysis(_has_a_program_that_moves)


def _trains_only_on_the_cpu(model: SemanticModel) -> bool:
    has_a_loop = bool(_files(model, Mention.ATTRIBUTE, {"backward"}) - {model.path})
    return has_a_loop and not model.analysis(_has_a_program_that_moves)


def _has_another_program(model: SemanticModel) -> bool:
    """Otherwise the file may be all that is seen of a library."""
    return bool(_files(model, Mention.ATTRIBUTE, RUN_A_MODEL) - {model.path})


def _has_a_program_that_moves(model: SemanticModel) -> bool:
    """Whether any of the files that run a model may move something."""
    return not _files(model, Mention.ATTRIBUTE, RUN_A_MODEL).isdisjoint(_files(model, Mention.CALLED, _PLACERS))


def _files(model: SemanticModel, kind: Mention, words: Collection[str]) -> set[str]:
    here = {model.path for word in words if model.tree.calls_named(word)}
    return here | files_mentioning(model, kind, words)


def _is_in_an_unmoved_module(model: SemanticModel, node: cst.CSTNode) -> bool:
    """One that this file builds for its own use."""
    method = model.classes.module_method_around(node)
    definition = method.owner.node if method else None
    if method is None or definition is None or is_moved_by_a_framework(method.owner):
        return False
    tree, name = model.tree, definition.name.value
    uses = [use for use in tree.named(name) if not tree.is_inside(use, definition)]
    creations = [call for call in map(tree.call_of, uses) if call]
    if not creations or definition.decorators:
        return False
    is_left_alone = model.analysis(Deployment).deals_in_devices and len(creations) == len(uses)
    is_left_alone = is_left_alone and all(_is_left_alone(model, creation) for creation in creations)
    return is_left_alone and is_named_elsewhere(model, definition) is False


def _is_in_a_script_for_the_cpu(model: SemanticModel, node: cst.CSTNode) -> bool:
    """One that builds the module for itself, and names no device but those that its tensors already have."""
    method = model.classes.module_method_around(node)
    if method is None or is_moved_by_a_framework(method.owner) or not model.tree.calls_named(method.owner.short_name):
        return False
    return not model.analysis(Deployment).picks_a_device and _is_run_here(model) and not model.analysis(_lends_a_class)


def _is_run_here(model: SemanticModel) -> bool:
    """Whether the file is a script, or its top-level code builds a module."""
    calls = model.tree.walk(model.tree.module, cst.Call, nested=False)
    built = filter(None, (model.classes.resolve(call.func) for call in calls))
    return model.analysis(DeviceChoices).is_a_script or any(cls.is_module for cls in built)


def _lends_a_class(model: SemanticModel) -> bool:
    """Whether a file that names one of this file's classes imports from a module of this file's name."""
    classes = (part.name.value for part in nodes.statements(model.tree.module) if isinstance(part, cst.ClassDef))
    users = files_mentioning(model, Mention.CAPITALISED, classes)
    summaries = filter(None, map(model.project.summary, sorted(users)))
    imports = (chain(summary.star_imports, *summary.names.values()) for summary in summaries)
    stem = PurePath(model.path).stem
    return any(stem in reference.replace(":", ".").split(".") for reference in chain.from_iterable(imports))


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
