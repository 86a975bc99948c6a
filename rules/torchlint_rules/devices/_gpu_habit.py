"""Projects in which fixing the device is the rule, so that one more such line is no news to their maintainers.

    noise = torch.rand(n).cuda()                               # in model after model
    device = "cuda" if torch.cuda.is_available() else "cpu"    # at the top of every model's file

Such a project may have a `--device` option, but repairing one line would not make that work. The index finds the files
that may have the habit, and a few of them are opened to be sure.
"""

from functools import cache, cached_property
from itertools import islice

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.source.mentions import Mention
from torchlint_rules._searches import files_mentioning
from torchlint_rules.devices._devices import Devices

_FEWEST_FILES = 4
_MOST_OPENED_FILES = 8
_LEAST_SHARE = 0.25
"""Of the files that define modules."""


class GpuHabit:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.prevails = cache(self._prevails)

    def _prevails(self, *, by_availability: bool) -> bool:
        """Whether the project's other models fix the GPU, outright or whenever there is one. Ask it last."""
        spelling = files_mentioning(self._model, Mention.CALLED, ["is_available" if by_availability else "cuda"])
        if len(spelling) < _FEWEST_FILES:
            return False
        models = files_mentioning(self._model, Mention.BASE, ["Module"])
        suspects = sorted(spelling & models)
        if len(suspects) < max(_FEWEST_FILES, _LEAST_SHARE * len(models)):
            return False
        files = filter(None, map(self._model.of_file, suspects[:_MOST_OPENED_FILES]))
        proven = (file for file in files if _has_the_habit(file, by_availability=by_availability))
        return len(list(islice(proven, _FEWEST_FILES))) == _FEWEST_FILES

    @cached_property
    def is_found_elsewhere(self) -> bool:
        """Whether another file may fix the GPU, outside the tests. Ask it last."""
        paths = sorted(files_mentioning(self._model, Mention.CALLED, ["cuda"]))
        files = (file for file in map(self._model.of_file, paths[:_MOST_OPENED_FILES]) if file and not file.is_a_test)
        is_seen = any(is_always_on_the_gpu(file, call) for file in files for call in file.tree.calls_named("cuda"))
        return is_seen or len(paths) > _MOST_OPENED_FILES


def _has_the_habit(file: SemanticModel, *, by_availability: bool) -> bool:
    """A script that places its own model doesn't: the move must be in one of a module's methods."""
    devices = file.analysis(Devices)
    moves = (call for name in ("cuda", "to") for call in file.tree.calls_named(name))
    found = filter(None, map(devices.hard_coding, filter(file.classes.module_method_around, moves)))
    return not file.is_a_test and any(
        move.device.by_availability == by_availability
        and not move.device.device_kind.is_host
        and not devices.is_guarded(move.site.node)
        for move in found
    )


def is_always_on_the_gpu(file: SemanticModel, call: cst.Call) -> bool:
    devices = file.analysis(Devices)
    found = devices.hard_coding(call)
    is_fixed = found is not None and not (found.device.by_availability or found.device.device_kind.is_host)
    return is_fixed and not devices.is_guarded(call)
