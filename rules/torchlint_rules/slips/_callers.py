"""Whether a function that nothing in its file calls is run with gradients off by code out of sight.

    def load_weights(self, arrays): ...    # in this file
    with torch.no_grad():                  # in another
        block.load_weights(arrays)

Calls are matched by name alone, so this is a may analysis.
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.source.mentions import Mention
from torchlint_rules.slips._trained_code import TrainedCode

_MOST_CALLING_FILES = 12


class UnseenCallers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def are_the_only_ones(self, node: cst.CSTNode) -> bool:
        """Whether every way to it in this file starts in such a function."""
        return self._model.calls.is_only_reached_by(node, self._is_in_uncalled_function)

    def may_turn_gradients_off(self, node: cst.CSTNode) -> bool:
        return self._model.calls.is_only_reached_by(node, self._may_run_without_gradients)

    def _is_in_uncalled_function(self, node: cst.CSTNode) -> bool:
        return self._uncalled_function_around(node) is not None

    def _uncalled_function_around(self, node: cst.CSTNode) -> cst.FunctionDef | None:
        model = self._model
        function = model.scopes.function_around(node)
        if (
            not isinstance(function, cst.FunctionDef)
            or function.name.value == "__init__"
            or model.calls.is_entry(function)
        ):
            return None
        return (
            function if all(model.tree.is_inside(use, function) for use in model.calls.references(function)) else None
        )

    def _is_in_a_table(self, node: cst.CSTNode) -> bool:
        """Whether it is a function that a dict lists. Whoever looks it up there is its caller."""
        return isinstance(self._model.tree.parent(node), cst.DictElement)

    def _may_run_without_gradients(self, node: cst.CSTNode) -> bool:
        model = self._model
        if model.analysis(TrainedCode).is_never_recorded(node) or self._is_in_a_table(node):
            return True
        if (function := self._uncalled_function_around(node)) is None:
            return False
        name, method = function.name.value, model.classes.method(function)
        if method and (method.owner.has_unknown_base or method.owner.inherited_owner_of(name)):
            return True  # It may be a hook of the base.
        paths = model.project.search(model.path, Mention.CALLED, name)
        if paths is None or len(paths) > _MOST_CALLING_FILES:
            return True
        files = filter(None, (model, *map(model.of_file, paths)))
        return any(
            file.analysis(TrainedCode).is_never_recorded(call) for file in files for call in file.tree.calls_named(name)
        )
