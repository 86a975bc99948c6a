"""Fixes that put a new tensor on the device of the one that it meets."""

import re
from collections import defaultdict
from dataclasses import replace

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.findings import Edit, Fix
from torchlint.knowledge.tensors import FACTORIES, Size
from torchlint.semantic.infer.values import Confidence
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._device_arguments import DeviceArgument
from torchlint_rules.devices._device_sources import DeviceSource, DeviceSources
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._placements import Placement
from torchlint_rules.devices._tracking import FlowPaths
from torchlint_rules.devices._uses import Caveat

# With these, a factory must run on the CPU.
_HOST_KEYWORDS = ("generator", "pin_memory")
_DRAWS = ("rand", "randn", "randint", "randperm", "normal")


class PlacementFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._statements = edit.statements
        self._model = model
        self._edit = edit
        self._imports = edit.imports
        self._sources = model.analysis(DeviceSources)

    def for_placement(self, placement: Placement, paths: FlowPaths) -> Fix | None:
        cause = placement.cause
        if placement.elsewhere:
            return self.move_at_mismatches(paths) if placement.device is None else None
        if isinstance(cause, CallSite):
            return self._for_missing_device(cause, paths)
        assert isinstance(cause, DeviceArgument), "a hard-coded device has fixes of its own"
        return self._without_unused_imports(self._for_argument(cause, paths), cause.site.node)

    def _for_missing_device(self, site: CallSite, paths: FlowPaths) -> Fix | None:
        if self._converts_a_tensor(site):
            return None
        source = None if paths.needs_host else self._sources.at(site.node, paths.mismatches[0])
        # A path that moves it has worked on a GPU, whose generator would draw other numbers from the same seed.
        is_drawn_anew = paths.is_moved and nodes.last_name(site.node.func) in _DRAWS
        is_sure = not paths.may_need_host and not _is_indexed(paths) and not is_drawn_anew
        at_creation = self._fix(source, self._make_on(site, source), is_sure=is_sure) if source else None
        return self._safest(at_creation, paths)

    def for_optional_device(self, factory: cst.Call, mismatch: Mismatch) -> Fix | None:
        """A device that the caller does give still counts."""
        device, source = CallSite(factory).value("device"), self._sources.at(factory, mismatch)
        if device is None or source is None:
            return None
        given = self._model.tree.text(device)
        edit = self._edit.replace(device, f"{source.device} if {given} is None else {given}")
        return self._fix(source, (edit,), is_sure=False)

    def _for_argument(self, given: DeviceArgument, paths: FlowPaths) -> Fix | None:
        source = self._sources.at(given.site.node, paths.mismatches[0] if paths.mismatches else None)
        if source is None or paths.needs_host:
            return None
        if given.argument:
            edits: tuple[Edit, ...] = (self._edit.replace(given.argument, source.device),)
        else:
            edits = self._edit.add_keyword(given.site.node, given.param.name.value, source.device)
        return self._fix(source, edits, is_sure=not paths.may_need_host and self._takes_a_device(given.param))

    def _without_unused_imports(self, fix: Fix | None, call: cst.Call) -> Fix | None:
        """`fix`, and the removal of each import whose last reader in `call`, or in a branch around it, it replaces."""
        if fix is None:
            return None
        tree = self._model.tree
        written = set(re.findall(r"(?<![\w.])\w+", " ".join(edit.content for edit in fix.edits)))
        spans = [edit.span for edit in fix.edits]
        replaced = defaultdict(list)
        for name in tree.walk(tree.enclosing(call, cst.If) or tree.statement_of(call), cst.Name):
            start, end = tree.span(name)
            if self._model.scopes.is_read(name) and any(first <= start and end <= last for first, last in spans):
                replaced[name.value].append(name)
        unused = (reads for word, reads in replaced.items() if word not in written and self._only_defines(reads[0]))
        removals = [edit for reads in unused for edit in self._imports.remove_if_unused(reads)]
        return replace(fix, edits=tuple(sorted({*fix.edits, *removals})))

    def _only_defines(self, name: cst.Name) -> bool:
        """Whether the import of `name` does nothing else, such as seeding or setting `os.environ`."""
        if imported := self._model.imported_constant(name):
            return all(map(_is_definition, nodes.statements(imported[0].tree.module)))
        return (self._model.names.qualified(name) or "").startswith("torch.")

    def _takes_a_device(self, param: cst.Param) -> bool:
        """TorchScript holds a call to the annotation, so it refuses a device for a `str`."""
        tree = self._model.file_of(param).tree
        return param.annotation is None or "device" in tree.text(param.annotation.annotation).lower()

    def _fix(self, source: DeviceSource, edits: tuple[Edit, ...], *, is_sure: bool) -> Fix | None:
        if any(self._model.tree.source.has_comment(edit.span) for edit in edits):
            return None
        return (Fix.safe if source.is_sure and is_sure else Fix.unsafe)(f"Make it on `{source.device}`", *edits)

    def _converts_a_tensor(self, site: CallSite) -> bool:
        """`FloatTensor(x)` rejects an `x` on another device before anything could move the result."""
        data = site.value(None, 0) if FACTORIES.get(site.qualified) is Size.LEGACY else None
        return data is not None and self._model.values.of(data).is_tensor(Confidence.LIKELY)

    def _safest(self, at_creation: Fix | None, paths: FlowPaths) -> Fix | None:
        """Making it in the right place saves a copy. Moving it where it is needed disturbs none of its other uses."""
        # One that is filled from the device would otherwise be copied to and fro, and still come back on the CPU.
        if at_creation and (at_creation.is_safe or paths.fills):
            return at_creation
        at_mismatches = self.move_at_mismatches(paths)
        if at_mismatches and (at_mismatches.is_safe or at_creation is None or paths.may_need_host):
            return at_mismatches
        return at_creation

    def move_at_mismatches(self, paths: FlowPaths) -> Fix | None:
        if paths.is_lost:  # That would silence the finding, and leave the mismatches that were not seen.
            return None
        edits: list[Edit] = []
        sources = []
        for mismatch in paths.mismatches:
            source = self._sources.at(mismatch.own, mismatch) if mismatch.can_move_here else None
            # A helper's other callers may pass it something that has no `.to`.
            if source is None or mismatch.frame is not None:
                return None
            sources.append(source)
            edits += self._edit.append(mismatch.own, f".to({source.device})")
        is_sure = all(source.is_sure for source in sources) and all(
            self._model.values.of(mismatch.own).is_tensor() for mismatch in paths.mismatches
        )
        is_sure = is_sure and not _is_indexed(paths) and Caveat.MEETS_THE_UNKNOWN not in paths.caveats
        return (Fix.safe if is_sure else Fix.unsafe)(f"Move it to `{sources[0].device}` where it is used", *edits)

    def _make_on(self, site: CallSite, source: DeviceSource) -> tuple[Edit, ...]:
        if FACTORIES.get(site.qualified, Size.ARRAY) in (Size.LEGACY, Size.ARRAY) or any(
            map(site.find, _HOST_KEYWORDS)
        ):
            return self._edit.append(site.node, f".to({source.device})")
        return self._edit.add_keyword(site.node, "device", source.device)


def _is_indexed(paths: FlowPaths) -> bool:
    """An older torch let any index into a tensor on the CPU, and gave the result there."""
    return any(isinstance(mismatch.operation, cst.Subscript) for mismatch in paths.mismatches)


def _is_definition(statement: cst.CSTNode) -> bool:
    if isinstance(statement, cst.Assign):
        return all(isinstance(target.target, cst.Name) for target in statement.targets)
    kinds = (cst.Import, cst.ImportFrom, cst.AnnAssign, cst.FunctionDef, cst.ClassDef)
    return isinstance(statement, kinds) or nodes.is_docstring(statement)
