"""The one object that rules ask."""

from __future__ import annotations

from functools import cached_property

import libcst as cst

from torchlint.semantic.building.constructions import Constructions
from torchlint.semantic.building.containers import Containers
from torchlint.semantic.building.fates import Fates
from torchlint.semantic.building.grad_flags import GradFlags
from torchlint.semantic.building.initialisers import Initialisers
from torchlint.semantic.building.modes import Modes
from torchlint.semantic.capture.captured import Captured
from torchlint.semantic.capture.captures import Captures
from torchlint.semantic.capture.freezing import Freezing
from torchlint.semantic.dataflow.flow import ValueFlow
from torchlint.semantic.holders import Holders
from torchlint.semantic.infer.call_graph import CallGraph
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.objects import Objects
from torchlint.semantic.pickling.proxies import Proxies
from torchlint.semantic.placement.anchors import Anchors
from torchlint.semantic.placement.deployment import Deployment
from torchlint.semantic.placement.devices import Devices
from torchlint.semantic.placement.nullness import Nullness
from torchlint.semantic.placement.precision import Precision
from torchlint.semantic.placement.relays import Relays
from torchlint.semantic.placement.stored import StoredTensors
from torchlint.semantic.placement.trails import Trails
from torchlint.semantic.reach import Reach
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.slips.booleans import Booleans
from torchlint.semantic.slips.copies import Copies
from torchlint.semantic.slips.discards import Discards
from torchlint.semantic.slips.purity import Purity
from torchlint.semantic.slips.strings import Strings
from torchlint.semantic.summaries.summaries import Summaries
from torchlint.semantic.torch_api.compatibility import Compatibility
from torchlint.semantic.torch_api.elements import Elements
from torchlint.semantic.torch_api.uses import ApiUses
from torchlint.semantic.training.actions import Training
from torchlint.semantic.training.criteria import Criteria
from torchlint.semantic.training.cuts import Cuts
from torchlint.semantic.training.gradients import Gradients
from torchlint.semantic.training.iterators import Iterators
from torchlint.semantic.training.passes import Passes
from torchlint.semantic.training.samplers import Samplers
from torchlint.semantic.training.scaling import Scaling
from torchlint.semantic.training.totals import Totals
from torchlint.semantic.training.train_mode import TrainMode
from torchlint.semantic.training.updates import Updates


class SemanticModel(ResolvedFile):
    """What one file's code means. An answer may be unknown, and unknown means silence.

    Beside the parts below it has `scopes`, `variables`, `cfg`, `guards`, `loops`, `names` and `classes`. What only some
    rules need is asked for by its type: `model.analysis(TrainingLoops)`.
    """

    @cached_property
    def values(self) -> Solver:
        """What an expression may evaluate to."""
        return self.analysis(Solver)

    @cached_property
    def calls(self) -> CallGraph:
        """What a call may run, and who calls a function."""
        return self.values.calls

    @cached_property
    def flow(self) -> ValueFlow:
        """Where a value comes from, and where it goes."""
        return self.analysis(ValueFlow)

    @cached_property
    def summaries(self) -> Summaries:
        """What the functions that a piece of code calls do and return."""
        return Summaries(self)

    def in_forward(self, node: cst.CSTNode) -> bool:
        """Whether `node` is in a module's `forward`, or in something in this file that one calls."""
        return self.calls.in_forward(node)

    def origins(self, node: cst.BaseExpression, *, through_attributes: bool = True) -> list[cst.BaseExpression]:
        """The expressions in this file whose value `node` may have. A parameter is its own origin."""
        return self.flow.origins(node, through_attributes=through_attributes)

    @cached_property
    def anchors(self) -> Anchors:
        return self.analysis(Anchors)

    @cached_property
    def captured(self) -> Captured:
        return self.analysis(Captured)

    @cached_property
    def captures(self) -> Captures:
        return self.analysis(Captures)

    @cached_property
    def constructions(self) -> Constructions:
        return self.analysis(Constructions)

    @cached_property
    def containers(self) -> Containers:
        return self.analysis(Containers)

    @cached_property
    def fates(self) -> Fates:
        return self.analysis(Fates)

    @cached_property
    def grad_flags(self) -> GradFlags:
        return self.analysis(GradFlags)

    @cached_property
    def initialisers(self) -> Initialisers:
        return self.analysis(Initialisers)

    @cached_property
    def modes(self) -> Modes:
        return self.analysis(Modes)

    @cached_property
    def deployment(self) -> Deployment:
        return self.analysis(Deployment)

    @cached_property
    def devices(self) -> Devices:
        return self.analysis(Devices)

    @cached_property
    def freezing(self) -> Freezing:
        return self.analysis(Freezing)

    @cached_property
    def objects(self) -> Objects:
        return self.analysis(Objects)

    @cached_property
    def proxies(self) -> Proxies:
        return self.analysis(Proxies)

    @cached_property
    def strings(self) -> Strings:
        return self.analysis(Strings)

    @cached_property
    def api(self) -> ApiUses:
        return self.analysis(ApiUses)

    @cached_property
    def compatibility(self) -> Compatibility:
        return self.analysis(Compatibility)

    @cached_property
    def elements(self) -> Elements:
        return self.analysis(Elements)

    @cached_property
    def trails(self) -> Trails:
        return self.analysis(Trails)

    @cached_property
    def booleans(self) -> Booleans:
        return self.analysis(Booleans)

    @cached_property
    def copies(self) -> Copies:
        return self.analysis(Copies)

    @cached_property
    def discards(self) -> Discards:
        return self.analysis(Discards)

    @cached_property
    def precision(self) -> Precision:
        return self.analysis(Precision)

    @cached_property
    def purity(self) -> Purity:
        return self.analysis(Purity)

    @cached_property
    def relays(self) -> Relays:
        return self.analysis(Relays)

    @cached_property
    def stored(self) -> StoredTensors:
        return self.analysis(StoredTensors)

    @cached_property
    def criteria(self) -> Criteria:
        return self.analysis(Criteria)

    @cached_property
    def cuts(self) -> Cuts:
        return self.analysis(Cuts)

    @cached_property
    def gradients(self) -> Gradients:
        return self.analysis(Gradients)

    @cached_property
    def holders(self) -> Holders:
        return self.analysis(Holders)

    @cached_property
    def iterators(self) -> Iterators:
        return self.analysis(Iterators)

    @cached_property
    def reach(self) -> Reach:
        return self.analysis(Reach)

    @cached_property
    def samplers(self) -> Samplers:
        return self.analysis(Samplers)

    @cached_property
    def scaling(self) -> Scaling:
        return self.analysis(Scaling)

    @cached_property
    def totals(self) -> Totals:
        return self.analysis(Totals)

    @cached_property
    def train_mode(self) -> TrainMode:
        return self.analysis(TrainMode)

    @cached_property
    def training(self) -> Training:
        return self.analysis(Training)

    @cached_property
    def updates(self) -> Updates:
        return self.analysis(Updates)

    @cached_property
    def nullness(self) -> Nullness:
        return self.analysis(Nullness)

    @cached_property
    def passes(self) -> Passes:
        return self.analysis(Passes)
