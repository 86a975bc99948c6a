from collections.abc import Iterator
from itertools import islice

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, SemanticModel, Severity, selectors
from torchlint.knowledge import distributed, tensors
from torchlint.knowledge.distributed import Rank
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training.distributed._mentions import speaks_of_ranks
from torchlint_rules.training.distributed._rank_sources import RankSource, variable_read
from torchlint_rules.training.distributed._ranks import Ranks

_CHOOSERS = sorted({"device", *(name.rpartition(".")[2] for name in distributed.SET_DEVICE)})
_GLOBAL_SIGNS = names("environ getenv get_rank global_rank process_index rank RANK")
_PREFIXES = tuple(f"{kind}:" for kind in sorted(tensors.ACCELERATORS))
_LAUNCHERS = names("Process notebook_launcher spawn start_processes")
_TAKE_DEFAULTS = names("add_argument get getenv setdefault")
_LOCAL_RANK = "LOCAL_RANK"


class GlobalRankAsDevice(Rule):
    """A GPU that is picked by the process's global rank.

    ## Why it matters

    `RANK` and `get_rank()` number the processes of all machines. On one machine that is also the number of the GPU.
    With two machines of eight GPUs, the second one's processes ask for devices 8 to 15, and die with "invalid device
    ordinal".

    ## Example

    ```python
    torch.distributed.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["RANK"]))
    ```

    Use instead:

    ```python
    torch.distributed.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    ```

    ## Not reported

    A rank modulo the number of devices, and a program that is made for one machine: it starts its own processes, or
    has them meet on `localhost`. Where the device is set by the rank, the moves to it are not reported as well.

    It is an error in a file that also reads the local rank, and so expects several machines. Elsewhere it is a warning.

    ## Fix safety

    The fix reads `LOCAL_RANK`, in a file that reads torchrun's variables already. It is unsafe, since another launcher
    may not set that one.
    """

    code = "TL803"
    help = "Pick the device by the local rank, which torchrun gives in `LOCAL_RANK`"
    starts_from = selectors.nodes_of(cst.Module)

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return speaks_of_ranks(model) or model.tree.mentions("environ")

    def visit_Module(self, node: cst.Module) -> None:
        found = list(self._global_ranks_among(self._chosen_indexes()))
        if not found and not self.tree.identifiers.isdisjoint(_GLOBAL_SIGNS):
            found = list(islice(self._global_ranks_among(self._indexes_moved_to()), 1))
        for index, source in found:
            home = self.model.file_of(source.place.node)
            if not self.model.analysis(_is_for_one_machine) and not home.analysis(_is_for_one_machine):
                self._report(index, source)

    def _chosen_indexes(self) -> Iterator[cst.BaseExpression | None]:
        for call in (call for name in _CHOOSERS for call in self.tree.calls_named(name)):
            if site := self.model.call_to(call, distributed.SET_DEVICE):
                yield site.value("device", 0)
            elif site := self.model.call_to(call, "torch.device"):
                yield site.value("index", 1) or site.value(None, 0)
        for keyword in self.tree.named("device_ids"):
            match self.tree.parent(keyword):
                case cst.Arg(value=cst.List(elements=[only])):
                    yield only.value
        for text in self.tree.nodes(cst.FormattedString):
            match text.parts:
                case [cst.FormattedStringText(value=prefix), cst.FormattedStringExpression(expression=index)]:
                    yield index if prefix in _PREFIXES else None
        for joined in self.tree.nodes(cst.BinaryOperation):
            yield joined.right if (nodes.string_value(joined.left) or "").startswith(_PREFIXES) else None
        for call in self.tree.calls_named("format"):
            if isinstance(call.func, cst.Attribute) and (nodes.string_value(call.func.value) or "").startswith(
                _PREFIXES
            ):
                yield CallSite(call).value(None, 0)

    def _indexes_moved_to(self) -> Iterator[cst.BaseExpression | None]:
        for call in self.tree.nodes(cst.Call):
            if isinstance(call.func, cst.Attribute) and call.func.attr.value in ("to", "cuda"):
                yield CallSite(call).value("device", 0)
            elif (device := CallSite(call).value("device")) and (
                self.model.names.qualified(call.func) or ""
            ).startswith("torch."):
                yield device

    def _global_ranks_among(
        self, indexes: Iterator[cst.BaseExpression | None]
    ) -> Iterator[tuple[cst.BaseExpression, RankSource]]:
        for index in indexes:
            if index and nodes.literal(index) is ... and not self.model.in_forward(index):
                sources = self.model.analysis(Ranks).sources(Place(index))
                if sources and all(source.rank is Rank.GLOBAL for source in sources) and not self._is_bounded(index):
                    yield index, sources[0]

    def _is_bounded(self, index: cst.BaseExpression) -> bool:
        """Whether a condition compares something with the number of devices, or is about the local rank."""
        tests = (test for test, _ in self.model.guards.around(index))
        return any(self.tree.named("device_count", test) or self.tree.named("local_rank", test) for test in tests)

    def _report(self, index: cst.BaseExpression, source: RankSource) -> None:
        read = _variables_read(self.model)
        expects_machines = _LOCAL_RANK in read or self.tree.mentions("local_rank")
        name = f"`{nodes.dotted(index)}`" if nodes.dotted(index) else "The global rank"
        is_read_here = self.tree.is_inside(source.place.node, index)
        self.report(
            index,
            f"{name} counts the processes of all machines, so a second machine has no such device",
            self._fix(index) if read & {"RANK", _LOCAL_RANK} else None,
            *([] if is_read_here else [self.related(source.place.node, "this is the global rank")]),
            severity=None if expects_machines else Severity.WARNING,
        )

    def _fix(self, index: cst.BaseExpression) -> Fix | None:
        environment = self.edit.imports.spell(distributed.ENVIRONMENT, index, module="os")
        text = self.tree.enclosing(index, cst.FormattedString)
        quote = "'" if text and '"' in text.start else '"'
        if (
            environment is None
            or isinstance(self.tree.parent(index), cst.BinaryOperation)
            or self.edit.has_comment(index)
        ):
            return None
        local_rank = f"int({environment.text}.get({quote}{_LOCAL_RANK}{quote}, 0))"
        return Fix.unsafe(f"Use `{_LOCAL_RANK}`", self.edit.replace(index, local_rank), *environment.edits)


def _variables_read(model: SemanticModel) -> set[str | None]:
    return {variable_read(model, node) for node in (*model.tree.nodes(cst.Subscript), *model.tree.nodes(cst.Call))}


def _is_for_one_machine(model: SemanticModel) -> bool:
    tree = model.tree
    texts: list[cst.SimpleString | cst.FormattedStringText] = [
        *tree.nodes(cst.SimpleString),
        *tree.nodes(cst.FormattedStringText),
    ]
    addresses = (text for text in texts if any(host in text.value for host in distributed.LOOPBACK))
    return any(map(tree.calls_named, _LAUNCHERS)) or any(_is_always_used(model, address) for address in addresses)


def _is_always_used(model: SemanticModel, text: cst.CSTNode) -> bool:
    """Not a default, nor in the branch for a run without a launcher."""
    statement = model.tree.statement_of(text)
    is_default = any(model.tree.calls_named(name, statement) for name in _TAKE_DEFAULTS)
    return not is_default and not nodes.is_docstring(statement) and not model.guards.around(text, early_exits=False)
