from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, SemanticModel
from torchlint.knowledge import flows, layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.functions import Callee, method_of, named_function
from torchlint.semantic.summaries.results import holds_for_a_callee
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import Construction, constructions_at, may_cache
from torchlint_rules.modules._containers import makes_module
from torchlint_rules.modules._escapes import Escape, Escapes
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
    the same input just gives a different output on every call. A layer that an imported helper builds is reported where
    the helper is called.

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

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        self._check_calls(node)

    def visit_Lambda(self, node: cst.Lambda) -> None:
        self._check_calls(node)

    def _check_calls(self, function: Function) -> None:
        for call in self.tree.nodes(cst.Call, function.body) if self.model.calls.runs_in_forward(function) else ():
            if not _is_an_operation(self.model, call) and self.model.scopes.function_around(call) is function:
                for layer in self._made_by(call):
                    if layer.name in layers.DROPOUT_LAYERS or _has_state(layer):
                        self._check(layer)

    def _made_by(self, call: cst.Call) -> Iterator[Construction]:
        """What the call constructs: itself, or in the helpers that it runs."""
        own = [] if _runs_a_layer(self.model, call) else list(constructions_at(self.model, Place(call)))
        yield from own
        if not own and self._may_bring_a_layer(call):
            for effect in self.model.summaries.effects_of([call]).in_order:
                if effect.frame and all(frame.callee.gives_result for frame in effect.frame.chain()):
                    yield from constructions_at(self.model, Place(effect.call, frame=effect.frame))

    def _may_bring_a_layer(self, call: cst.Call) -> bool:
        """The rule sees for itself what a helper of this file does, so there only the result matters."""
        if self.model.fact(call.func, _may_build_a_layer) is False:
            return False
        helpers = [helper for helper in _helpers(self.model, call) if self._may_build(helper)]
        if not helpers or not all(map(self.tree.has, helpers)):
            return bool(helpers)
        result = self.model.values.of(call).flattened()
        return result.tensor is None or any(made.is_module for made in result.of_kind(Instance))

    def _may_build(self, helper: Function) -> bool:
        """Whether it, or a helper that it calls, constructs a layer at all. Few do."""
        seen = {helper}
        for function in (pending := [helper]):
            builds, further = self._summary(function)
            if builds:
                return True
            pending += (callee for callee in further if callee not in seen)
            seen.update(further)
        return False

    def _summary(self, function: Function) -> tuple[bool, list[Function]]:
        """Whether its own body constructs a layer, and the helpers that it calls."""
        if function not in self._summaries:
            home = self.model.file_of(function)
            calls = [call for call in home.tree.nodes(cst.Call, function.body) if not _is_an_operation(home, call)]
            builds = any(any(constructions_at(home, Place(call))) for call in calls if not _runs_a_layer(home, call))
            self._summaries[function] = builds, [*{helper: None for call in calls for helper in _helpers(home, call)}]
        return self._summaries[function]

    @cached_property
    def _summaries(self) -> dict[Function, tuple[bool, list[Function]]]:
        return {}

    def _check(self, layer: Construction) -> None:
        escapes = Escapes(self.model, layer.place)
        if Escape.ADJUSTED in escapes.anywhere or self._is_built_once(layer, escapes):
            return
        name = CallSite(layer.site).name
        for use in self._calls_of(layer, escapes):
            if layer.name not in layers.DROPOUT_LAYERS:
                self.report(layer.site, f"`{name}` makes a new layer on every call, so it never learns")
            elif self._drops_in_eval(layer, use):
                message = f"`{name}` makes a new dropout layer on every call, so it stays on after `eval()`"
                self.report(layer.site, message, None if layer.frames else self._fix(layer, use))

    def _calls_of(self, layer: Construction, escapes: Escapes) -> Iterator[cst.Call]:
        """The calls that run the layer, apart from those that are reported where a helper builds it."""
        has_local_helper = any(self.tree.has(frame.callee.function) for frame in layer.frames)
        for place in escapes.places:
            home = self.model.file_of(place.node)
            use = _call_that_runs(home, place.node)
            if use is None or (has_local_helper and all(step.node is not layer.site for step in place.trail())):
                continue
            if escapes.is_in_helper(place):
                yield from () if has_local_helper or home.in_forward(use) else [use]
            elif self._follows(layer.site, [*place.frame.chain()][-1].call if place.frame else use):
                yield use

    def _follows(self, site: cst.Call, use: cst.Call) -> bool:
        """Whether a run of `forward` that comes to `use` has built the layer anew."""
        function = self.model.scopes.function_around(site)
        if function is None or not self.tree.has(use):
            return False
        return self.tree.is_inside(use, function) or (self.model.in_forward(use) and self._always_runs(site))

    def _always_runs(self, call: cst.Call) -> bool:
        """Whether `forward` reaches it under no condition, and no cache stands in between."""

        def is_optional(node: cst.CSTNode) -> bool:
            function = self.model.scopes.function_around(node)
            is_guarded = bool(self.model.guards.around(node)) or not self.model.in_forward(node)
            return is_guarded or function is None or may_cache(function)

        return not self.model.calls.is_only_reached_by(call, is_optional)

    def _is_built_once(self, layer: Construction, escapes: Escapes) -> bool:
        """Whether it is kept, and a condition may spare later calls from building it again."""
        if Escape.STORED not in escapes.anywhere:
            return False
        steps = (layer.call, *(frame.call for frame in layer.frames))
        if layer.frames and any(self.model.file_of(step).guards.around(step) for step in steps[:-1]):
            return True
        return any(map(self._is_conditional, steps))

    def _is_conditional(self, call: cst.Call) -> bool:
        home = self.model.file_of(call)
        if home.guards.around(call, early_exits=False) or home.tree.enclosing(call, cst.ExceptHandler):
            return True
        is_self = home.classes.class_of_self
        return home.calls.is_always_guarded(
            call, lambda condition: any(map(is_self, home.tree.walk(condition.test, cst.Name)))
        )

    def _drops_in_eval(self, layer: Construction, use: cst.Call) -> bool:
        rate = CallSite(layer.call).value("p", 0)
        steps = (use, layer.call, *(frame.call for frame in layer.frames))
        if any(self.model.file_of(step).analysis(Modes).is_chosen_by_mode(step) for step in steps):
            return False
        return not (rate and self.model.file_of(rate).analysis(Modes).is_off_in_eval(rate, layer.place.frame))

    def _fix(self, layer: Construction, use: cst.Call) -> Fix | None:
        method = self.model.classes.module_method_around(layer.call)
        site = self.model.call_to(layer.call, _FUNCTIONS)
        if method is None or site is None:
            return None
        flag = f"{method.self_name}.training"
        function = self.edit.imports.spell(f"torch.nn.functional.{_FUNCTIONS[site.qualified]}", layer.call)
        data = CallSite(use).value("input", 0)
        is_simple = use.func is layer.call and not (
            site.has_star_args or site.has_star_kwargs or self.edit.has_comment(use)
        )
        if not is_simple or data is None or function is None or function.edits or isinstance(data, cst.GeneratorExp):
            return Fix.unsafe(f"Add `.train({flag})`", *self.edit.append(layer.call, f".train({flag})"))
        rate, inplace = site.value("p", 0), site.value("inplace", 1)
        arguments = [self.tree.outer_text(given) for given in (data, rate) if given]
        arguments += [f"training={flag}", *([f"inplace={self.tree.outer_text(inplace)}"] if inplace else [])]
        return Fix.unsafe(f"Use `{function.text}`", self.edit.replace(use, f"{function.text}({', '.join(arguments)})"))


