import libcst as cst

from torchlint.authoring import Fix, Rule
from torchlint.knowledge import layers
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.modules._initialisers import Initialisers


class MissingSuperInit(Rule):
    """A module's `__init__` that calls `super().__init__()` too late, or never.

    ## Why it matters

    `Module.__init__` makes the tables that hold a module's layers, parameters and hooks. Without them, assigning a
    layer fails at once, and a module with no layers fails when it is called or moved:

    ```text
    AttributeError: cannot assign module before Module.__init__() call
    AttributeError: 'Model' object has no attribute '_modules'
    ```

    ## Example

    ```python
    def __init__(self, width):
        self.proj = nn.Linear(width, width)
    ```

    Use instead:

    ```python
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)
    ```

    ## Not reported

    A call through the base's name, as in `nn.Module.__init__(self)`, or through a helper. Plain values that are
    assigned first. A class that a subclass, a decorator or a metaclass may initialise, as fastai's `Module` does.
    A class with neither a `forward` nor a layer, which uses nothing of `Module`. An outline, which has `...` in its
    `__init__` or no code in any method.

    ## Fix safety

    Safe, except in a class with no `forward` whose `__init__` makes no layer: a subclass may initialise that already.
    There is a fix only when the base is `nn.Module` itself and no subclass has a second base, since other bases need
    arguments.
    """

    code = "TL509"
    help = "Call `super().__init__()` first"
    needs_modules = True

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        found = self.model.scopes.inside(node).bindings.get("__init__") if node.bases else None
        function = found[-1].node if found else None
        if not isinstance(function, cst.FunctionDef) or self._starts_with_base(function):
            return
        cls, initialisers = self.model.classes.of(node), self.model.analysis(Initialisers)
        if not initialisers.is_needed(cls) or not self.model.calls.returns(function):
            return
        if initialisers.is_outline(node, function) or any(map(initialisers.may_be_done_by, function.decorators)):
            return
        calls, first_use = initialisers.calls_in(function), initialisers.first_registration(function)
        if not calls:
            if initialisers.is_used_as_module(cls) and not initialisers.may_be_done_otherwise(node, function):
                message = f"`{node.name.value}.__init__` never calls `super().__init__()`, so the module can't be used"
                self.report(function.name, message, self._fix(cls, function, None))
        elif first_use and all(self.model.cfg.is_written_before(first_use, call) for call in calls):
            self.report(
                first_use,
                f"`{node.name.value}` is given a layer or tensor before `super().__init__()` has run, which fails",
                self._fix(cls, function, calls[0]) if len(calls) == 1 else None,
                self.related(calls[0], "it is initialised here"),
            )

    def _starts_with_base(self, function: cst.FunctionDef) -> bool:
        """Whether it calls an initialiser before it first touches an attribute of `self`."""
        calls, parameters = self.tree.calls_named("__init__", function), nodes.positional_parameters(function)
        if not calls or not parameters or any(map(_is_unbound_super, self.tree.calls_named("super", function))):
            return False
        uses = self.tree.named(parameters[0].name.value, function)
        touches = (use for use in uses if isinstance(self.tree.parent(use), cst.Attribute))
        is_first = not any(self.tree.precedes(touch, calls[0]) for touch in touches)
        return is_first and self.tree.enclosing(calls[0], cst.FunctionDef) is function

    def _fix(self, cls: Class, function: cst.FunctionDef, late: cst.Call | None) -> Fix | None:
        bases = [base.name for base in cls.bases if not base.name.startswith(("abc.", "typing."))]
        statements = nodes.statements(function.body)
        if bases != [layers.MODULE] or not nodes.positional_parameters(function):
            return None
        if any(map(_is_unbound_super, self.tree.calls_named("super", function))) or (
            not late and self.model.analysis(Initialisers).is_mixed_in(cls)
        ):
            return None
        code, lines = "super().__init__()", self.edit.statements
        edits = []
        if late:
            statement = self.tree.parent(late)
            is_plain = nodes.last_name(late.func) == "__init__" and all(
                self.model.classes.class_of_self(argument.value) for argument in late.args
            )
            if statement is None or statement not in statements or not is_plain:
                return None
            code = self.tree.text(late)
            edits.append(lines.delete(statement))
        first = statements[0]
        if isinstance(first, cst.Pass):
            edits.append(self.edit.replace(first, code))
        else:
            edits.append((lines.insert_after if nodes.is_docstring(first) else lines.insert_before)(first, code))
        # With no layer to assign, it may be working today: under a subclass in another file that initialises it.
        is_base = not self.model.analysis(Initialisers).first_registration(function) and not cls.defines("forward")
        make = Fix.unsafe if is_base else Fix.safe
        return make(f"Call `{code}` first", *filter(None, edits)) if all(edits) else None


def _is_unbound_super(call: cst.Call) -> bool:
    return len(call.args) == 1
