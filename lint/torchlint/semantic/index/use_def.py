"""Use-def chains: which bindings a read of a variable can see, and the reverse.

A binding *reaches* a use if some path leads from it to the use without binding the variable again.

    x = 1           # reaches the use
    if flag:
        x = 2       # so does this
    print(x)

This is a may analysis. An answer is *complete* if every path passes one of its bindings. An inner function may run at
any later time, so it sees every later binding too. Past 32 bindings the answer is cut short, and is not complete.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.index.cfg import CfgNode, ControlFlow
from torchlint.semantic.index.scopes import Binding, BindingKind, Scope, Scopes
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

Variable = cst.Name | cst.Attribute

# Past this many the search gives up, which keeps a function with thousands of branches linear.
_MOST_BINDINGS = 32


class Reaching(NamedTuple):
    bindings: tuple[Binding, ...]
    complete: bool
    """Whether every path passes one of them."""


_UNBOUND = Reaching((), False)


class UseDef:
    def __init__(
        self, tree: SyntaxTree, scopes: Scopes, cfg: ControlFlow, program_point: cst.CSTNode | None = None
    ) -> None:
        """With `program_point`, functions are taken to run there, and see its scope's variables as they then are."""
        self._program_point = program_point
        self._tree = tree
        self._scopes = scopes
        self._cfg = cfg
        self._binding_steps: dict[tuple[Scope, str], dict[CfgNode, Binding]] = {}
        self._searched: dict[tuple[CfgNode, str], Reaching] = {}
        self._seen_by: dict[Variable, tuple[Binding, ...]] = {}
        self._sole_binding = cache(self._find_sole_binding)
        self._is_plain: dict[cst.Name, bool] = {}
        self._is_plain_in = cache(self._find_if_plain)
        self._uses: dict[tuple[Scope, str], dict[Binding | None, list[Variable]]] = {}

    def bindings(self, use: Variable) -> tuple[Binding, ...]:
        """The bindings whose value `use` may read. For `self.x`, only those in the same function."""
        found = self._seen_by.get(use)
        if found is None:
            found = self._sole_binding(self._scopes.around(use), use.value) if type(use) is cst.Name else None
            if found is None:
                name = nodes.dotted(use)
                found = self.reaching(name, use, exact=False).bindings if name else ()
            self._seen_by[use] = found
        return found

    def _find_sole_binding(self, here: Scope, name: str) -> tuple[Binding, ...] | None:
        """For a variable that is bound once or never, as most are. None for one that takes a search."""
        owner = self._scopes.lookup(name, here)
        if owner is None:
            return ()
        local = owner.bindings.get(name, [])
        is_sole = len(local) == 1 and type(owner.node) is not cst.ClassDef
        return (local[0],) if is_sole and not self._scopes.distant_writes(owner, name) else None

    def only_binding(self, use: cst.CSTNode | None) -> Binding | None:
        bindings = self.bindings(use) if type(use) is cst.Name or type(use) is cst.Attribute else ()
        return bindings[0] if len(bindings) == 1 else None

    def is_plain_local(self, use: cst.Name) -> bool:
        """Whether it is a function's variable that is never a definition, an import, an alias or `self`.

        Most are, and that much is known without a search.
        """
        is_plain = self._is_plain.get(use)
        if is_plain is None:
            is_plain = self._is_plain[use] = self._is_plain_in(self._scopes.around(use), use.value)
        return is_plain

    def _find_if_plain(self, here: Scope, name: str) -> bool:
        owner = self._scopes.lookup(name, here)
        if owner is None or type(owner.node) is cst.Module or type(owner.node) is cst.ClassDef:
            return False
        return not self._scopes.distant_writes(owner, name) and not any(map(_may_name_something, owner.bindings[name]))

    def reaching(self, name: str, place: cst.CSTNode, *, exact: bool = True) -> Reaching:
        """What a variable would mean at `place`. Without `exact`, `complete` may be optimistic."""
        here = self._scopes.around(place)
        owner = self._owner(name, here)
        if owner is None:
            return _UNBOUND
        local = owner.bindings.get(name, [])
        if distant := self._scopes.distant_writes(owner, name):
            return Reaching((*local, *distant), False)
        if owner.is_comprehension or type(owner.node) is cst.Lambda:
            return Reaching(tuple(local), True)
        if len(local) == 1 and not exact and "." not in name and type(owner.node) is not cst.ClassDef:
            return Reaching((local[0],), True)
        if _runs_within(here, owner):
            found = self._before(owner, self._cfg.locate_in(owner, place), name)
            if type(owner.node) is cst.ClassDef and not found.bindings:
                return self.reaching(name, owner.node, exact=exact)
            return found
        if self._program_point and self._scopes.around(self._program_point) is owner:
            return self._before(owner, self._cfg.locate_in(owner, self._program_point), name)
        # A file of snippets imports one name again for each, and a function means the import above it.
        is_final = owner.parent is None and len({binding.reference for binding in local} - {None}) < 2
        return self.at_end(owner, name) if is_final else self._for_closure(owner, name, place)

    def at_end(self, scope: Scope, name: str) -> Reaching:
        """The bindings that are left when a scope has run."""
        found = self._before(scope, self._cfg.graph(scope).exit, name)
        return found if found.bindings else Reaching(tuple(scope.bindings.get(name, ())), False)

    def uses(self, binding: Binding) -> list[Variable]:
        """The reads that may see `binding`. One whose search was cut short may see any."""
        owner = self._owner(binding.name, binding.scope) or binding.scope
        key = (owner, binding.name)
        if self._tree.is_observed and type(owner.node) is not cst.FunctionDef:
            self._spelled(binding.name, owner.node)  # So that the search is noted, though its answer is known.
        if key not in self._uses:
            by_binding: dict[Binding | None, list[Variable]] = {}
            for use in self._reads_of(owner, binding.name):
                found = self.bindings(use)
                for seen in (None,) if len(found) > _MOST_BINDINGS else found:
                    by_binding.setdefault(seen, []).append(use)
            self._uses[key] = by_binding
        own, vague = self._uses[key].get(binding, []), self._uses[key].get(None)
        return self._tree.in_order((*own, *vague)) if vague else own

    def is_unused(self, binding: Binding) -> bool:
        return not self.uses(binding)

    def binding_steps(self, scope: Scope, name: str) -> dict[CfgNode, Binding]:
        key = (scope, name)
        if key not in self._binding_steps:
            entry = self._cfg.graph(scope).entry
            self._binding_steps[key] = {
                entry if binding.kind is BindingKind.PARAMETER else self._cfg.locate_in(scope, binding.node): binding
                for binding in scope.bindings.get(name, ())
            }
        return self._binding_steps[key]

    def _owner(self, name: str, here: Scope) -> Scope | None:
        if "." not in name:
            return self._scopes.lookup(name, here)
        while here.is_comprehension and here.parent:
            here = here.parent
        return here if name in here.bindings else None

    def _before(self, scope: Scope, start: CfgNode, name: str) -> Reaching:
        if (start, name) not in self._searched:
            found = self._search(scope, start, name, self._searched)
            # Which bindings a search meets before it gives up must not depend on the earlier ones.
            is_cut_short = len(found.bindings) > _MOST_BINDINGS
            self._searched[start, name] = self._search(scope, start, name, {}) if is_cut_short else found
        return self._searched[start, name]

    def _search(
        self, scope: Scope, start: CfgNode, name: str, known: Mapping[tuple[CfgNode, str], Reaching]
    ) -> Reaching:
        graph, binders = self._cfg.graph(scope), self.binding_steps(scope, name)
        found: dict[Binding, None] = {}
        complete = True
        if (own := binders.get(start)) and type(self._tree.parent(own.node)) is cst.NamedExpr:
            found[own] = None
        seen, pending = set[CfgNode](), list(start.before)
        while pending:  # `graph.earlier`, written out: this is the hottest loop of the index.
            if (step := pending.pop()) in seen:
                continue
            seen.add(step)
            if step in binders:
                found[binders[step]] = None
            elif earlier := known.get((step, name)):
                found.update(dict.fromkeys(earlier.bindings))
                complete &= earlier.complete
            else:
                complete &= step is not graph.entry
                pending += step.before
            if len(found) > _MOST_BINDINGS:
                complete = False
                break
        if len(found) < 2:
            return Reaching(tuple(found), complete)
        in_order = sorted(found, key=lambda binding: self._cfg.locate_in(scope, binding.node).order)
        return Reaching(tuple(in_order), complete)

    def _for_closure(self, owner: Scope, name: str, place: cst.CSTNode) -> Reaching:
        """An inner function sees what is bound where it is defined, and anything bound later."""
        definition = self._cfg.locate_in(owner, place)
        earlier = self._before(owner, definition, name)
        later = [binding for step, binding in self.binding_steps(owner, name).items() if step.order >= definition.order]
        return Reaching(tuple(dict.fromkeys((*earlier.bindings, *later))), earlier.complete)

    def _reads_of(self, owner: Scope, name: str) -> Iterator[Variable]:
        for read in self._spelled(name, owner.node):
            if self._scopes.is_read(read):
                found = self._owner(name, self._scopes.around(read))
                # A class body reads the outer variable until it binds its own.
                if found and found is not owner and isinstance(found.node, cst.ClassDef) and found.parent:
                    found = self._owner(name, found.parent)
                if found is owner:
                    yield read

    def _spelled(self, name: str, within: cst.CSTNode) -> Sequence[Variable]:
        if "." not in name:
            return self._tree.named(name, within)
        attributes = self._tree.attributes_named(name.rpartition(".")[2], within)
        return [attribute for attribute in attributes if nodes.dotted(attribute) == name]


def _may_name_something(binding: Binding) -> bool:
    if binding.kind is BindingKind.PARAMETER:
        return binding.is_receiver
    is_alias = type(binding.assigned) in (cst.Name, cst.Attribute, cst.IfExp)
    return is_alias or binding.kind in (BindingKind.IMPORT, BindingKind.DEFINITION)


def _runs_within(inner: Scope, outer: Scope) -> bool:
    """Whether code in `inner` runs on the spot, as a part of `outer`'s own flow."""
    while inner is not outer and inner.parent and not isinstance(inner.node, (cst.FunctionDef, cst.Lambda)):
        inner = inner.parent
    return inner is outer
