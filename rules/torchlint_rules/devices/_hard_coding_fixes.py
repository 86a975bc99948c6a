"""TL201's fixes."""

from torchlint.api import Fix, SemanticModel
from torchlint_rules.devices._devices import HardCoding
from torchlint_rules.devices._hard_codings import Fault
from torchlint_rules.devices._placement_fixes import PlacementFixes


class HardCodingFixes:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def for_fault(self, fault: Fault) -> Fix | None:
        is_new = not isinstance(fault.cause, HardCoding) or fault.cause.is_new
        if fault.tested or not is_new or not self._model.in_forward(fault.call):
            return None
        return self._model.analysis(PlacementFixes).for_placement(fault.placement, fault.paths)
