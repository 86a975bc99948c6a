"""Why working code may use a name that no release of torch has: a plug-in or a patch adds it, or the code is ready."""

from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.torch_api import NEWEST_TORCH, facts
from torchlint.knowledge.torch_names import ANY_NAME, PLUG_IN_DEVICES, VENDOR_NAMES, members
from torchlint.semantic.index.scopes import IMPORTS
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree
from torchlint_rules._versions.compatibility import Compatibility
from torchlint_rules.torch_api._unknown import Kind, Unknown
from torchlint_rules.torch_api._unknown_methods import ARRAY_METHODS

_FIRST_IN_TABLE = (1, 0)
_EXPECT_AN_ERROR = names("raises assertRaises assertRaisesRegex suppress")


class Excuses:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._compatibility = model.analysis(Compatibility)

    def has_one(self, unknown: Unknown, *, is_near_miss: bool) -> bool:
        newest = self._model.options.newest_torch
        if (newest and newest < _FIRST_IN_TABLE) or _is_in_table_of_facts(unknown):
            return True
        if unknown.kind not in (Kind.NOT_A_MODULE, Kind.FUNCTION_AS_MODULE):
            if _is_from_a_vendor(unknown.path) or (not is_near_miss and self._may_be_added(unknown)):
                return True
            if self._is_patched(unknown) or self._is_looked_for(unknown) or self._is_another_method(unknown):
                return True
        return all(self._is_ready(unknown, place, is_near_miss) for place in unknown.uses or [unknown.word])

    def is_attempted(self, node: cst.CSTNode) -> bool:
        """Whether a handler catches its failure."""
        return self._compatibility.has_fallback(node, nodes.last_name(node) or "")

    def is_stored(self, word: cst.Name) -> bool:
        attribute = self._tree.parent(word)
        return isinstance(attribute, cst.Attribute) and self._model.scopes.binding_at(attribute) is not None

    def _may_be_added(self, unknown: Unknown) -> bool:
        """Whether the project's torch may have names that the table lacks."""
        if (self._model.options.target_torch or NEWEST_TORCH) > NEWEST_TORCH:
            return True
        if ANY_NAME in self._tree.derived(patched_names):
            return True
        # A plug-in's module for its device copies `torch.cuda`.
        user = self._tree.parent(self._tree.parent(unknown.word) or unknown.word)
        is_like_cuda = isinstance(user, cst.Attribute) and user.attr.value in members("torch.cuda")
        is_misplaced = unknown.word.value in members("torch.backends")
        return is_like_cuda and not is_misplaced and unknown.owner in ("torch", "torch.backends")

    def _is_patched(self, unknown: Unknown) -> bool:
        """Whether the project adds the name, or replaces the function that gets the keyword."""
        if is_setting(unknown) and self.is_stored(unknown.word):
            return False
        name = unknown.owner.rpartition(".")[2] if unknown.kind is Kind.KEYWORD else unknown.word.value
        if name in self._tree.derived(patched_names):
            return True
        project = self._model.project
        files = (
            file
            for kind in (Mention.STORE, Mention.STRING)
            for file in project.search(self._model.path, kind, name) or ()
        )
        return any(name in (project.extract(file, patched_names) or ()) for file in files)

    def _is_another_method(self, unknown: Unknown) -> bool:
        """Whether what looks like a typo of a tensor's method is defined here, or is called in other files too."""
        name = unknown.word.value
        if unknown.kind is not Kind.METHOD or name in ARRAY_METHODS:
            return False
        is_defined = any(function.name.value == name for function in self._tree.nodes(cst.FunctionDef))
        return is_defined or self._model.project.search(self._model.path, Mention.ATTRIBUTE, name) != []

    def _is_looked_for(self, unknown: Unknown) -> bool:
        """Whether the file hands the name to something, such as `hasattr` or `mock.patch`, or tests for it."""
        word = unknown.word.value
        return any(text == word or text.endswith(f".{word}") for text in self._handed_strings)

    @cached_property
    def _handed_strings(self) -> list[str]:
        handed = []
        for string in self._tree.nodes(cst.SimpleString):
            call, user = self._tree.call_given(string), self._tree.parent(string)
            callee = nodes.last_name(call.func) if call else None
            is_tested = isinstance(user, cst.Comparison) and isinstance(
                user.comparisons[0].operator, cst.In | cst.NotIn
            )
            if is_tested or callee in ("hasattr", "getattr", "setattr", "patch", "object", "find_spec"):
                handed.append(string.raw_value)
        return handed

    def _is_ready(self, unknown: Unknown, place: cst.CSTNode, is_near_miss: bool) -> bool:
        """Whether the code at `place` doesn't run, or copes, where the name is missing."""
        if self._compatibility.is_fallback(place) or self._compatibility.depends_on_release(place):
            return True
        if self._is_never_evaluated(place) or self._is_expected_to_fail(place):
            return True
        if not is_near_miss and self._is_for_a_plug_in(place):
            return True
        if not self.is_attempted(place):
            return False
        if not isinstance(self._tree.statement_of(place), IMPORTS):
            return True
        is_surely_wrong = is_near_miss or unknown.kind is Kind.NOT_A_MODULE
        return not is_surely_wrong or self._has_other_import(place)

    def _is_for_a_plug_in(self, place: cst.CSTNode) -> bool:
        tests = (condition.test for condition in self._model.guards.around(place) if condition.holds)
        return any(_is_from_a_vendor(word.value.lower()) for test in tests for word in self._tree.walk(test, cst.Name))

    def _has_other_import(self, place: cst.CSTNode) -> bool:
        """Whether a handler imports something else in its place, so that nothing is lost."""
        attempt = self._tree.enclosing(place, cst.Try)
        return any(self._tree.nodes(cst.ImportAlias, handler) for handler in (attempt.handlers if attempt else ()))

    def _is_never_evaluated(self, place: cst.CSTNode) -> bool:
        """Type checkers report those."""
        tests = (condition.test for condition in self._model.guards.around(place) if condition.holds)
        if any(nodes.last_name(test) == "TYPE_CHECKING" for test in tests):
            return True
        annotation = self._tree.enclosing(place, cst.Annotation)
        if annotation is None:
            return False
        if any(
            nodes.dotted(statement.module) == "__future__" and self._tree.named("annotations", statement)
            for statement in self._tree.nodes(cst.ImportFrom)
        ):
            return True
        is_of_a_variable = isinstance(self._tree.parent(annotation), cst.AnnAssign)
        return is_of_a_variable and isinstance(self._model.scopes.around(annotation).node, cst.FunctionDef)

    def _is_expected_to_fail(self, place: cst.CSTNode) -> bool:
        managers = (
            item.item for outer in self._tree.ancestors(place) if isinstance(outer, cst.With) for item in outer.items
        )
        return any(isinstance(call, cst.Call) and nodes.last_name(call.func) in _EXPECT_AN_ERROR for call in managers)


