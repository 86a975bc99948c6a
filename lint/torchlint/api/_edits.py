"""A plugin's fixes. An edit that can't be made is still an `Edit`, so that a rule needs no test for that case."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import libcst as cst

from torchlint import findings
from torchlint.api._files import Files
from torchlint.edits import editor
from torchlint.edits.imports import Spelling
from torchlint.syntax.call_site import CallSite
from torchlint.syntax.parsing import python_error


class Edit:
    """A change to the linted file, from `Editor`. If it can't be made, the finding is reported without its fix."""

    def __init__(self, changes: Iterable[findings.Edit | None] = (None,), *, is_import: bool = False) -> None:
        self._changes = tuple(changes)
        self._is_import = is_import


class Fix:
    """Edits that are applied together or not at all."""

    def __init__(self, applicability: findings.Applicability, message: str, edits: Iterable[Edit]) -> None:
        if not isinstance(message, str) or not all(isinstance(edit, Edit) for edit in edits):
            raise TypeError("a fix takes a message, and then edits from `self.edit`")
        imports_first = sorted(edits, key=lambda edit: not edit._is_import)
        changes = dict.fromkeys(change for edit in imports_first for change in edit._changes)
        possible = _joined(filter(None, changes))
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

    def replace_name(self, node: cst.BaseExpression, name: str, *, import_from: str | None = None) -> Edit:
        """Make `node` refer to another qualified name, as `spell` writes it, and drop an import that it used alone."""
        if not self._can_edit(node, name) or self._edit.has_comment(node):
            return Edit()
        module = _module_of(name, import_from)
        spelling = self._edit.imports.respell(node, _qualified(name), module=module, import_from=import_from)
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

    def spell(self, node: cst.CSTNode, name: str, *, import_from: str | None = None) -> tuple[str, Edit]:
        """How to write a qualified name at `node` with the file's own imports, and the edit that adds one if needed.

        For `acme.io.load` that is `import acme.io`, or with `import_from="acme"`, `from acme import io`.
        """
        spelling: Spelling | None = None
        if self._can_edit(node, name):
            module = _module_of(name, import_from)
            spelling = self._edit.imports.spell(_qualified(name), node, module=module, import_from=import_from)
        return (spelling.text, Edit(spelling.edits, is_import=True)) if spelling else (name, Edit())

    def wrap(self, node: cst.BaseExpression, before: str, after: str) -> Edit:
        """Put code around an expression and its parentheses."""
        return Edit(self._edit.wrap(node, before, after)) if self._can_edit(node, before, after) else Edit()

    def append(self, node: cst.BaseExpression, trailer: str) -> Edit:
        """Add `.detach()` or the like to an expression, which gets parentheses if it needs them."""
        return Edit(self._edit.append(node, trailer)) if self._can_edit(node, trailer) else Edit()

    def set_keyword(self, call: cst.Call, keyword: str, code: str, position: int | None = None) -> Edit:
        """Pass `code` in place of the argument under `keyword` or at `position`, or else last as `keyword=code`.

        It can't be made if `*args` or `**kwargs` might hold the argument.
        """
        if not self._can_edit(call, keyword, code):
            return Edit()
        site = CallSite(call)
        if passed := site.value(keyword, position):
            return self.replace(passed, code)
        return Edit(self._edit.add_keyword(call, keyword, code)) if site.omits(keyword, position) else Edit()

    def remove_argument(self, node: cst.CSTNode) -> Edit:
        """Remove an argument, given as its `Arg` or its value, with its comma."""
        if not self._can_edit(node):
            return Edit()
        argument = node if isinstance(node, cst.Arg) else self._tree.parent(node)
        if not isinstance(argument, cst.Arg) or not isinstance(call := self._tree.parent(argument), cst.Call):
            return Edit()
        return Edit() if self._edit.has_comment(argument) else Edit(self._edit.remove_argument(call, argument))

    def insert_before(self, node: cst.CSTNode, code: str) -> Edit:
        """Put lines, given without indentation, above the statement that holds `node` and the comments that lead it.

        A decorator goes below those comments.
        """
        statement = self._statement_of(node, code)
        if isinstance(statement, cst.FunctionDef | cst.ClassDef) and _is_decorators(code):
            return Edit([self._edit.statements.decorate(statement, code)])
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


def _module_of(name: str, import_from: str | None) -> str | None:
    """What must be loaded for `name` to work. None stands for torch, which loads most of its submodules."""
    module = name.rpartition(".")[0]
    # From higher up, the name would go through a submodule that nothing has loaded.
    allowed = list(filter(None, (module, module.rpartition(".")[0])))
    if import_from is not None and import_from not in allowed:
        raise ValueError(f"for {name!r}, `import_from` must be {' or '.join(map(repr, allowed)) or 'left out'}")
    return None if name.startswith("torch.") and not import_from else module


def _is_decorators(code: str) -> bool:
    """Whether it is only decorators, and no whole definition that starts with one."""
    return code.startswith("@") and python_error(code) is not None


def _joined(changes: Iterable[findings.Edit]) -> tuple[findings.Edit, ...]:
    """Insertions at one point become one, in the order that they come in."""
    joined: list[findings.Edit] = []
    for change in sorted(changes, key=lambda change: change.span):
        if joined and joined[-1].span == change.span and change.span.start == change.span.end:
            joined[-1] = findings.Edit(change.span, joined[-1].content + change.content)
        else:
            joined.append(change)
    return tuple(joined)
