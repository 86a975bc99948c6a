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
from torchlint_rules.devices._anchors import Anchor, Anchors
from torchlint_rules.devices._devices import Devices, Pin, TwinArms
from torchlint_rules.devices._relays import Relay
from torchlint_rules.devices._trails import Trail

# With these, a factory must run on the CPU.
_HOST_KEYWORDS = ("generator", "pin_memory")


class PlacementFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._statements = edit.statements
        self._model = model
        self._edit = edit
        self._imports = edit.imports

    def for_missing_device(self, site: CallSite, trail: Trail) -> Fix | None:
        if self._converts_a_tensor(site):
            return None
        anchor = None if trail.needs_host else self._model.analysis(Anchors).at(site.node, trail.meetings[0])
        at_creation = (
            self._fix(anchor, self._make_on(site, anchor), is_sure=not trail.may_need_host) if anchor else None
        )
        return self._safest(at_creation, trail)

    def for_pin(self, pin: Pin, trail: Trail) -> Fix | None:
        return self._without_unused_imports(self._unpin(pin, trail), pin.site.node)

    def _unpin(self, pin: Pin, trail: Trail) -> Fix | None:
        if self._converts_a_tensor(pin.site):
            return None
        is_on_host = pin.device.device_kind is DeviceKind.CPU
        anchor = self._model.analysis(Anchors).at(pin.site.node, trail.meetings[0] if trail.meetings else None)
        edits = self._repin(pin, anchor) if anchor and not (is_on_host and trail.needs_host) else None
        branch = self._model.analysis(Devices).branch_for_moves(pin)
        if anchor and branch and (lifted := self._lift(branch, anchor)):
            is_alone = len(nodes.statements(branch.body)) == 1
            return self._fix(anchor, lifted, is_sure=not trail.may_need_host and is_alone)
        twins = self._model.analysis(Devices).twin_arms(pin)
        if anchor and twins and (merged := self._merge(twins, anchor)):
            # The anchor was found for this pin, and the others may meet other tensors.
            return self._fix(anchor, merged, is_sure=not trail.may_need_host and len(twins.pins) == 1)
        fix = self._fix(anchor, edits, is_sure=not trail.may_need_host) if anchor and edits else None
        return self._safest(fix, trail) if is_on_host else fix

    def for_relay(self, relay: Relay, trail: Trail) -> Fix | None:
        anchor = self._model.analysis(Anchors).at(relay.site.node, trail.meetings[0] if trail.meetings else None)
        if anchor is None or trail.needs_host:
            return None
        if relay.argument:
            edits: tuple[Edit, ...] = (self._edit.replace(relay.argument, anchor.device),)
        else:
            edits = self._edit.add_keyword(relay.site.node, relay.param.name.value, anchor.device)
        fix = self._fix(anchor, edits, is_sure=not trail.may_need_host and self._takes_a_device(relay.param))
        return self._without_unused_imports(fix, relay.site.node)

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
        return param.annotation is None or "device" in self._model.tree.text(param.annotation.annotation).lower()

    def _fix(self, anchor: Anchor, edits: tuple[Edit, ...], *, is_sure: bool) -> Fix | None:
        if any(self._model.tree.source.has_comment(edit.span) for edit in edits):
            return None
        return (Fix.safe if anchor.is_sure and is_sure else Fix.unsafe)(f"Make it on `{anchor.device}`", *edits)

    def _converts_a_tensor(self, site: CallSite) -> bool:
        """`FloatTensor(x)` rejects an `x` on another device before anything could move the result."""
        data = site.value(None, 0) if FACTORIES.get(site.qualified) is Size.LEGACY else None
        return data is not None and self._model.values.of(data).is_tensor(Confidence.LIKELY)

    def _safest(self, at_creation: Fix | None, trail: Trail) -> Fix | None:
        """Making it in the right place saves a copy. Moving it where it is needed disturbs none of its other uses."""
        if at_creation and at_creation.is_safe:
            return at_creation
        at_meetings = self.move_at_meetings(trail)
        if at_meetings and (at_meetings.is_safe or at_creation is None or trail.may_need_host):
            return at_meetings
        return at_creation

    def move_at_meetings(self, trail: Trail) -> Fix | None:
        if trail.is_lost:  # That would silence the finding, and leave the meetings that were not seen.
            return None
        edits: list[Edit] = []
        anchors = []
        for meeting in trail.meetings:
            anchor = self._model.analysis(Anchors).at(meeting.own, meeting) if meeting.can_move_here else None
            # A helper's other callers may pass it something that has no `.to`.
            if anchor is None or meeting.frame is not None:
                return None
            anchors.append(anchor)
            edits += self._edit.append(meeting.own, f".to({anchor.device})")
        is_sure = all(anchor.is_sure for anchor in anchors) and all(
            self._model.values.of(meeting.own).is_tensor() for meeting in trail.meetings
        )
        return (Fix.safe if is_sure else Fix.unsafe)(f"Move it to `{anchors[0].device}` where it is used", *edits)

    def _make_on(self, site: CallSite, anchor: Anchor) -> tuple[Edit, ...]:
        if FACTORIES.get(site.qualified, Size.ARRAY) in (Size.LEGACY, Size.ARRAY) or any(
            map(site.find, _HOST_KEYWORDS)
        ):
            return self._edit.append(site.node, f".to({anchor.device})")
        return self._edit.add_keyword(site.node, "device", anchor.device)

    def _repin(self, pin: Pin, anchor: Anchor) -> tuple[Edit, ...] | None:
        site, callee = pin.site, pin.site.node.func
        name = nodes.last_name(callee)
        if site.qualified.startswith("torch.cuda."):
            if edits := self._make_empty(site, anchor):
                return edits
            host_type = self._imports.spell(site.qualified.replace(".cuda.", "."), callee)
            if host_type is None or site.find("device"):
                return None
            return *host_type.edits, self._edit.replace(callee, host_type.text), *self._make_on(site, anchor)
        if site.find("generator"):
            return None
        if not site.qualified and isinstance(callee, cst.Attribute) and name in ("cuda", "type"):
            target = self._move_target(pin, anchor) if name == "type" else anchor.device
            if target is None:
                return None
            renamed = self._edit.replace(callee.attr, "to")
            if pin.argument is None:
                opening = self._model.tree.source.code.index("(", self._model.tree.outer_span(callee).end) + 1
                return renamed, self._edit.insert(opening, f"{target}, " if site.node.args else target)
            return (renamed, self._edit.replace(pin.argument, target)) if len(site.positional) < 2 else None
        return (self._edit.replace(pin.argument, anchor.device),) if pin.argument else None

    def _lift(self, branch: cst.If, anchor: Anchor) -> tuple[Edit, ...] | None:
        """Make the moves of `if torch.cuda.is_available():` on every machine: the model may be on another kind."""
        tree, statements = self._model.tree, nodes.statements(branch.body)
        if self._edit.has_comment(branch) or self._statements.insert_before(branch, "") is None:
            return None
        span = tree.outer_span(branch)
        targets = (tree.text(cst.ensure_type(each, cst.Assign).targets[0].target) for each in statements)
        separator = tree.source.line_end_near(span.start) + self._statements.indentation(branch)
        return (Edit(span, separator.join(f"{name} = {name}.to({anchor.device})" for name in targets)),)

    def _merge(self, twins: TwinArms, anchor: Anchor) -> tuple[Edit, ...] | None:
        """Keep one of two arms that differ only in their device, and put its tensors with the model's."""
        tree, branch, parts = self._model.tree, twins.branch, twins.parts
        repins = [self._repin(each, anchor) for each in twins.pins]
        is_elif = isinstance(branch, cst.If) and self._statements.insert_before(branch, "") is None
        kept = Span(tree.outer_span(parts[0]).start, tree.outer_span(parts[-1]).end)
        code = tree.source.slice(kept)
        whole = tree.outer_span(branch)
        last_line = tree.source.line_span(tree.source.position(whole.end).row)
        has_comment = tree.source.has_comment(Span(whole.start, last_line.end) if isinstance(branch, cst.If) else whole)
        if None in repins or is_elif or has_comment or '"""' in code or "'''" in code:
            return None
        for edit in sorted(
            (edit for edits in repins for edit in edits or ()), key=lambda edit: edit.span, reverse=True
        ):
            start, end = (offset - kept.start for offset in edit.span)
            if start < 0:  # It adds an import.
                return None
            code = code[:start] + edit.content + code[end:]
        if isinstance(branch, cst.If):
            inner, outer = map(self._statements.indentation, (parts[0], branch))
            code = re.sub(rf"(?<=[\r\n]){inner}", outer, code)
        return (self._edit.replace(branch, code),)

    def _make_empty(self, site: CallSite, anchor: Anchor) -> tuple[Edit, ...] | None:
        """`torch.cuda.FloatTensor(rows, columns)` needs no copy from the CPU."""
        callee, sizes = site.node.func, site.node.args
        is_shape = len(sizes) > 1 or any(nodes.number_value(size.value) is not None for size in sizes)
        dtype = LEGACY_DTYPES[site.qualified.rpartition(".")[2]]
        empty, kind = (self._imports.spell(f"torch.{name}", callee) for name in ("empty", dtype))
        if not is_shape or len(site.positional) < len(sizes) or not empty or not kind or empty.edits or kind.edits:
            return None
        keywords = self._edit.add_keyword(site.node, "dtype", f"{kind.text}, device={anchor.device}")
        return self._edit.replace(callee, empty.text), *keywords

    def _move_target(self, pin: Pin, anchor: Anchor) -> str | None:
        """The arguments of `.to()` that do what `.type(torch.cuda.LongTensor)` did."""
        assert pin.argument is not None
        tensor_type = self._model.names.qualified(pin.argument) or nodes.string_value(pin.argument) or ""
        dtype = self._imports.spell(f"torch.{LEGACY_DTYPES[tensor_type.rpartition('.')[2]]}", pin.argument)
        return f"{anchor.device}, {dtype.text}" if dtype and not dtype.edits else None


def _is_definition(statement: cst.CSTNode) -> bool:
    if isinstance(statement, cst.Assign):
        return all(isinstance(target.target, cst.Name) for target in statement.targets)
    kinds = (cst.Import, cst.ImportFrom, cst.AnnAssign, cst.FunctionDef, cst.ClassDef)
    return isinstance(statement, kinds) or nodes.is_docstring(statement)
