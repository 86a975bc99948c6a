import itertools

import libcst as cst

from torchlint.api import Fix, Rule, selectors
from torchlint.knowledge import training
from torchlint.semantic.index.scopes import Binding
from torchlint_rules.training._holders import Holders
from torchlint_rules.training._iterators import Consumption, Iterators
from torchlint_rules.training._passes import Passes

# Uses are compared in pairs.
_MOST_USES = 30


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
    of the items: `next`, `islice`, `tee`, or a loop with a `break`.

    ## Fix safety

    The fix makes a list. It is unsafe because the later uses start to work, which changes what the model learns. There
    is no fix when `next` is called on the variable too.
    """

    code = "TL605"
    help = "Keep a list: `list(model.parameters())`"
    starts_from = selectors.calls_named(training.PARAMETER_ITERATORS).enclosing(cst.Assign, cst.AnnAssign)

    def visit_Assign(self, node: cst.Assign) -> None:
        self._check(node.targets[0].target, node.value)

    def visit_AnnAssign(self, node: cst.AnnAssign) -> None:
        if node.value:
            self._check(node.target, node.value)

    def _check(self, target: cst.BaseExpression, value: cst.BaseExpression) -> None:
        binding = (
            self.model.scopes.binding_at(target) if self.model.analysis(Iterators).is_over_parameters(value) else None
        )
        if binding is None:
            return
        taken = {
            read: self.model.analysis(Iterators).consumption(read)
            for read in self.model.analysis(Holders).reads(binding)
        }
        drains = [read for read, amount in taken.items() if amount is Consumption.ALL][:_MOST_USES]
        stepped = [read for read in taken if self.model.call_to(self.tree.call_given(read), "builtins.next")]
        uses = [read for read, amount in taken.items() if amount > Consumption.NONE and read not in stepped]
        pairs = itertools.product(drains, uses[:_MOST_USES])
        if late := next((second for first, second in pairs if self._follows(first, second, binding)), None):
            self.report(
                value,
                f"`{binding.name}` is an iterator, so it is empty after its first use",
                None if stepped else self._make_list(value),
                self.related(late, "it is used again here"),
            )

    def _follows(self, first: cst.BaseExpression, second: cst.BaseExpression, binding: Binding) -> bool:
        _flow, repetition = self.model.variables, self.model.loops
        (graph, step), (other_graph, other_step) = self.model.cfg.locate(first), self.model.cfg.locate(second)
        rebindings = [
            each.node for each in binding.scope.bindings[binding.name] if self.model.cfg.locate(each.node)[0] is graph
        ]
        if any(self.model.cfg.locate(each)[1] is step for each in rebindings):
            return False
        if first is second:
            if self.model.analysis(Passes).runs_for_each_item(first):
                return True
            loops = repetition.loops_around(first)
            is_repeated = bool(loops) and self.model.cfg.can_reach(first, first, rebindings)
            return is_repeated and not self.model.analysis(Passes).may_run_once(first, loops[0])
        if self.model.guards.exclude_each_other(first, second):
            return False
        if graph is not other_graph:
            # What is used up where it is made is empty in every other function.
            return graph is self.model.cfg.locate(binding.node)[0] and len(self.model.bindings(second)) == 1
        if step is other_step:
            return self.tree.precedes(first, second)
        return repetition.follows(first, second, rebindings)

    def _make_list(self, value: cst.BaseExpression) -> Fix:
        if isinstance(value, cst.GeneratorExp):
            return Fix.unsafe("Make it a list", self.edit.insert(self.tree.outer_span(value).start, "list"))
        return Fix.unsafe("Make it a list", *self.edit.wrap(value, "list(", ")"))
