"""Classes that are still being written. No history explains an oddity in one, so it needs no other sign of a slip."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.source.mentions import Mention

_USES_OF_CHECKPOINTS = ("load_state_dict", "state_dict", "from_pretrained", "load_from_checkpoint")


def is_a_draft(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether nothing depends on it yet: no other file names it, and the project has no checkpoints."""
    if any(model.tree.calls_named(use) for use in _USES_OF_CHECKPOINTS):
        return False
    searches = [(Mention.CAPITALISED, node.name.value), *((Mention.CALLED, use) for use in _USES_OF_CHECKPOINTS)]
    return all(model.project.search(model.path, kind, name) == [] for kind, name in searches)
