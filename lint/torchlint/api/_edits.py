"""A plugin's fixes. An edit that can't be made is still an `Edit`, so that a rule needs no test for that case."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import libcst as cst

from torchlint import findings
from torchlint.api._files import Files
from torchlint.edits import editor
from torchlint.edits.imports import Spelling


class Edit:
    """A change to the linted file, from `Editor`. If it can't be made, the finding is reported without its fix."""

    def __init__(self, changes: Iterable[findings.Edit | None] = (None,)) -> None:
        self._changes = tuple(changes)


class Fix:
    """Edits that are applied together or not at all."""

    def __init__(self, applicability: findings.Applicability, message: str, edits: Iterable[Edit]) -> None:
        if not isinstance(message, str) or not all(isinstance(edit, Edit) for edit in edits):
            raise TypeError("a fix takes a message, and then edits from `self.edit`")
        changes = {change for edit in edits for change in edit._changes}
        possible = tuple(sorted(filter(None, changes)))
        self._fix = None if None in changes else findings.Fix(applicability, message, possible)

    @classmethod
    def safe(cls, message: str, *edits: Edit) -> Fix:
        """One that `--fix` applies: code that worked computes the same afterwards."""
        return cls(findings.Applicability.SAFE, message, edits)

    @classmethod
    def unsafe(cls, message: str, *edits: Edit) -> Fix:
        """One that needs `--unsafe-fixes`: it may change results, or rests on a guess."""
        return cls(findings.Applicability.UNSAFE, message, edits)


class Editor:
    """Builds edits that change as little text as they can. None can be made to a node of another file."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._tree = files.linted.tree

    @cached_property
    def _edit(self) -> editor.Editor:
        return self._files.linted.analysis(editor.Editor)

    def replace(self, node: cst.CSTNode, code: str) -> Edit:
        """Put `code` in place of `node`, inside any parentheses of its own. It can't be made if a comment is lost."""
        if not self._can_edit(node, code):
            return Edit()
        span, source = self._tree.span(node), self._tree.source
        if any(span.contains(comment) and source.slice(comment) not in code for comment in source.comments):
            return Edit()
        return Edit([self._edit.replace(node, code)])

    def replace_name(self, node: cst.BaseExpression, name: str, *, module: str | None = None) -> Edit:
        """Make `node` refer to another qualified name, as `spell` writes it, and drop an import that it used alone."""
        if not self._can_edit(node, name) or self._edit.has_comment(node):
            return Edit()
        spelling = self._edit.imports.respell(node, _qualified(name), module=module or _module_of(name))
        if spelling is None:
            return Edit()
        changes = [self._edit.replace(node, spelling.text), *spelling.edits]
        for removal in self._edit.imports.left_unused_by(changes, node):
            start, end = removal.span
            # A new import that was to follow the old one takes its place.
            inside = [added for added in spelling.edits if start < added.span.start < end]
            lines = "".join(added.content.lstrip("\r\n") + self._tree.source.line_end_near(start) for added in inside)
            changes = [change for change in changes if change not in inside]
            changes.append(findings.Edit(removal.span, lines or removal.content))
        return Edit(changes)

    def spell(self, node: cst.CSTNode, name: str, *, module: str | None = None) -> tuple[str, Edit]:
        """How to write a qualified name at `node` with the file's own imports, and the edit that adds one if needed.

        `module` is what to import. The default is `torch` for its names, and for others all before the last dot.
        """
        spelling: Spelling | None = None
        if self._can_edit(node, name):
            spelling = self._edit.imports.spell(_qualified(name), node, module=module or _module_of(name))
        return (spelling.text, Edit(spelling.edits)) if spelling else (name, Edit())

    def wrap(self, node: cst.BaseExpression, before: str, after: str) -> Edit:
        """Put code around an expression and its parentheses."""
        return Edit(self._edit.wrap(node, before, after)) if self._can_edit(node, before, after) else Edit()

    def append(self, node: cst.BaseExpression, trailer: str) -> Edit:
        """Add `.detach()` or the like to an expression, which gets parentheses if it needs them."""
        return Edit(self._edit.append(node, trailer)) if self._can_edit(node, trailer) else Edit()

    def set_keyword(self, call: cst.Call, keyword: str, code: str) -> Edit:
        """Pass `keyword=code`: in place of the keyword's value, or else last, laid out like the other arguments."""
        if not self._can_edit(call, keyword, code):
            return Edit()
        for argument in call.args:
            if argument.keyword and argument.keyword.value == keyword:
                return self.replace(argument.value, code)
        return Edit(self._edit.add_keyword(call, keyword, code))

    def remove_argument(self, node: cst.CSTNode) -> Edit:
        """Remove an argument, given as its `Arg` or its value, with its comma."""
        if not self._can_edit(node):
            return Edit()
        argument = node if isinstance(node, cst.Arg) else self._tree.parent(node)
        if not isinstance(argument, cst.Arg) or not isinstance(call := self._tree.parent(argument), cst.Call):
            return Edit()
        return Edit() if self._edit.has_comment(argument) else Edit(self._edit.remove_argument(call, argument))

    def insert_before(self, node: cst.CSTNode, code: str) -> Edit:
        """Put lines, given without indentation, above the statement that holds `node`."""
        statement = self._statement_of(node, code)
        return Edit([self._edit.statements.insert_before(statement, code)]) if statement else Edit()

    def insert_after(self, node: cst.CSTNode, code: str) -> Edit:
        """The same, below it."""
        statement = self._statement_of(node, code)
        return Edit([self._edit.statements.insert_after(statement, code)]) if statement else Edit()

    def delete(self, node: cst.CSTNode) -> Edit:
        """Remove a statement, a decorator, or an expression that is a whole statement. An emptied block gets `pass`."""
        if self._can_edit(node) and isinstance(node, cst.Decorator):
            return Edit([self._edit.statements.delete(node)])
        statement = self._statement_of(node)
        is_whole = statement is not None and self._tree.outer_span(node).contains(self._tree.span(statement))
        return Edit([self._edit.statements.delete(statement)]) if statement and is_whole else Edit()

    def _statement_of(self, node: cst.CSTNode, *texts: str) -> cst.CSTNode | None:
        if not self._can_edit(node, *texts) or isinstance(node, cst.Module):
            return None
        if isinstance(node, cst.SimpleStatementLine):
            return node.body[0] if len(node.body) == 1 else None
        return self._tree.statement_of(node)

    def _can_edit(self, node: cst.CSTNode, *texts: str) -> bool:
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"an edit takes code as a string, not as {type(text).__name__}")
        return self._files.home_of(node) is self._files.linted


def _qualified(name: str) -> str:
    return name if "." in name else f"builtins.{name}"


def _module_of(name: str) -> str | None:
    return None if name.startswith("torch.") else name.rpartition(".")[0]
