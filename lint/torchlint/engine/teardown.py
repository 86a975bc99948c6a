"""Takes a file's model apart, so that counting references frees it. The garbage collector takes three times as long."""

from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.model import SemanticModel


def take_apart(model: SemanticModel) -> None:
    """With the models of all the files that it has opened. Their trees and indexes stay as they are."""
    for file in model.opened_files():
        parts = vars(file)
        analyses = list(parts["_analyses"].values())
        owners = [file.names, file.classes, *file.classes.known(), *analyses]
        owners += (analysis.calls for analysis in analyses if isinstance(analysis, Solver))
        for owner in (*owners, file):
            getattr(owner, "__dict__", {}).clear()
