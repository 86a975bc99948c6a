"""A call on its way to a newer form."""

from dataclasses import dataclass, field

import libcst as cst

from torchlint.edits.arguments import ArgumentEdits
from torchlint.edits.expressions import ExpressionEdits
from torchlint.edits.imports import ImportEdits
from torchlint.findings import Edit
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.torch_api._uses import ApiUse


class Declined(Exception):
    """No right fix is known for this use."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


@dataclass
class CallRewrite:
    """Gathers the changes to the arguments. Any method may raise `Declined`."""

    model: SemanticModel
    expressions: ExpressionEdits
    arguments: ArgumentEdits
    imports: ImportEdits
    use: ApiUse
    title: str
    is_safe: bool
    changed: dict[cst.Arg, str | None] = field(default_factory=dict)
    first: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)

    @property
    def call(self) -> CallSite:
        if self.use.call is None:
            raise Declined
        return self.use.call

    def bound(self) -> dict[str, cst.Arg]:
        """The arguments by parameter."""
        call, parameters = self.call, self.use.fact.parameters.split()
        require(not call.has_star_args and not call.has_star_kwargs and len(call.positional) <= len(parameters))
        by_keyword = {argument.keyword.value: argument for argument in call.node.args if argument.keyword}
        return dict(zip(parameters, call.positional, strict=False)) | by_keyword

    def flag(self, parameter: str, default: bool) -> bool:
        """The value of a parameter that must be left out or be a literal."""
        argument = self.bound().get(parameter)
        value = nodes.literal(argument.value) if argument else None
        require(value is not ...)
        return default if value is None else bool(value)

    def code(self, text: str) -> str:
        """New code: a literal or a qualified name, with or without `keyword=`."""
        keyword, equals, value = text.rpartition("=")
        if not value.startswith("torch."):
            return self.arguments.quoted(text, self.use.node)
        spelling = self.imports.respell(self.use.node, value)
        if spelling is None:
            raise Declined
        self.edits += spelling.edits
        return keyword + equals + spelling.text

    def choose(self, parameter: str, keyword: str, if_true: str, if_false: str) -> None:
        """Turn a flag into a keyword that takes one of two strings."""
        argument = self.bound()[parameter]
        if_true, if_false = self.code(f'"{if_true}"'), self.code(f'"{if_false}"')
        value = nodes.literal(argument.value)
        either = f"{if_true} if {self.expressions.atom_text(argument.value)} else {if_false}"
        self.changed[argument] = f"{keyword}={either if value is ... else if_true if value else if_false}"

    def follow(self, template: str) -> None:
        """Give the arguments the form of a template: see `docs/torch-versions.md`."""
        items = template.split(", ")
        if "..." in items:
            rest = items.index("...")
            require(not any(self.call.find(item.partition("=")[0]) for item in items[rest + 1 :]))
            self.first += map(self.code, items[:rest])
            self.last += map(self.code, items[rest + 1 :])
            return
        bound, old = self.bound(), list(self.call.node.args)
        keywords = {parameter: keyword for keyword, _, parameter in (item.rpartition("=") for item in items)}
        require(bound.keys() <= keywords.keys())
        slots = [bound.get(parameter) for parameter, keyword in keywords.items() if not keyword]
        new = [argument for argument in slots if argument]
        require(all(slots[: len(new)]))
        new += [argument for argument in old if argument not in new]
        if new != old:
            require(not self.expressions.has_comment(self.call.node))
            self.is_safe &= list(filter(self._runs_code, new)) == list(filter(self._runs_code, old))
        parameters = {argument: parameter for parameter, argument in bound.items()}
        for place, argument in zip(old, new, strict=True):
            keyword = keywords[parameters[argument]]
            if place is not argument or keyword != (argument.keyword.value if argument.keyword else ""):
                self.changed[place] = self.arguments.text(argument, keyword)

    def _runs_code(self, argument: cst.Arg) -> bool:
        return any(any(self.model.tree.walk(argument, kind)) for kind in (cst.Call, cst.NamedExpr))
