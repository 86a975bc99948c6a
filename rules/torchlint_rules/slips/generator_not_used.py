import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import draws
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes
from torchlint_rules._comments import comment_on
from torchlint_rules.slips._generators import CLASS, KEYWORD, is_draw, is_generator, omitted_keyword


class GeneratorNotUsed(Rule):
    """A function that takes a `torch.Generator`, and draws random numbers without it.

    ## Why it matters

    The caller passes a generator to get the same result each time. A draw that doesn't get it uses the global one, so
    the result changes from run to run, and nothing fails. The draw may be torch's, or that of a helper which takes a
    `generator` too.

    ## Example

    ```python
    def sample(shape, generator=None):
        return torch.randn(shape)
    ```

    Use instead:

    ```python
    def sample(shape, generator=None):
        return torch.randn(shape, generator=generator)
    ```

    ## Not reported

    The branch where the generator is None; a function that seeds the global generator, or seeds its own from a draw; a
    parameter called `generator` that is a network, an iterator or another library's; one that is named for its purpose,
    such as `mask_generator`, and is used. A draw with a comment that mentions the generator.

    ## Fix safety

    The fix passes the generator on. It is unsafe: the numbers change, and the generator must be on the device of the
    draw. There is none for `randn_like` and its kin, which older releases give no generator, or if the parameter may be
    a list of generators.
    """

    code = "TL415"
    help = "Pass `generator=generator`"
    severity = Severity.WARNING
    starts_from = (
        (
            selectors.identifiers(KEYWORD, CLASS)
            | selectors.nodes_of(cst.SimpleString).where(lambda string: CLASS in string.value)
        )
        .enclosing(cst.Param)
        .when(lambda model: model.tree.mentions("torch"))
    )

    def visit_Param(self, node: cst.Param) -> None:
        binding = self.model.scopes.binding_at(node) if self.tree.mentions("torch") else None
        if binding is None or not is_generator(self.model, binding):
            return
        if binding.name.endswith(f"_{KEYWORD}") and self.model.variables.uses(binding):
            return
        calls = self.tree.nodes(cst.Call, binding.scope.node)
        if any(self.model.call_to(call, draws.SEEDERS) for call in calls):
            return
        for call in calls:
            if (keyword := omitted_keyword(self.model, call)) and self._could_pass(binding, call):
                if any(word in comment_on(self.model, call) for word in (KEYWORD, binding.name.strip("_").lower())):
                    continue
                name = CallSite(call).name
                message = f"`{name}` draws without `{binding.name}`, so a caller's seed doesn't fix the result"
                self.report(call, message, self._fix(call, keyword, node))

    def _could_pass(self, parameter: Binding, call: cst.Call) -> bool:
        """Whether the caller's generator may be there, and the draw isn't the seed of one."""
        if parameter not in self.model.variables.reaching(parameter.name, call).bindings:
            return False
        if any(self._rules_out(condition, parameter) for condition in self.model.guards.around(call)):
            return False
        outers = (outer for outer in self.tree.ancestors(call) if isinstance(outer, cst.Call))
        return all(nodes.last_name(outer.func) != "manual_seed" for outer in outers)

    def _rules_out(self, condition: Condition, parameter: Binding) -> bool:
        """Whether it says that the generator, or something that is made of it, is missing."""
        subject, is_missing = condition.none_test() or (condition.test, not condition.holds)
        if isinstance(subject, cst.Call) and subject.args:  # `isinstance`, or a helper such as `exists`.
            is_missing &= all(nodes.last_name(kind.value) == "Generator" for kind in subject.args[1:])
            subject = subject.args[0].value
        if not is_missing or not isinstance(subject, cst.Name):
            return False
        return self.model.flow.depends_on(subject, lambda part: parameter in self.model.bindings(part))

    def _fix(self, call: cst.Call, keyword: str, parameter: cst.Param) -> Fix | None:
        annotation = self.tree.text(parameter.annotation.annotation).lower() if parameter.annotation else ""
        may_be_several = any(word in annotation for word in ("list", "sequence", "tuple"))
        is_recent = self.model.call_to(call, draws.RECENT_GENERATORS)
        if is_recent or (may_be_several and is_draw(self.model, call)):
            return None
        return Fix.unsafe("Pass the generator", *self.edit.add_keyword(call, keyword, parameter.name.value))
