"""Writes the change that repairs a `__getattr__`."""

import libcst as cst

from torchlint.edits.fixer import Fixer
from torchlint.findings import Edit, Fix
from torchlint.knowledge.pickling import DEEPCOPY
from torchlint.source.text import LINE_END
from torchlint.syntax import nodes
from torchlint_rules.pickling._handlers import expects_key_error
from torchlint_rules.pickling._lookups import Patch
from torchlint_rules.pickling._proxies import Proxy


class ProxyFixes(Fixer):
    def repair(self, proxy: Proxy) -> Fix | None:
        patch = proxy.remedy()
        if patch is None or not (patch.refused or patch.translated):
            return None
        node = proxy.binding.node
        edits = self._amend(node, patch) if isinstance(node, cst.FunctionDef) else self._spell_out(proxy, patch)
        if not edits:
            return None
        refusal = f"for {', '.join(f'`{name}`' for name in patch.refused)}" if patch.refused else ""
        title = " and ".join(filter(None, [refusal, "for a missing key" if patch.translated else ""]))
        is_relied_on = (DEEPCOPY in patch.refused and proxy.may_forward_deep_copies) or (
            patch.translated and expects_key_error(self._model, proxy.layout.cls, node)
        )
        # What `__getattribute__` refuses is lost to subclasses too.
        hides_hooks = patch.refused and proxy.layout.intercepts_every_name
        return (Fix.unsafe if is_relied_on or hides_hooks else Fix.safe)(f"Raise AttributeError {title}", *edits)

    def _amend(self, function: cst.FunctionDef, patch: Patch) -> list[Edit] | None:
        name, unit = _asked_name(function), self._statements.indent_unit(function)
        if name is None:
            return None
        body = [statement for statement in nodes.statements(function.body) if not nodes.is_docstring(statement)]
        if isinstance(function.body, cst.SimpleStatementSuite):
            return self._unfold(function, _body(self._tree.text(body[0]), name, patch, unit)) if body else None
        edits: list[Edit | None] = []
        if patch.refused:
            edits.append(self._statements.insert_before(body[0], "\n".join(_guard(name, patch, unit))))
        for statement in patch.translated:
            if statement is None or any(outer in patch.translated for outer in self._tree.ancestors(statement)):
                return None
            edits += self._translate(statement, name, unit)
        return None if None in edits else _merged(list(filter(None, edits)))

    def _translate(self, statement: cst.CSTNode, name: str, unit: str) -> list[Edit | None]:
        if isinstance(statement, cst.Raise) and statement.exc:
            kind = statement.exc.func if isinstance(statement.exc, cst.Call) else statement.exc
            if self._model.names.refers_to(kind, "builtins.KeyError"):
                return [self._edit.replace(kind, "AttributeError")]
        strings = self._tree.walk(statement, cst.BaseString)  # type: ignore[type-abstract]
        if any(
            LINE_END.search(self._tree.text(string)) for string in strings if type(string) is not cst.ConcatenatedString
        ):
            return [None]
        source, span = self._tree.source, self._tree.outer_span(statement)
        opening = f"try:{source.line_end_near(span.start)}{self._statements.indentation(statement)}{unit}"
        rows = map(source.line_span, range(source.position(span.start).row + 1, source.position(span.end).row + 1))
        return [
            self._edit.insert(span.start, opening),
            *(self._edit.insert(row.start, unit) for row in rows if source.slice(row).strip()),
            self._statements.insert_after(statement, "\n".join(_handler(name, unit))),
        ]

    def _unfold(self, function: cst.FunctionDef, lines: list[str]) -> list[Edit] | None:
        """For a body on the line of its `def`."""
        only, *others = nodes.statements(function.body)
        span = self._tree.span(only)
        if others or LINE_END.search(self._tree.text(only)):
            return None
        colon = len(self._tree.source.text[: span.start].rstrip())
        return [Edit(span._replace(start=colon), self._indented(lines, function))]

    def _spell_out(self, proxy: Proxy, patch: Patch) -> list[Edit] | None:
        """For `__getattr__ = something`."""
        statement, value = self._tree.statement_of(proxy.binding.node), proxy.binding.assigned
        line = self._tree.parent(statement)
        if not isinstance(line, cst.SimpleStatementLine) or len(line.body) > 1 or self._edit.has_comment(statement):
            return None
        if not isinstance(statement, cst.Assign) or len(statement.targets) > 1 or value is not statement.value:
            return None
        own, name = "self", "name"
        if isinstance(value, cst.Lambda) and len(nodes.parameters(value)) == len(value.params.params) == 2:
            own, name = (param.name.value for param in value.params.params)
            result = self._tree.outer_text(value.body)
        elif isinstance(value, cst.Name) and value.value in proxy.binding.scope.bindings:
            result = "self[name]" if value.value == "__getitem__" else f"self.{value.value}(name)"
        elif callee := nodes.dotted(value):
            result = f"{callee}(self, name)"
        else:
            return None
        if LINE_END.search(result):
            return None
        body = _body(f"return {result}", name, patch, self._statements.indent_unit(statement))
        edits = [
            self._edit.replace(statement, f"def {proxy.binding.name}({own}, {name}):{self._indented(body, statement)}")
        ]
        return _merged(edits + self._blank_lines_around(line))

    def _blank_lines_around(self, line: cst.SimpleStatementLine) -> list[Edit]:
        block, source, span = self._tree.parent(line), self._tree.source, self._tree.span(line.body[0])
        assert isinstance(block, cst.IndentedBlock)
        first, last = source.position(span.start).row, source.position(span.end).row
        edits = []
        for is_edge, neighbour, row in (
            (line is block.body[0], first - 1, first),
            (line is block.body[-1], last + 1, last + 1),
        ):
            if not is_edge and source.slice(source.line_span(neighbour)).strip()[:1] not in ("", "#"):
                edits.append(self._edit.insert(source.line_span(row).start, source.line_end_near(span.start)))
        return edits

    def _indented(self, lines: list[str], header: cst.CSTNode) -> str:
        margin = self._statements.indentation(header) + self._statements.indent_unit(header)
        line_end = self._tree.source.line_end_near(self._tree.span(header).start)
        return "".join(line_end + margin + line for line in lines)


def _asked_name(function: cst.FunctionDef) -> str | None:
    parameters, rest = nodes.positional_parameters(function), function.params.star_arg
    if len(parameters) > 1:
        return parameters[1].name.value
    return f"{rest.name.value}[{1 - len(parameters)}]" if isinstance(rest, cst.Param) else None


def _guard(name: str, patch: Patch, unit: str) -> list[str]:
    quoted = ", ".join(f'"{refused}"' for refused in patch.refused)
    test = f"== {quoted}" if len(patch.refused) == 1 else f"in ({quoted})"
    return [f"if {name} {test}:", f"{unit}raise AttributeError({name})"] if patch.refused else []


def _handler(name: str, unit: str) -> list[str]:
    return ["except KeyError:", f"{unit}raise AttributeError({name}) from None"]


def _body(statement: str, name: str, patch: Patch, unit: str) -> list[str]:
    lookup = ["try:", unit + statement, *_handler(name, unit)] if patch.translated else [statement]
    return _guard(name, patch, unit) + lookup


def _merged(edits: list[Edit]) -> list[Edit]:
    """With insertions at one place joined in the order given, which a fix would not keep."""
    merged: dict[tuple[int, int], Edit] = {}
    for edit in edits:
        earlier = merged.get(edit.span)
        merged[edit.span] = Edit(edit.span, earlier.content + edit.content) if earlier else edit
    return list(merged.values())
