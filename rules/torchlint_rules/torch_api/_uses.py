"""Finds the uses of what the table of torch's API lists.

A row of the table is a *fact*: a symbol, perhaps a form of calling it, and the releases that deprecate or remove it. A
*use* is a place where a fact applies, on a torch that the project allows, and outside any fallback for an old release.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.aliases import canonical
from torchlint.knowledge.torch_api import METHOD, Fact, Status, Version, facts_by_word
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import FROM_IMPORTS, IMPORTS, Binding, BindingKind, imported_module
from torchlint.semantic.infer.values import Confidence, Instance
from torchlint.source.text import Span
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules._versions.compatibility import Availability, Compatibility
from torchlint_rules.torch_api._elements import are_bytes

_PACKAGES = ("torch", "torchvision", "functorch")
_SUPPRESSION = re.compile(r"#\s*(?:noqa|torchlint\s*:\s*ignore)(?:(?!\s*[:\[])|.*(?:TL7|TOR|-api))", re.IGNORECASE)


class ApiUse(NamedTuple):
    fact: Fact
    status: Status
    """What it is to this project, which may already lack something that only warns on older releases."""
    node: cst.BaseExpression
    """The name as it is written: in an import, a call, or on its own."""
    call: CallSite | None
    target: Version
    """The oldest torch that runs it."""
    is_gone: bool = False
    """Whether the torch that the project asks for surely lacks it."""

    @property
    def has_remedy(self) -> bool:
        return self.target >= self.fact.advised_from

    @property
    def receiver(self) -> cst.BaseExpression | None:
        return self.node.value if self.fact.is_method and isinstance(self.node, cst.Attribute) else None

    def argument(self, parameter: str) -> cst.Arg | None:
        return self.call.find(parameter, self.fact.position(parameter)) if self.call else None

    @property
    def subject(self) -> str:
        """The start of a message."""
        symbol = self.fact.symbol.removeprefix("torch.") if self.fact.is_method else self.fact.symbol
        name = f"`{symbol}`"
        match self.fact.when.split():
            case ["given" | "true", *parameters]:
                return f"the `{next(filter(self.argument, parameters))}` argument of {name}"
            case ["without", parameter]:
                return f"{name} without `{parameter}`"
            case [count, "positional"]:
                return f"{name} with {count} positional arguments"
            case ["tensor", _]:
                return f"{name} of a tensor"
            case ["uint8", parameter]:
                return f"{name} with a uint8 {parameter}"
            case ["called"]:
                return f"the function {name}"
        return name

    @property
    def consequence(self) -> str:
        """The end of a message about a deprecation."""
        if self.fact.removed:
            return f"fails on {self.fact.failing_releases}"
        return "warns when it runs" if self.status is Status.WARNS else "may be removed"

    @property
    def advice(self) -> str:
        fact = self.fact
        name = f"`{fact.replacement.removeprefix('builtins.')}`"
        if fact.replacement and not self.has_remedy:
            return f"{name} needs {fact.package} {fact.since}: choose by a version check, or raise `target-torch`"
        return ". ".join(filter(None, [fact.replacement and f"Use {name}", fact.note]))


class ApiUses:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._compatibility = model.analysis(Compatibility)
        self._found: dict[tuple[int, Status], ApiUse | None] = {}

    def ending_in(self, name: cst.Name, status: Status) -> ApiUse | None:
        """The use to report whose last word is `name`. A reported import stands for all that is used through it."""
        use = self._at(name, status)
        if use is None:
            return None
        if binding := self.imported_by(use):
            # An import doesn't warn, so it is harmless while all that reads it is.
            reads = self._model.variables.uses(binding) if status in (Status.WARNS, Status.DISCOURAGED) else []
            return use if not reads or any(self.starting_at(read, status) for read in reads) else None
        return None if self._has_reported_import(use) and not self.has_own_suppression(use) else use

    def imported_by(self, use: ApiUse) -> Binding | None:
        """The binding that a use in an import makes."""
        alias = self._tree.parent(use.node)
        return self._model.scopes.binding_at(alias) if isinstance(alias, cst.ImportAlias) else None

    def starting_at(self, read: cst.BaseExpression, status: Status) -> ApiUse | None:
        """The use whose first word is `read`."""
        for node in (read, *self._tree.ancestors(read)):
            name = node.attr if isinstance(node, cst.Attribute) else node
            if not isinstance(name, cst.Name):
                break
            if use := self._at(name, status):
                return use
        return None

    def has_own_suppression(self, use: ApiUse) -> bool:
        """Whether a comment may silence it. It then stays a finding of its own, which no other's fix rewrites."""
        source = self._tree.source
        index = source.index_at(self._tree.span(use.node).start)
        start, end = (
            source.line_span(source.position(source.lines[line].end).row).end if line >= 0 else 0
            for line in (index - 1, index)
        )
        first, last = (bisect_left(source.comments, Span(offset, offset)) for offset in (start, end))
        return any(_SUPPRESSION.search(source.slice(comment)) for comment in source.comments[first:last])

    def _has_reported_import(self, use: ApiUse) -> bool:
        root = None if use.fact.is_method else nodes.root_name(use.node)
        for binding in self._model.variables.bindings(root) if root else ():
            if isinstance(binding.node, cst.ImportAlias):
                path = binding.node.name
                imported = self._at(path.attr if isinstance(path, cst.Attribute) else path, use.status)
                if imported and f"{use.fact.symbol}.".startswith(f"{imported.fact.symbol}."):
                    return True
        return False

    def _at(self, name: cst.Name, status: Status) -> ApiUse | None:
        if (id(name), status) not in self._found:
            self._found[id(name), status] = self._find(name, status)
        return self._found[id(name), status]

    def _find(self, name: cst.Name, status: Status) -> ApiUse | None:
        """The use whose last word is `name`, unless the code or the project's torch gives a reason for it."""
        parent = self._tree.parent(name)
        node = parent if isinstance(parent, cst.Attribute) and parent.attr is name else name
        outer = self._tree.parent(node)
        call = CallSite(outer) if isinstance(outer, cst.Call) and outer.func is node else None
        for fact in self._facts_about(node, call, status):
            use = ApiUse(fact, status, node, call, (0, 0))
            if self._fits(use) and self._matters(use := self._dated(use)):
                return None if self._is_deliberate(use) else use
        return None

    def _dated(self, use: ApiUse) -> ApiUse:
        fact, compatibility = use.fact, self._compatibility
        removal = fact.removed_in and compatibility.availability(fact.removed_in, use.node, package=fact.package)
        target = compatibility.target_at(use.node, fact.package)
        return use._replace(target=target, is_gone=removal is Availability.SURE)

    def _matters(self, use: ApiUse) -> bool:
        """Whether it fails or warns on a torch that the project allows, and belongs under the status asked for."""
        fact, allows = use.fact, self._compatibility.allows
        if use.status is Status.REMOVED:
            return use.is_gone or (fact.status == Status.REMOVED.value and allows(fact.removed_in or use.target))
        is_current = not use.is_gone and not fact.is_withdrawn_in(use.target)
        return is_current and use.has_remedy and allows(fact.deprecated_in or fact.advised_from)

    def is_on_tensor(self, use: ApiUse, proof: Confidence) -> bool:
        """Whether a method's receiver is a tensor. Only tensors have torch's in-place methods."""
        assert use.receiver is not None
        values = self._model.values.of(use.receiver)
        is_torch_only = use.fact.symbol.endswith("_") or "masked_" in use.fact.symbol
        is_other = any(owner.cls and not owner.cls.is_outside for owner in values.of_kind(Instance))
        return values.is_tensor(proof) or (is_torch_only and not is_other and self._model.uses_torch)

    def _facts_about(self, node: cst.Name | cst.Attribute, call: CallSite | None, status: Status) -> Iterator[Fact]:
        statement = self._tree.statement_of(node)
        if isinstance(statement, IMPORTS):
            yield from _imported_facts(self._imported_path(node, statement), status)
            return
        by_word = facts_by_word(status)
        if isinstance(node, cst.Attribute):
            if node.attr.value not in by_word or not self._is_loaded(node):
                return
            path, is_spelled_out = self._model.names.as_imported(node), True
            if call and not (path or "").startswith(_PACKAGES):
                yield from (fact for fact in by_word[node.attr.value] if fact.is_method)
        elif self._model.scopes.is_read(node):
            bindings = self._model.variables.bindings(node)
            if any(binding.reference and not binding.reference.startswith(_PACKAGES) for binding in bindings):
                return
            # What was assigned to another name is reported where that was done.
            path = self._model.names.as_imported(node)
            is_spelled_out = all(binding.kind is BindingKind.IMPORT for binding in bindings)
        else:
            return
        for fact in _facts_at(path, status):
            if fact.is_about_calls or (is_spelled_out and not self._has_closer_fact(node, path, status)):
                yield fact

    def _imported_path(self, node: cst.Name | cst.Attribute, statement: cst.Import | cst.ImportFrom) -> str | None:
        parent = self._tree.parent(node)
        module = imported_module(statement) if isinstance(statement, FROM_IMPORTS) else ""
        if isinstance(parent, cst.ImportAlias):
            return ".".join(filter(None, [module, nodes.dotted(node)]))
        return module if parent is statement and isinstance(statement.names, cst.ImportStar) else None

    def _is_loaded(self, node: cst.Attribute) -> bool:
        return self._model.scopes.binding_at(node) is None

    def _has_closer_fact(self, node: cst.BaseExpression, path: str | None, status: Status) -> bool:
        outer = self._tree.parent(node)
        return isinstance(outer, cst.Attribute) and bool(_facts_at(f"{path}.{outer.attr.value}", status))

    def _fits(self, use: ApiUse) -> bool:
        fact, call = use.fact, use.call
        if fact.is_about_calls and not (call and self._has_form(use, call)):
            return False
        if fact.is_method:
            return self.is_on_tensor(use, Confidence.LIKELY)
        return use.status is not Status.WARNS or not self._is_type_only(use.node)

    def _has_form(self, use: ApiUse, call: CallSite) -> bool:
        def value(parameter: str) -> cst.BaseExpression | None:
            argument = use.argument(parameter)
            return argument.value if argument else None

        match use.fact.when.split():
            case ["given", *parameters]:
                is_removed = use.status is Status.REMOVED
                return any(given and (is_removed or self._is_set(given)) for given in map(value, parameters))
            case ["true", parameter]:
                return self._model.flow.literal(value(parameter)) is True
            case ["without", parameter]:
                return call.omits(parameter, use.fact.position(parameter))
            case [count, "positional"]:
                return len(call.positional) == int(count) and not call.has_star_args
            case ["tensor", parameter] if given := value(parameter):
                return self._is_made_tensor(given)
            case ["uint8", parameter] if given := value(parameter):
                return are_bytes(self._model, Place(given))
        return use.fact.when == "called"

    def _is_made_tensor(self, node: cst.BaseExpression) -> bool:
        """Code converts what may not be a tensor, so an annotation or a later use is no proof here."""
        for source in self._model.flow.sources(node, fields=False):
            is_made = isinstance(source.node, cst.Call | cst.BinaryOperation)
            if not is_made or not self._model.value_at(source).is_tensor():
                return False
        tests = (condition.test for condition in self._model.guards.around(node))
        return not any(self._model.call_to(test, ("builtins.isinstance", "torch.is_tensor")) for test in tests)

    def _is_set(self, node: cst.BaseExpression) -> bool:
        """Whether it is a literal flag, or a parameter that defaults to one. A string is a misplaced argument."""
        for source in self._model.flow.sources(node):
            binding = self._model.file_of(source.node).variables.only_binding(source.node)
            default = binding.node.default if binding and isinstance(binding.node, cst.Param) else source.node
            if not isinstance(self._model.flow.literal(default), int):
                return False
        return True

    def _is_type_only(self, node: cst.BaseExpression) -> bool:
        """A deprecated class warns when it is called, not in an annotation or a test of an object's type."""
        return any(
            isinstance(parent, cst.Annotation)
            or ((test := self._model.call_to(parent, "builtins.isinstance")) and test.find(None, 1) is child)
            for child, parent in self._tree.lineage(node)
        )

    def _is_deliberate(self, use: ApiUse) -> bool:
        fact, compatibility = use.fact, self._compatibility
        word = fact.symbol.rpartition(".")[2]
        form, _, parameter = fact.when.partition(" ")
        newer = parameter if form == "without" else fact.replacement.rpartition(".")[2]
        is_imported = (
            isinstance(use.node, cst.Name) and self._model.scopes.is_read(use.node) and not fact.is_about_calls
        )
        imports = [binding.node for binding in self._model.bindings(use.node)] if is_imported else []
        if any(compatibility.is_fallback(place, newer, fact.package) for place in (use.node, *imports)):
            return True
        if use.status is not Status.REMOVED:
            return use.call is None and self._is_listed_with(use.node, fact.replacement)
        is_patched = not fact.is_method and any(
            not self._is_loaded(attribute) and self._model.names.as_imported(attribute) in fact.paths
            for attribute in self._tree.attributes_named(word)
        )
        return is_patched or any(compatibility.has_fallback(place, word, newer) for place in (use.node, *imports))

    def _is_listed_with(self, node: cst.BaseExpression, other: str) -> bool:
        """Whether a table has both the old and the new, as one that patches or recognises either does."""
        item = self._tree.parent(node)
        table = self._tree.parent(item) if isinstance(item, cst.Element | cst.DictElement) else None
        return any(self._model.names.refers_to(element.value, other) for element in getattr(table, "elements", ()))


def _facts_at(path: str | None, status: Status) -> list[Fact]:
    if not path or not path.startswith(_PACKAGES) or path.startswith(METHOD):
        return []
    facts = facts_by_word(status).get(path.rpartition(".")[2], [])
    return [fact for fact in facts if path in fact.paths or canonical(path) == fact.symbol]


def _imported_facts(path: str | None, status: Status) -> Iterator[Fact]:
    """Those about the name, then those about the modules that it is in."""
    yield from (fact for fact in _facts_at(path, status) if not fact.is_about_calls)
    while path := (path or "").rpartition(".")[0]:
        yield from (fact for fact in _facts_at(path, status) if fact.when == "module")
