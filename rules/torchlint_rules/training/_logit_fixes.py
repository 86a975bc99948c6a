"""Fixes that give a loss the logits, or their `log_softmax`, in place of probabilities."""

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.edits.imports import Spelling
from torchlint.findings import Edit, Fix
from torchlint.knowledge.training import Expects
from torchlint.semantic.index.use_def import Variable
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.training._losses import Probabilities


class LogitFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._edit = edit
        self._statements = edit.statements
        self._imports = edit.imports

    def instead_of(self, found: Probabilities, expects: Expects) -> Fix | None:
        """Other readers of the probabilities keep them."""
        if found.logits is None or not found.is_plain:
            return None
        if self._edit.has_comment(found.call) or CallSite(found.call).find("dtype"):
            return None
        shared = [
            binding
            for read, binding in found.variables
            if "." in binding.name or self._model.variables.uses(binding) != [read]
        ]
        if shared:
            edits = self._beside(found, found.logits, expects) if shared == [found.variables[-1][1]] else []
        elif expects is Expects.LOGITS:
            edits = self._without_activation(found, found.logits)
        else:
            edits = self._as_logarithm(found.call, found.logits, self._edit.atom_text(found.logits), found.call)
        title = "Pass the logits" if expects is Expects.LOGITS else "Use `log_softmax`"
        return Fix.unsafe(title, *edits, *self._imports.left_unused_by(edits, found.call.func)) if edits else None

    def _without_activation(self, found: Probabilities, logits: cst.BaseExpression) -> list[Edit]:
        text = self._edit.atom_text(logits)
        if (statement := self._assignment(found)) and (deletion := self._statements.delete(statement)):
            read, binding = found.variables[-1]
            if text == binding.name:
                return [deletion]
            if nodes.dotted(logits) and self._can_repeat(logits, read):
                return [self._edit.replace(read, text), deletion]
        stands_alone = isinstance(self._tree.parent(found.call), cst.Arg | cst.Assign)
        if stands_alone and "\n" not in text and not isinstance(logits, cst.NamedExpr):
            text = self._tree.text(logits)
        return [self._edit.replace(found.call, text)]

    def _beside(self, found: Probabilities, logits: cst.BaseExpression, expects: Expects) -> list[Edit]:
        """Leave the variable as it is, and give the loss something else."""
        read, binding = found.variables[-1]
        statement = self._assignment(found)
        options = (argument.value for argument in found.call.args if argument.value is not logits)
        if statement is None or not all(self._can_repeat(option, read) for option in options):
            return []
        text, edits = self._edit.atom_text(logits), []
        if not self._can_repeat(logits, read):
            text = f"{binding.name.rpartition('.')[2]}_logits"
            naming = self._statements.insert_before(statement, f"{text} = {self._tree.outer_text(logits)}")
            if naming is None or self._tree.mentions(text) or "\n" in self._tree.outer_text(logits):
                return []
            edits = [naming, Edit(self._tree.outer_span(logits), text)]
        if expects is Expects.LOGITS:
            return [*edits, self._edit.replace(read, text)]
        logarithm = self._as_logarithm(found.call, logits, text, read)
        return [*edits, *logarithm] if logarithm else []

    def _as_logarithm(self, call: cst.Call, logits: cst.BaseExpression, text: str, place: cst.CSTNode) -> list[Edit]:
        """Write at `place` the `log_softmax` that corresponds to a softmax, with `text` for its logits."""
        if layer := self._model.values.of(call.func).only(Instance):
            dim = nodes.number_value(CallSite(layer.creation).value("dim", 0)) if layer.creation else None
            return [] if dim is None else [self._edit.replace(place, f"{text}.log_softmax({dim})")]
        callee, spelling = call.func, self._imports.spell("torch.nn.functional.log_softmax", call)
        if isinstance(callee, cst.Attribute) and callee.attr.value == "softmax":
            callee, spelling = callee.attr, Spelling("log_softmax")
        if spelling is None:
            return []
        renaming = self._edit.replace(callee, spelling.text)
        if place is call:
            return [renaming, *spelling.edits]
        start, copy = self._tree.span(call).start, self._tree.text(call)
        for edit in sorted([renaming, Edit(self._tree.outer_span(logits), text)], reverse=True):
            copy = copy[: edit.span.start - start] + edit.content + copy[edit.span.end - start :]
        return [self._edit.replace(place, copy), *spelling.edits]

    def _assignment(self, found: Probabilities) -> cst.Assign | None:
        """The statement that does nothing but name the activation's result."""
        statement = self._tree.parent(found.call)
        return (
            statement if found.variables and isinstance(statement, cst.Assign) and len(statement.targets) == 1 else None
        )

    def _can_repeat(self, node: cst.BaseExpression, place: cst.CSTNode) -> bool:
        """Whether an expression, if written again at `place`, would mean the same and cost next to nothing."""
        use_def = self._model.variables
        if self._model.cfg.locate(node)[0] is not self._model.cfg.locate(place)[0] or any(
            self._tree.walk(node, cst.Call)
        ):
            return False
        variables: list[Variable] = [*self._tree.walk(node, cst.Name), *self._tree.walk(node, cst.Attribute)]
        return all(
            use_def.bindings(variable) == use_def.reaching(name, place).bindings
            for variable in variables
            if (name := nodes.dotted(variable)) and self._model.scopes.is_read(variable)
        )
