"""The one object that rules ask."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache, cached_property

import libcst as cst

from torchlint.config.options import LintOptions
from torchlint.semantic.building.constructions import Constructions
from torchlint.semantic.building.containers import Containers
from torchlint.semantic.building.fates import Fates
from torchlint.semantic.building.grad_flags import GradFlags
from torchlint.semantic.building.initialisers import Initialisers
from torchlint.semantic.building.modes import Modes
from torchlint.semantic.capture.captured import Captured
from torchlint.semantic.capture.captures import Captures
from torchlint.semantic.capture.freezing import Freezing
from torchlint.semantic.holders import Holders
from torchlint.semantic.index.guards import Guards
from torchlint.semantic.index.loops import Loops
from torchlint.semantic.index.scopes import Binding, Scopes
from torchlint.semantic.index.use_def import Flow
from torchlint.semantic.infer.call_graph import CallGraph
from torchlint.semantic.infer.layers import Layers
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.objects import Objects
from torchlint.semantic.origins import bindings_of, origins_of
from torchlint.semantic.pickling.proxies import Proxies
from torchlint.semantic.placement.anchors import Anchors
from torchlint.semantic.placement.deployment import Deployment
from torchlint.semantic.placement.devices import Devices
from torchlint.semantic.placement.precision import Precision
from torchlint.semantic.placement.relays import Relays
from torchlint.semantic.placement.stored import StoredTensors
from torchlint.semantic.placement.trails import Trails
from torchlint.semantic.reach import Reach
from torchlint.semantic.resolve.classes import Classes
from torchlint.semantic.resolve.names import IN_FILE, Names, References
from torchlint.semantic.resolve.project import Project
from torchlint.semantic.slips.booleans import Booleans
from torchlint.semantic.slips.copies import Copies
from torchlint.semantic.slips.discards import Discards
from torchlint.semantic.slips.purity import Purity
from torchlint.semantic.slips.strings import Strings
from torchlint.semantic.torch_api.compatibility import Compatibility
from torchlint.semantic.torch_api.elements import Elements
from torchlint.semantic.torch_api.uses import ApiUses
from torchlint.semantic.training.actions import Training
from torchlint.semantic.training.criteria import Criteria
from torchlint.semantic.training.cuts import Cuts
from torchlint.semantic.training.gradients import Gradients
from torchlint.semantic.training.iterators import Iterators
from torchlint.semantic.training.samplers import Samplers
from torchlint.semantic.training.scaling import Scaling
from torchlint.semantic.training.totals import Totals
from torchlint.semantic.training.train_mode import TrainMode
from torchlint.semantic.training.updates import Updates
from torchlint.source.text import Span
from torchlint.syntax.call_site import CallSite
from torchlint.syntax.tree import SyntaxTree


class SemanticModel:
    """Each part works lazily and remembers its answers. `docs/architecture.md` has the overview."""

    def __init__(
        self,
        tree: SyntaxTree,
        path: str,
        options: LintOptions,
        project: Project,
        cells: Sequence[Span] = (),
        moment: cst.CSTNode | None = None,
    ) -> None:
        self.tree = tree
        self.path = path
        self.options = options
        self.project = project
        self.cells = cells
        self._files: dict[str, SemanticModel | None] = {path: self}

        self.scopes = Scopes(tree)
        self.flow = Flow(tree, self.scopes, moment)
        self.names = Names(path, self.scopes, References(self.scopes, self.flow), project)
        self.classes = Classes(self)
        self.calls = CallGraph(self)
        self.guards = Guards(self)
        self.values = Solver(self)
        self.layers = Layers(self)

        self.anchors = Anchors(self)
        self.captured = Captured(self)
        self.captures = Captures(self)
        self.constructions = Constructions(self)
        self.containers = Containers(self)
        self.fates = Fates(self)
        self.grad_flags = GradFlags(self)
        self.initialisers = Initialisers(self)
        self.modes = Modes(self)
        self.deployment = Deployment(self)
        self.devices = Devices(self)
        self.freezing = Freezing(self)
        self.objects = Objects(self)
        self.proxies = Proxies(self)
        self.strings = Strings(self)
        self.api = ApiUses(self)
        self.compatibility = Compatibility(self)
        self.elements = Elements(self)
        self.trails = Trails(self)
        self.booleans = Booleans(self)
        self.copies = Copies(self)
        self.discards = Discards(self)
        self.precision = Precision(self)
        self.purity = Purity(self)
        self.relays = Relays(self)
        self.stored = StoredTensors(self)

        self.criteria = Criteria(self)
        self.cuts = Cuts(self)
        self.gradients = Gradients(self)
        self.holders = Holders(self)
        self.iterators = Iterators(self)
        self.reach = Reach(self)
        self.loops = Loops(self)
        self.samplers = Samplers(self)
        self.scaling = Scaling(self)
        self.totals = Totals(self)
        self.train_mode = TrainMode(self)
        self.training = Training(self)
        self.updates = Updates(self)

    def call_to(self, node: cst.CSTNode | None, names: Collection[str] | str) -> CallSite | None:
        """`node` as a call, if it calls one of these qualified names."""
        if not isinstance(node, cst.Call):
            return None
        # Asking the file alone first spares reading what it imports. It misses a function that another file renames.
        key = names if isinstance(names, str | frozenset) else tuple(names)
        if _last_parts(key).isdisjoint(self.names.last_parts(node.func)):
            return None
        name = self.names.qualified(node.func)
        is_wanted = name == names if isinstance(names, str) else name in names
        return CallSite(node, name) if name and is_wanted else None

    def origins(self, node: cst.BaseExpression, *, through_attributes: bool = True) -> list[cst.BaseExpression]:
        return origins_of(self, node, through_attributes)

    def bindings(self, node: cst.CSTNode) -> list[Binding]:
        return bindings_of(self, node)

    @cached_property
    def uses_torch(self) -> bool:
        """Whether the file names torch, or defines a module."""
        return self.tree.mentions("torch") or self.defines_modules

    @cached_property
    def defines_modules(self) -> bool:
        """An `autograd.Function` counts too."""
        classes = map(self.classes.of, self.tree.nodes(cst.ClassDef))
        return any(each.is_module or each.is_autograd_function for each in classes)

    def imported_constant(self, node: cst.CSTNode) -> tuple[SemanticModel, cst.BaseExpression] | None:
        """For a name from another of the project's files: the one value that it is given, with that file's model."""
        path, _, name = (self.names.qualified(node) or "").rpartition(IN_FILE)
        other = self.of_file(path) if path and path != self.path and "." not in name else None
        if other is None or other.scopes.distant_writes(other.scopes.module, name):
            return None
        bindings = other.scopes.module.bindings.get(name, [])
        value = bindings[0].assigned if len(bindings) == 1 else None
        return (other, value) if value else None

    def at(self, moment: cst.CSTNode) -> SemanticModel:
        """A model in which the file's functions run at `moment`, whatever is assigned afterwards.

        Its nodes are this model's, but not its bindings or classes.
        """
        if all(len(each) == 1 for each in self.scopes.around(moment).bindings.values()):
            return self
        return SemanticModel(self.tree, self.path, self.options, self.project, self.cells, moment)

    def of_file(self, path: str) -> SemanticModel | None:
        """The model of another of the project's files. Its nodes mean nothing to this one."""
        if path not in self._files:
            tree = self.project.tree(path)
            other = self._files[path] = SemanticModel(tree, path, self.options, self.project) if tree else None
            if other:
                other._files = self._files
        return self._files[path]


@cache
def _last_parts(names: str | tuple[str, ...] | frozenset[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in ([names] if isinstance(names, str) else names))
