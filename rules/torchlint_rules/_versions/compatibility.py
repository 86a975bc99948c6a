"""Which versions of torch a piece of code is meant for.

The *target* is the oldest torch that runs it. A *fallback* is code that runs only where a newer way is missing:

    try:
        from torch.amp import GradScaler
    except ImportError:
        from torch.cuda.amp import GradScaler    # old on purpose, so no rule objects
"""

import re
from enum import Enum

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.torch_api import NEWEST_TORCH, Version
from torchlint.semantic.index.guards import Condition, always_leaves
from torchlint.semantic.index.scopes import IMPORTS
from torchlint.syntax import nodes
from torchlint_rules._versions.checks import (
    ANY,
    ANY_ERROR,
    FALLBACK,
    IMPORT_ERRORS,
    MISSING_ERRORS,
    MOST_STEPS,
    VersionChecks,
    caught_by,
)

# The tables begin here, so every project is taken to have at least this.
_OLDEST: Version = (1, 0)

_VERSION_WORD = re.compile("torch|version", re.IGNORECASE)


class Availability(Enum):
    """Whether the project's torch has an API. A fix that writes the API is then safe, unsafe, or not offered."""

    SURE = "sure"
    ASSUMED = "assumed"
    MISSING = "missing"


class Compatibility:
    """Every version counts in torch's releases. `package` is the one whose API the code at `node` uses."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._checks = {package: VersionChecks(model, package) for package in ("torch", "torchvision")}

    def target_at(self, node: cst.CSTNode, package: str = "torch") -> Version:
        """The oldest torch that runs `node`: the project's, or a newer one that a version check insists on."""
        options = self._model.options
        assumed = min(options.newest_torch or NEWEST_TORCH, NEWEST_TORCH)
        return max(options.target_torch or assumed, self._checked_at(node, package))

    def availability(
        self, since: Version, node: cst.CSTNode, *, needed: Version = ANY, package: str = "torch"
    ) -> Availability:
        """Whether an API that came with torch `since` is there at `node`, where the code already needs `needed`."""
        if since <= max(self._model.options.target_torch or _OLDEST, self._checked_at(node, package), needed):
            return Availability.SURE
        return Availability.ASSUMED if since <= self.target_at(node, package) else Availability.MISSING

    def allows(self, release: Version) -> bool:
        """Whether the project may run on `release` or a later torch."""
        options = self._model.options
        return options.newest_torch is None or release <= max(options.newest_torch, options.target_torch or ANY)

    def is_fallback(self, node: cst.CSTNode, newer: str = "", package: str = "torch") -> bool:
        """Whether `node` is there for when the newer way is missing. `newer` is a word of that way."""
        checks = self._checks[package]
        if any(self._stands_in_for(newer, child, parent, checks) for child, parent in self._tree.lineage(node)):
            return True
        return self._model.calls.is_always_guarded(node, lambda condition: checks.reading(condition) == FALLBACK)

    def depends_on_release(self, node: cst.CSTNode) -> bool:
        """Whether a check of torch's version or features decides if `node` runs, whichever way it goes."""
        reading = self._checks["torch"].reading
        return self._model.calls.is_always_guarded(
            node, lambda guard: any(reading(Condition(guard.test, holds)) != ANY for holds in (True, False))
        )

    def has_fallback(self, node: cst.CSTNode, word: str, newer: str = "") -> bool:
        """Whether the code is ready for the `word` that `node` uses to be missing."""
        is_import = isinstance(self._tree.statement_of(node), IMPORTS)
        errors = IMPORT_ERRORS | ANY_ERROR if is_import else {"AttributeError", "TypeError"}
        for child, parent in self._tree.lineage(node):
            if isinstance(child, cst.FunctionDef | cst.Lambda):
                break
            for handler in parent.handlers if isinstance(parent, cst.Try) and child is parent.body else ():
                if caught_by(handler) & errors or self._has_word(handler, newer):
                    return True
        tests = (self._model.call_to(guard.test, "builtins.hasattr") for guard in self._model.guards.around(node))
        return any(test and nodes.string_value(test.value(None, 1)) == word for test in tests)

    def _checked_at(self, node: cst.CSTNode, package: str) -> Version:
        return max([ANY, *map(self._checks[package].reading, self._model.guards.around(node))])

    def _stands_in_for(self, newer: str, child: cst.CSTNode, parent: cst.CSTNode, checks: VersionChecks) -> bool:
        if isinstance(parent, cst.Try) and isinstance(child, cst.ExceptHandler):
            return bool(caught_by(child) & MISSING_ERRORS) or self._has_word(parent.body, newer)
        if isinstance(parent, cst.If | cst.IfExp) and child is not parent.test:
            # A check that can't be read shows its old arm by having the newer way in the other.
            other = parent.orelse if child is parent.body else parent.body
            if other is None or not self._speaks_of_versions(parent.test):
                return False
            return self._has_word(other, newer) and not self._has_word(child, newer)
        if lookup := self._model.call_to(parent, "builtins.getattr"):
            return lookup.find(None, 2) is child
        if isinstance(parent, cst.Assign) and child is parent.value:
            return self._is_overridden(parent, checks)
        return isinstance(parent, cst.IndentedBlock) and self._follows_attempt(child, parent, newer)

    def _speaks_of_versions(self, test: cst.BaseExpression) -> bool:
        """By a name or a string. In `torch.cuda.is_available()`, `torch` only says whose function it is."""
        owners = {attribute.value for attribute in self._tree.nodes(cst.Attribute, test)}
        words = [name.value for name in self._tree.nodes(cst.Name, test) if name.value != "torch" or name not in owners]
        words += (string.raw_value.removeprefix("torch.") for string in self._tree.nodes(cst.SimpleString, test))
        return any(map(_VERSION_WORD.search, words))

    def _is_overridden(self, assignment: cst.Assign, checks: VersionChecks) -> bool:
        """Whether it sets a default that a later check replaces: `f = old`, then `if hasattr(...): f = new`."""
        default = self._model.scopes.binding_at(assignment.targets[0].target)
        if default is None or not nodes.dotted(assignment.value):
            return False
        bindings = default.scope.bindings[default.name]
        return any(
            checks.reading(Condition(test, not holds)) == FALLBACK and not self._tree.precedes(test, assignment)
            for later in bindings[bindings.index(default) + 1 :][:MOST_STEPS]
            for test, holds in self._model.guards.around(later.node, early_exits=False)
        )

    def _follows_attempt(self, statement: cst.CSTNode, block: cst.IndentedBlock, newer: str) -> bool:
        """Whether it comes after `try: return newer()`, and so runs only if that failed."""
        if not newer or not self._tree.nodes(cst.Try) or not self._tree.mentions(newer):
            return False
        for earlier in block.body:
            if earlier is statement:
                break
            if isinstance(earlier, cst.Try) and always_leaves(earlier.body) and self._has_word(earlier.body, newer):
                return True
        return False

    def _has_word(self, node: cst.CSTNode, word: str) -> bool:
        return bool(word) and bool(self._tree.named(word, node))