def _may_build_a_layer(home: SemanticModel, name: str) -> bool | None:
    return holds_for_a_callee(home, name, lambda file, function: LayerBuiltInForward(file)._may_build(function))


def _is_an_operation(model: SemanticModel, call: cst.Call) -> bool:
    """Whether it calls a library's function, a built-in method, or a layer that its module has made."""
    if name := model.names.qualified(call.func):
        return name.startswith(("builtins.", "torch.")) and name.rpartition(".")[2].islower()
    if own := model.classes.own_attribute(call.func):
        stored = [] if own[0].defines(own[1]) else [store.assigned for store in model.classes.stores(*own)]
        return bool(stored) and all(value and makes_module(model, value) for value in stored)
    return model.calls.is_built_in_method(call.func) and named_function(model, call.func) is None


def _runs_a_layer(model: SemanticModel, call: cst.Call) -> bool:
    """Whether it plainly makes none, as `x = self.act(x)`: its result replaces its argument, or one is a tensor."""
    if model.names.qualified(call.func) or model.tree.call_of(call):
        return False
    given = [argument.value for argument in call.args if type(argument.value) is cst.Name]
    if not {binding.name for binding in model.scopes.bound_from(call)}.isdisjoint(map(nodes.dotted, given[:1])):
        return True
    bindings = (binding for name in given for binding in model.variables.bindings(name) if not binding.is_receiver)
    return any(map(model.values.evidence.is_used_as_array, bindings))


def _helpers(model: SemanticModel, call: cst.Call) -> list[Function]:
    if (own := model.classes.own_attribute(call.func)) and (method := method_of(model, *own)):
        return [method.function]
    callees = model.calls.callees(call).all if _names_a_helper(model, call.func) else ()
    return [callee.function for callee in callees if callee.gives_result]


def _names_a_helper(model: SemanticModel, callee: cst.BaseExpression) -> bool:
    """Most calls in `forward` go to torch, to a tensor's methods or to layers. This rules them out cheaply."""
    if isinstance(callee, cst.Name) and not model.names.qualified(callee):
        return bool(model.values.of(callee).every(Callee))
    return named_function(model, callee) is not None


def _has_state(layer: Construction) -> bool:
    if layer.has_weights:
        return not layer.is_preset and layer.name not in layers.PARAMETERS
    if "Norm" not in layer.name or layer.name not in layers.WEIGHT_SWITCHES:
        return False
    tracks = CallSite(layer.call).value("track_running_stats", 4)
    return nodes.literal(tracks) is True if tracks else "BatchNorm" in layer.name


def _call_that_runs(model: SemanticModel, module: cst.BaseExpression) -> cst.Call | None:
    if method := model.tree.method_call_on(module):
        return method[1] if method[0] in ("forward", "__call__") else None
    if checkpoint := model.call_to(model.tree.call_given(module), flows.CHECKPOINTS):
        return checkpoint.node if checkpoint.node.args[0].value is module else None
    return model.tree.call_of(module)
