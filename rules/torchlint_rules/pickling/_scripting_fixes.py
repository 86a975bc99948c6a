"""Fixes that leave a plain function where there was a scripted one."""

import libcst as cst

from torchlint.edits.fixer import Fixer
from torchlint.findings import Edit, Fix
from torchlint.knowledge.pickling import SCRIPT_IF_TRACING_SINCE
from torchlint.syntax import nodes
from torchlint_rules._versions.compatibility import Availability, Compatibility
from torchlint_rules.pickling._scripting import Scripted

_IF_TRACING = "torch.jit.script_if_tracing"


class ScriptingFixes(Fixer):
    def unscript(self, scripted: Scripted, *, is_stored: bool) -> Fix | None:
        """Without `is_stored`, nothing may be gained for the fused kernels that are lost."""
        if scripted.must_stay_scripted or (scripted.is_traced and scripted.is_frozen_by_trace):
            return None
        is_safe = is_stored and not scripted.is_traced and not scripted.may_need_scripting
        availability = self._model.analysis(Compatibility).availability(SCRIPT_IF_TRACING_SINCE, scripted.site)
        if not scripted.is_frozen_by_trace:
            title, edits = "Use the plain function", self._removal(scripted)
        elif availability is Availability.MISSING:
            return None
        elif isinstance(scripted.site, cst.Decorator) or self._is_rebinding(scripted):
            title, edits = "Script it only while tracing", self._replacement(scripted)
            # In a `try`, compiling may be expected to fail, and would now do so later.
            is_safe &= self._tree.enclosing(scripted.site, cst.Try) is None and availability is Availability.SURE
        else:
            title, edits, is_safe = "Script it only while tracing", self._decoration(scripted), False
        if not edits:
            return None
        edits += self._imports.left_unused_by(edits, scripted.callee)
        return (Fix.safe if is_safe else Fix.unsafe)(title, *edits)

    def _removal(self, scripted: Scripted) -> list[Edit]:
        site = scripted.site
        if isinstance(site, cst.Decorator) or self._is_rebinding(scripted):
            statement = site if isinstance(site, cst.Decorator) else self._tree.statement_of(site)
            edit = self._deletion_of_clause(statement) or self._statements.delete(statement)
            if edit or scripted.argument is None:
                return [edit] if edit else []
        assert scripted.argument is not None
        is_lost = self._edit.has_comment(site)
        if is_lost and isinstance(site, cst.Call) and len(site.args) == 1:
            return self._unwrapped(site, scripted.argument)
        text = self._tree.text(scripted.argument)
        is_primary = isinstance(scripted.argument, cst.Name | cst.Attribute | cst.Subscript | cst.Call)
        return [] if is_lost else [self._edit.replace(site, text if is_primary and "\n" not in text else f"({text})")]

    def _unwrapped(self, call: cst.Call, argument: cst.BaseExpression) -> list[Edit]:
        """Leave the parentheses, for the comments in them."""
        span = self._tree.outer_span(call.args[0])
        if self._tree.source.has_comment(span):
            return []
        return [Edit(self._tree.outer_span(call.func), ""), Edit(span, self._tree.text(argument))]

    def _deletion_of_clause(self, statement: cst.CSTNode) -> Edit | None:
        """Remove the `try`, `if` or `else` that the statement is all of."""
        block = self._tree.enclosing(statement, cst.IndentedBlock)
        clause = self._tree.parent(block) if block and nodes.statements(block) == [statement] else None
        match clause:
            case cst.Try(orelse=None, finalbody=None) | cst.If(orelse=None) | cst.Else():
                has_walrus = any(self._tree.walk(clause, cst.NamedExpr))
                return None if has_walrus else self._statements.delete(clause)
        return None

    def _replacement(self, scripted: Scripted) -> list[Edit]:
        spelling = self._imports.spell(_IF_TRACING, scripted.site)
        if spelling is None:
            return []
        edits = [*spelling.edits, self._edit.replace(scripted.callee, spelling.text)]
        if isinstance(scripted.site, cst.Call):
            first, *others = scripted.site.args
            if others:
                return []
            if first.keyword:
                edits.append(self._edit.replace(first.keyword, "fn"))
        return edits

    def _decoration(self, scripted: Scripted) -> list[Edit]:
        """Under another name than its own, the result of `script_if_tracing` can't be pickled either."""
        function = scripted.function
        if not scripted.is_defined_here or scripted.others or function.decorators:
            return []
        removal, spelling = self._removal(scripted), self._imports.spell(_IF_TRACING, function)
        if spelling is None or not removal:
            return []
        start = self._tree.span(function).start
        line_end = self._tree.source.line_end_near(start) + self._statements.indentation(function)
        return [*spelling.edits, self._edit.insert(start, f"@{spelling.text}{line_end}"), *removal]

    def _is_rebinding(self, scripted: Scripted) -> bool:
        """Whether it is `f = script(f)`, in the file and scope that define `f`."""
        statement = self._tree.parent(scripted.site)
        if not isinstance(statement, cst.Assign) or self._model.scopes.around(statement).parent:
            return False
        spelled = {nodes.dotted(scripted.argument), *(nodes.dotted(target.target) for target in statement.targets)}
        return scripted.is_defined_here and spelled == {scripted.function.name.value}