def is_setting(unknown: Unknown) -> bool:
    return unknown.kind is Kind.NAME and unknown.owner.startswith("torch.backends.")


def patched_names(tree: SyntaxTree) -> list[str]:
    """What a file sets on anything that it imports from torch, by spelling alone. `*` is a name that is computed."""
    imports = (tree.statement_of(name) for name in tree.named("torch"))
    aliases = (
        alias
        for statement in imports
        if isinstance(statement, IMPORTS)
        for alias in tree.nodes(cst.ImportAlias, statement)
    )
    roots = {"torch", *(alias.evaluated_alias or alias.evaluated_name for alias in aliases)}

    def is_torchs(node: cst.BaseExpression) -> bool:
        return (nodes.dotted(node) or "").partition(".")[0] in roots

    targets = (left.target for left in tree.nodes(cst.AssignTarget))
    patched = [target.attr.value for target in targets if isinstance(target, cst.Attribute) and is_torchs(target)]
    for call in tree.calls_named("setattr"):
        if len(call.args) > 1 and is_torchs(call.args[0].value):
            patched.append(nodes.string_value(call.args[1].value) or ANY_NAME)
    return patched


def _is_from_a_vendor(path: str) -> bool:
    words = path.replace("ProcessGroup", "").lower().replace(".", "_").split("_")
    return path in VENDOR_NAMES or not PLUG_IN_DEVICES.isdisjoint(words)


def _is_in_table_of_facts(unknown: Unknown) -> bool:
    """TL701 to TL707 report those."""
    return any(f"{path}.".startswith(f"{unknown.path}.") for fact in facts() for path in fact.paths)
