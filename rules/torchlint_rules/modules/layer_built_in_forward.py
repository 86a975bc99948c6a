import libcst as cst

from torchlint.api import CallSite, Fix, Rule
from torchlint.knowledge import layers
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import Built, Constructions
from torchlint_rules.modules._fates import Fate, Fates
from torchlint_rules.modules._modes import Modes

_FUNCTIONS = {
    "torch.nn.AlphaDropout": "alpha_dropout",
    "torch.nn.FeatureAlphaDropout": "feature_alpha_dropout",
    **{f"torch.nn.Dropout{rank}": f"dropout{rank}" for rank in ("", "1d", "2d", "3d")},
}


class LayerBuiltInForward(Rule):
    """A layer with weights, or a dropout layer, that `forward` builds and then calls.

    ## Why it matters

    The layer is new on every call. Its weights are random each time, no optimizer has seen them, and no checkpoint
    holds them. A new `nn.Dropout` starts in training mode, so it stays on after `eval()`. Nothing is raised on the CPU:
    the same input just gives a different output on every call.

    ## Example

    ```python
    def forward(self, x):
        return nn.Linear(x.size(-1), 10)(x)
    ```

    Use instead:

    ```python
    def __init__(self):
        super().__init__()
        self.head = nn.LazyLinear(10)

    def forward(self, x):
        return self.head(x)
    ```

    ## Not reported

    Losses, activations, pooling and padding. A norm with neither weights nor running statistics. A layer that is built
    once, under a condition, and kept. A layer whose weights or mode are then set by hand, such as a fixed filter.
    Dropout under `if self.training`.

    ## Fix safety

    Dropout is made to follow `self.training`. That is unsafe: results in evaluation change. A layer with weights has no
    fix, since its sizes may not be known in `__init__`.
    """

    code = "TL504"
    help = "Build the layer once, in `__init__`"
    needs_modules = True

    def visit_Call(self, node: cst.Call) -> None:
        callee = node.func
        if isinstance(callee, cst.Attribute) and callee.attr.value == "forward":
            callee = callee.value
        for built in self.model.analysis(Constructions).within(callee):
            is_dropout = built.name in layers.DROPOUT_LAYERS
            if (is_dropout or self._has_state(built)) and self.model.calls.in_forward(node) and self._is_rebuilt(built):
                name = CallSite(built.call).name
                if not is_dropout:
                    self.report(built.call, f"`{name}` makes a new layer on every call, so it never learns")
                elif self._drops_in_eval(built, node):
                    message = f"`{name}` makes a new dropout layer on every call, so it stays on after `eval()`"
                    self.report(built.call, message, self._fix(built, node))

    def _has_state(self, built: Built) -> bool:
        if built.has_weights:
            return not built.is_preset and built.name not in layers.PARAMETERS
        tracks = CallSite(built.call).value("track_running_stats", 4)
        if "Norm" not in built.name or built.name not in layers.WEIGHT_SWITCHES:
            return False
        return nodes.literal(tracks) is True if tracks else "BatchNorm" in built.name

    def _is_rebuilt(self, built: Built) -> bool:
        fate = self.model.analysis(Fates).of(built.call)
        return Fate.TENDED not in fate and not (Fate.STORED in fate and self._is_conditional(built.call))

    def _is_conditional(self, call: cst.Call) -> bool:
        guards = self.model.guards
        if guards.around(call, early_exits=False) or self.tree.enclosing(call, cst.ExceptHandler):
            return True
        is_self = self.model.classes.class_of_self
        return self.model.calls.is_always_guarded(
            call, lambda condition: any(map(is_self, self.tree.walk(condition.test, cst.Name)))
        )

    def _drops_in_eval(self, built: Built, use: cst.Call) -> bool:
        rate = CallSite(built.call).value("p", 0)
        modes = self.model.analysis(Modes)
        return not (
            modes.is_chosen_by_mode(use) or modes.is_chosen_by_mode(built.call) or (rate and modes.is_off_in_eval(rate))
        )

    def _fix(self, built: Built, use: cst.Call) -> Fix | None:
        method = self.model.classes.module_method_around(built.call)
        site = self.model.call_to(built.call, _FUNCTIONS)
        if method is None or site is None:
            return None
        flag = f"{method.self_name}.training"
        function = self.edit.imports.spell(f"torch.nn.functional.{_FUNCTIONS[site.qualified]}", use)
        data = CallSite(use).value("input", 0)
        is_simple = use.func is built.call and not (
            site.has_star_args or site.has_star_kwargs or self.edit.has_comment(use)
        )
        if not is_simple or data is None or function is None or function.edits or isinstance(data, cst.GeneratorExp):
            return Fix.unsafe(f"Add `.train({flag})`", *self.edit.append(built.call, f".train({flag})"))
        rate, inplace = site.value("p", 0), site.value("inplace", 1)
        arguments = [self.tree.outer_text(each) for each in (data, rate) if each]
        arguments += [f"training={flag}", *([f"inplace={self.tree.outer_text(inplace)}"] if inplace else [])]
        return Fix.unsafe(f"Use `{function.text}`", self.edit.replace(use, f"{function.text}({', '.join(arguments)})"))
