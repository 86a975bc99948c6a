"""Recognises the branch that a program takes when its model is not wrapped.

if gpus > 1:
    model = DataParallel(model)
if gpus <= 1:
    model.config    # value flow brings the wrapper here, but no run does
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event, Guard
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training.distributed._hints import Hints
from torchlint_rules.training.distributed._ranks import Ranks
from torchlint_rules.training.distributed._wrappings import Wrapping, tested_by


def is_in_branch_for_bare_model(model: SemanticModel, use: Place, wrapping: Wrapping) -> bool:
    """In doubt, it is."""
    event, made = Event.at(model, use.node, use.frame), Event.at(model, wrapping.made.node, wrapping.made.frame)
    if event.is_dead or event.excludes(made):
        return True
    return any(_may_rule_out(model, guard, use, made) for guard in event.guards_beyond(made))


def _may_rule_out(model: SemanticModel, guard: Guard, use: Place, made: Event) -> bool:
    test = guard.test.place(guard.condition.test)
    if any(model.analysis(Objects).may_be_same(beside(test, tested), use) for tested in tested_by(test.node)):
        return True
    if model.analysis(Ranks).side_of(guard):
        return False
    if _other_arm_unwraps(guard, use) or model.analysis(Hints).is_about_the_group(test):
        return True
    return any(not _variables(guard).isdisjoint(_variables(condition)) for condition in made.guards)


def _other_arm_unwraps(guard: Guard, use: Place) -> bool:
    tree = guard.branch.home.tree
    branch = next((outer for outer in tree.ancestors(guard.branch.node) if isinstance(outer, cst.If | cst.IfExp)), None)
    if branch is None or (branch.orelse is None and not guard.is_early_exit):
        return False
    arms = (arm for arm in (branch.body, branch.orelse) if arm and not tree.is_inside(use.node, arm))
    return any(tree.attributes_named("module", arm) or tree.named("unwrap_model", arm) for arm in arms)


def _variables(guard: Guard) -> set[str | None]:
    """The last parts of the names that it reads."""
    tree, test = guard.test.home.tree, guard.condition.test
    reads = (*tree.walk(test, cst.Name), *tree.walk(test, cst.Attribute))
    whole = (read for read in reads if not isinstance(tree.parent(read), cst.Attribute) and nodes.literal(read) is ...)
    return set(map(nodes.last_name, whole))
