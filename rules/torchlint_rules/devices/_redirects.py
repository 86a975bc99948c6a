"""The edits that make a call with a hard-coded device use another one, or none."""

import re

import libcst as cst

from torchlint.authoring import CallSite, Edit, Fix, Span
from torchlint.knowledge.tensors import LEGACY_DTYPES
from torchlint.syntax import nodes
from torchlint_rules.devices._device_sources import DeviceSource
from torchlint_rules.devices._devices import HardCoding
from torchlint_rules.devices._placement_fixes import PlacementFixes
from torchlint_rules.devices._twin_arms import TwinArms, branch_for_moves, twin_arms


class Redirects(PlacementFixes):
    def _send_to(self, source: DeviceSource, cause: HardCoding) -> Fix | None:
        """The source was found for this call, so a branch that has others with it makes the fix unsafe."""
        call = cause.site.node
        branch, twins = branch_for_moves(self._model, call), twin_arms(self._model, call)
        if branch and (edits := self._lift(branch, source)):
            is_alone = len(nodes.statements(branch.body)) == 1
        elif twins and (edits := self._merge(twins, source)):
            is_alone = len(twins.hard_codings) == 1
        else:
            edits, is_alone = self._redirect(cause, source), True
        return self._fix(source, edits, is_sure=is_alone) if edits else None

    def _removal(self, cause: HardCoding) -> tuple[Edit, ...] | None:
        """Of a move that does nothing else, or of a factory's `device`."""
        tree, site, callee = self._model.tree, cause.site, cause.site.node.func
        if site.qualified or nodes.last_name(callee) not in ("cuda", "to") or not isinstance(callee, cst.Attribute):
            keyword = site.find("device")
            edits = self._edit.remove_argument(site.node, keyword) if keyword else None
        elif all(argument.value is cause.argument for argument in site.node.args):
            edits = (Edit(Span(tree.outer_span(callee.value).end, tree.span(site.node).end), ""),)
        else:
            return None
        return None if edits and any(tree.source.has_comment(edit.span) for edit in edits) else edits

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
