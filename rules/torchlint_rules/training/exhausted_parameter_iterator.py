import libcst as cst

from torchlint.authoring import Fix, Rule, SemanticModel, selectors
from torchlint.knowledge import training
from torchlint_rules.training._iterators import LAZY, Iterators

_TAKE_PARAMETERS = training.CLIPS | training.OPTIMIZERS


def _names_parameters(model: SemanticModel) -> bool:
    return any(map(model.tree.mentions, training.PARAMETER_ITERATORS))


class ExhaustedParameterIterator(Rule):
    """An iterator over a model's parameters that is used more than once.

    ## Why it matters

    `parameters()` gives a generator, and `filter`, `chain` and generator expressions give iterators too. The first use
    empties it, and every later one sees no parameters: nothing is clipped, frozen or counted. Mostly that is silent.
    With luck there is one of these:

    ```text
    ValueError: optimizer got an empty parameter list
    UserWarning: `parameters` is an empty generator, no gradient clipping will occur.
    ```

    ## Example

    ```python
    def train(model, batches):
        params = model.parameters()
        optimizer = torch.optim.SGD(params, lr=0.1)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            nn.utils.clip_grad_norm_(params, 1.0)
            optimizer.step()
    ```

    Use instead:

    ```python
    def train(model, batches):
        params = list(model.parameters())
        optimizer = torch.optim.SGD(params, lr=0.1)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            nn.utils.clip_grad_norm_(params, 1.0)
            optimizer.step()
    ```

    ## Not reported

    Uses on branches that exclude each other, a variable that is bound again in between, and code that takes only some
    of the items: `next`, `islice`, `tee`, or a loop with a `break` or `return`.

    ## Fix safety

    The fix makes a list. It is unsafe because the later uses start to work, which changes what the model learns. There
    is no fix when `next` is called on the variable too.
    """

    code = "TL605"
    help = "Keep a list: `list(model.parameters())`"
    starts_from = selectors.calls_named(training.PARAMETER_ITERATORS, training.CLIPS, training.OPTIMIZERS) | (
        selectors.calls_named(LAZY) | selectors.nodes_of(cst.GeneratorExp)
    ).when(_names_parameters)

    def visit_Call(self, node: cst.Call) -> None:
        if site := self.model.call_to(node, _TAKE_PARAMETERS):
            parameters = site.value("params", 0) or site.value("parameters")
            for call in self.model.analysis(Iterators).helper_calls_behind(parameters) if parameters else ():
                self._check(call)
        else:
            self._check_maker(node)

    def visit_GeneratorExp(self, node: cst.GeneratorExp) -> None:
        self._check_maker(node)

    def _check_maker(self, node: cst.BaseExpression) -> None:
        """One that is used up where it is made has no second use."""
        if self.model.flow.goes_on(node) and self.model.analysis(Iterators).is_over_parameters(node):
            self._check(node)

    def _check(self, maker: cst.BaseExpression) -> None:
        while isinstance(choice := self.tree.parent(maker), cst.IfExp) and choice.test is not maker:
            maker = choice
        if reuse := self.model.analysis(Iterators).reuse(maker):
            self.report(
                maker,
                f"`{reuse.name}` is an iterator, so it is empty after its first use",
                None if reuse.needs_iterator else self._make_list(maker),
                self.related(self.model.flow.in_this_file(reuse.place).node, "it is used again here"),
            )

    def _make_list(self, value: cst.BaseExpression) -> Fix:
        if isinstance(value, cst.GeneratorExp):
            return Fix.unsafe("Make it a list", self.edit.insert(self.tree.outer_span(value).start, "list"))
        return Fix.unsafe("Make it a list", *self.edit.wrap(value, "list(", ")"))
