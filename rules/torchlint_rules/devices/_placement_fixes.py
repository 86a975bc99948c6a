"""Fixes that put a new tensor on the device of the one that it meets."""

import re
from collections import defaultdict
from dataclasses import replace

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.findings import Edit, Fix
from torchlint.knowledge.tensors import FACTORIES, LEGACY_DTYPES, Size
from torchlint.semantic.infer.values import Confidence, DeviceKind
from torchlint.semantic.model import SemanticModel
from torchlint.source.text import Span
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._device_arguments import DeviceArgument
from torchlint_rules.devices._device_sources import DeviceSource, DeviceSources
from torchlint_rules.devices._devices import HardCoding
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._placements import Placement
from torchlint_rules.devices._tracking import FlowPaths
from torchlint_rules.devices._twin_arms import TwinArms, branch_for_moves, twin_arms

# With these, a factory must run on the CPU.
_HOST_KEYWORDS = ("generator", "pin_memory")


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
        fix = self._for_hard_coding(cause, paths) if isinstance(cause, HardCoding) else self._for_argument(cause, paths)
        return self._without_unused_imports(fix, cause.site.node)

    def _for_missing_device(self, site: CallSite, paths: FlowPaths) -> Fix | None:
        if self._converts_a_tensor(site):
            return None
        source = None if paths.needs_host else self._sources.at(site.node, paths.mismatches[0])
        at_creation = (
            self._fix(source, self._make_on(site, source), is_sure=not paths.may_need_host) if source else None
        )
        return self._safest(at_creation, paths)

    def for_optional_device(self, factory: cst.Call, mismatch: Mismatch) -> Fix | None:
        """A device that the caller does give still counts."""
        device, source = CallSite(factory).value("device"), self._sources.at(factory, mismatch)
        if device is None or source is None:
            return None
        given = self._model.tree.text(device)
        edit = self._edit.replace(device, f"{source.device} if {given} is None else {given}")
        return self._fix(source, (edit,), is_sure=False)

    def _for_hard_coding(self, hard_coding: HardCoding, paths: FlowPaths) -> Fix | None:
        if self._converts_a_tensor(hard_coding.site):
            return None
        is_on_host = hard_coding.device.device_kind is DeviceKind.CPU
        source = self._sources.at(hard_coding.site.node, paths.mismatches[0] if paths.mismatches else None)
        edits = self._redirect(hard_coding, source) if source and not (is_on_host and paths.needs_host) else None
        branch = branch_for_moves(self._model, hard_coding.site.node)
        if source and branch and (lifted := self._lift(branch, source)):
            is_alone = len(nodes.statements(branch.body)) == 1
            return self._fix(source, lifted, is_sure=not paths.may_need_host and is_alone)
        twins = twin_arms(self._model, hard_coding.site.node)
        if source and twins and (merged := self._merge(twins, source)):
            # The source was found for this call, and the others may meet other tensors.
            return self._fix(source, merged, is_sure=not paths.may_need_host and len(twins.hard_codings) == 1)
        fix = self._fix(source, edits, is_sure=not paths.may_need_host) if source and edits else None
        return self._safest(fix, paths) if is_on_host else fix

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
        if at_creation and at_creation.is_safe:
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
        return (Fix.safe if is_sure else Fix.unsafe)(f"Move it to `{sources[0].device}` where it is used", *edits)

    def _make_on(self, site: CallSite, source: DeviceSource) -> tuple[Edit, ...]:
        if FACTORIES.get(site.qualified, Size.ARRAY) in (Size.LEGACY, Size.ARRAY) or any(
            map(site.find, _HOST_KEYWORDS)
        ):
            return self._edit.append(site.node, f".to({source.device})")
        return self._edit.add_keyword(site.node, "device", source.device)

    def _redirect(self, hard_coding: HardCoding, source: DeviceSource) -> tuple[Edit, ...] | None:
        site, callee = hard_coding.site, hard_coding.site.node.func
        name = nodes.last_name(callee)
        if site.qualified.startswith("torch.cuda."):
            if edits := self._make_empty(site, source):
                return edits
            host_type = self._imports.spell(site.qualified.replace(".cuda.", "."), callee)
            if host_type is None or site.find("device"):
                return None
            return *host_type.edits, self._edit.replace(callee, host_type.text), *self._make_on(site, source)
        if site.find("generator"):
            return None
        if not site.qualified and isinstance(callee, cst.Attribute) and name in ("cuda", "type"):
            target = self._move_target(hard_coding, source) if name == "type" else source.device
            if target is None:
                return None
            renamed = self._edit.replace(callee.attr, "to")
            if hard_coding.argument is None:
                opening = self._model.tree.source.code.index("(", self._model.tree.outer_span(callee).end) + 1
                return renamed, self._edit.insert(opening, f"{target}, " if site.node.args else target)
            return (renamed, self._edit.replace(hard_coding.argument, target)) if len(site.positional) < 2 else None
        return (self._edit.replace(hard_coding.argument, source.device),) if hard_coding.argument else None

    def _lift(self, branch: cst.If, source: DeviceSource) -> tuple[Edit, ...] | None:
        """Make the moves of `if torch.cuda.is_available():` on every machine: the model may be on another kind."""
        tree, statements = self._model.tree, nodes.statements(branch.body)
        if self._edit.has_comment(branch) or self._statements.insert_before(branch, "") is None:
            return None
        span = tree.outer_span(branch)
        targets = (tree.text(cst.ensure_type(statement, cst.Assign).targets[0].target) for statement in statements)
        separator = tree.source.line_end_near(span.start) + self._statements.indentation(branch)
        return (Edit(span, separator.join(f"{name} = {name}.to({source.device})" for name in targets)),)

    def _merge(self, twins: TwinArms, source: DeviceSource) -> tuple[Edit, ...] | None:
        """Keep one of two arms that differ only in their device, and put its tensors with the model's."""
        tree, branch, parts = self._model.tree, twins.branch, twins.parts
        redirects = [self._redirect(hard_coding, source) for hard_coding in twins.hard_codings]
        is_elif = isinstance(branch, cst.If) and self._statements.insert_before(branch, "") is None
        kept = Span(tree.outer_span(parts[0]).start, tree.outer_span(parts[-1]).end)
        code = tree.source.slice(kept)
        whole = tree.outer_span(branch)
        last_line = tree.source.line_span(tree.source.position(whole.end).row)
        has_comment = tree.source.has_comment(Span(whole.start, last_line.end) if isinstance(branch, cst.If) else whole)
        if None in redirects or is_elif or has_comment or '"""' in code or "'''" in code:
            return None
        for edit in sorted(
            (edit for edits in redirects for edit in edits or ()), key=lambda edit: edit.span, reverse=True
        ):
            start, end = (offset - kept.start for offset in edit.span)
            if start < 0:  # It adds an import.
                return None
            code = code[:start] + edit.content + code[end:]
        if isinstance(branch, cst.If):
            inner, outer = map(self._statements.indentation, (parts[0], branch))
            code = re.sub(rf"(?<=[\r\n]){inner}", outer, code)
        return (self._edit.replace(branch, code),)

    def _make_empty(self, site: CallSite, source: DeviceSource) -> tuple[Edit, ...] | None:
        """`torch.cuda.FloatTensor(rows, columns)` needs no copy from the CPU."""
        callee, sizes = site.node.func, site.node.args
        is_shape = len(sizes) > 1 or any(nodes.number_value(size.value) is not None for size in sizes)
        dtype = LEGACY_DTYPES[site.qualified.rpartition(".")[2]]
        empty, kind = (self._imports.spell(f"torch.{name}", callee) for name in ("empty", dtype))
        if not is_shape or len(site.positional) < len(sizes) or not empty or not kind or empty.edits or kind.edits:
            return None
        keywords = self._edit.add_keyword(site.node, "dtype", f"{kind.text}, device={source.device}")
        return self._edit.replace(callee, empty.text), *keywords

    def _move_target(self, hard_coding: HardCoding, source: DeviceSource) -> str | None:
        """The arguments of `.to()` that do what `.type(torch.cuda.LongTensor)` did."""
        assert hard_coding.argument is not None
        tensor_type = (
            self._model.names.qualified(hard_coding.argument) or nodes.string_value(hard_coding.argument) or ""
        )
        dtype = self._imports.spell(f"torch.{LEGACY_DTYPES[tensor_type.rpartition('.')[2]]}", hard_coding.argument)
        return f"{source.device}, {dtype.text}" if dtype and not dtype.edits else None


def _is_definition(statement: cst.CSTNode) -> bool:
    if isinstance(statement, cst.Assign):
        return all(isinstance(target.target, cst.Name) for target in statement.targets)
    kinds = (cst.Import, cst.ImportFrom, cst.AnnAssign, cst.FunctionDef, cst.ClassDef)
    return isinstance(statement, kinds) or nodes.is_docstring(statement)
