from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, Rule, Severity
from torchlint.knowledge import layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_a_draft, is_in_disuse
from torchlint_rules.modules._constructions import Construction, constructions_within
from torchlint_rules.modules._layer_uses import goes_only_to, is_a_mere_step, may_be_used_by_others
from torchlint_rules.modules._lineage import Lineage, own_init
from torchlint_rules.modules._outsiders import Outsiders
from torchlint_rules.modules._skipped_layers import (
    has_own_rate,
    has_twin_in_its_place,
    is_a_gap_in_a_row,
    is_asked_for,
    sole_options,
)

_MOST_UNUSED = 3
"""A class with more keeps them so that its checkpoints load."""
_EXCUSES = ("unused", "not used", "never used", "checkpoint", "compat", "dummy")


class LayerNeverUsed(Rule):
    """A layer that nothing in the project uses, and that looks skipped by mistake.

    ## Why it matters

    A layer that is built and then skipped is usually a slip: `forward` calls its neighbour twice, or lost a line in a
    rewrite. The model still runs, so nothing shows it. Dropout is not applied, whatever rate is asked for. Weights take
    memory, are saved and are never trained, and `DistributedDataParallel` raises on the second step:

    ```text
    RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.
    ```

    An unused layer is reported if one that is named or built like it is called twice, as if in its place. If it is the
    only unused layer of its class, any of these signs will do too:

    - An option has no effect but to build it. Or it has no weights, and an option such as a rate goes only to it.
    - It has weights, and the layers with the numbers before and after its own are used.
    - The class is a draft: no other file names it, and the project neither saves nor loads weights.

    ## Example

    ```python
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x):
        return self.norm1(self.norm1(x).relu())
    ```

    Use instead:

    ```python
    def forward(self, x):
        return self.norm2(self.norm1(x).relu())
    ```

    ## Not reported

    A leftover with none of those signs: checkpoints still hold its weights, so it is seldom removed. A dropout whose
    rate the project always leaves at 0, or that other layers get too: from the class, from all that build it, or in a
    config that the class hands to its parts. A class in a test, or one that is abandoned, as
    [TL510](undefined-module-attribute.md#not-reported) describes.

    A layer that a base or a subclass uses, or one with weights that [any file of the project](../files.md#the-project)
    may use from outside. A class that runs its `children()`, looks layers up by computed names, or is a `Sequential`. A
    layer that is kept under two names, or was passed in. A frozen or dummy parameter, and a stub whose `forward` calls
    nothing or only raises. A layer whose call is commented out, or that a comment calls unused or kept for checkpoints.
    A class with more than three unused layers, or whose base is neither in the project nor
    [installed](../files.md#installed-libraries).

    There is no fix: only the author knows where the layer belongs, and removing it changes the keys of checkpoints.
    """

    code = "TL511"
    help = "Use the layer in `forward`, or remove it"
    needs_modules = True
    severity = Severity.WARNING

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        lineage, init = Lineage(self.model, node), own_init(self.model, node)
        if init is None or not lineage.cls.is_module or not lineage.cls.defines("forward"):
            return
        unused = list(self._unused_layers(lineage, init))
        for store, made in unused if len(unused) <= _MOST_UNUSED else ():
            if not self._looks_skipped(lineage, init, store, made, len(unused)):
                continue
            if self.model.is_a_test or is_in_disuse(self.model, node):
                return
            harm = "it never trains, and DDP fails on it" if made.has_weights else "it has no effect"
            self.report(store.node, f"`{lineage.cls.short_name}` never uses `{store.name}`, so {harm}")

    def _unused_layers(self, lineage: Lineage, init: cst.FunctionDef) -> Iterator[tuple[Binding, Construction]]:
        usages, outsiders = lineage.own_usages, Outsiders(self.model, lineage.node)
        stored = {name for usage in usages if usage.method == "__init__" for name in usage.stores}
        receiver = nodes.positional_parameters(init)[0].name.value
        unread = stored.difference(*(usage.reads for usage in usages))
        for name in () if unread == stored and self._is_stub(lineage) else unread:
            for store in filter(self._may_build, self.model.scopes.inside(init).bindings.get(f"{receiver}.{name}", ())):
                made = None if lineage.may_use(name) else self._layer_in(store, init)
                if made and not self._is_known_to_be_idle(lineage.node, store):
                    if not may_be_used_by_others(lineage, outsiders, name, made):
                        yield store, made
                    break

    def _looks_skipped(
        self, lineage: Lineage, init: cst.FunctionDef, store: Binding, made: Construction, unused: int
    ) -> bool:
        name = store.name.rpartition(".")[2]
        if has_twin_in_its_place(lineage, name, unused):
            return True
        # Several unused layers are what is left of a feature that was taken out.
        if unused > 1:
            return False
        if made.name in layers.DROPOUT_LAYERS:
            return has_own_rate(lineage, store, made, init) or is_a_draft(self.model, lineage.node)
        if is_a_gap_in_a_row(lineage, name) or is_asked_for(self.model, store, init):
            return True
        # What a layer with weights is given are sizes, which nobody sets for their effect.
        if not made.has_weights and sole_options(self.model, init, store.assigned or made.site):
            return True
        return is_a_draft(self.model, lineage.node)

    def _is_stub(self, lineage: Lineage) -> bool:
        """Tests are full of models that only need to own some weights."""
        forward = self.model.classes.function_in(lineage.cls, "forward")
        if forward is None:
            return False
        steps = (step for step in nodes.statements(forward.body) if not nodes.is_docstring(step))
        return isinstance(next(steps, None), cst.Raise) or not self.tree.nodes(cst.Call, forward.body)

    def _may_build(self, store: Binding) -> bool:
        """Most attributes that a class never reads are plain copies of arguments."""
        if store.assigned is None or nodes.literal(store.assigned) is not ...:
            return False
        root = nodes.root_name(store.assigned) if nodes.dotted(store.assigned) else None
        binding = self.model.variables.only_binding(root) if root else None
        return binding is None or not isinstance(binding.node, cst.Param)

    def _layer_in(self, store: Binding, init: cst.FunctionDef) -> Construction | None:
        assert store.assigned
        parts = constructions_within(self.model, Place(store.assigned))
        for made in sorted(parts, key=lambda part: not part.has_weights):
            if self._is_trained(made) or made.name in layers.DROPOUT_LAYERS or self._is_optional_step(made, init):
                is_sure = goes_only_to(self.model, made, store.node) and not self._is_one_choice(store.assigned, made)
                return made if is_sure else None
        return None

    def _is_one_choice(self, value: cst.BaseExpression, made: Construction) -> bool:
        """Whether a helper may as well give a layer without weights, as one for activations does beside `PReLU`."""
        choices = self.model.values.of(value).of_kind(Instance) if made.frames and made.has_weights else ()
        return any(choice.name in layers.ELEMENTWISE_LAYERS and choice.name != made.name for choice in choices)

    def _is_trained(self, made: Construction) -> bool:
        """A parameter that is made of constants alone is a dummy, which only shows the module's device."""
        if made.name not in layers.PARAMETERS:
            return made.has_weights and not (made.is_preset and not made.name)
        home = self.model.file_of(made.call)
        is_frozen = nodes.literal(CallSite(made.call).value("requires_grad", 1)) is False
        variables = map(home.variables.only_binding, home.tree.nodes(cst.Name, made.call))
        return not is_frozen and any(binding and binding.kind is not BindingKind.IMPORT for binding in variables)

    def _is_known_to_be_idle(self, node: cst.ClassDef, store: Binding) -> bool:
        """Whether its call is commented out, or a comment beside it says why it is there."""
        source = self.tree.source
        first, last, row = (source.position(at).row for at in (*self.tree.span(node), self.tree.span(store.node).start))
        comments = [(source.position(comment.start).row, source.slice(comment)) for comment in source.comments]
        nearby = " ".join(text.lower() for at, text in comments if row - 3 <= at <= row)
        is_commented_out = any(f"{store.name}(" in text for at, text in comments if first <= at <= last + 1)
        return is_commented_out or any(excuse in nearby for excuse in _EXCUSES)

    def _is_optional_step(self, made: Construction, init: cst.FunctionDef) -> bool:
        """Whether it is a layer without weights, such as a pooling layer, that an option is for."""
        if made.has_weights or made.is_preset or made.name in layers.ELEMENTWISE_LAYERS:
            return False
        return bool(sole_options(self.model, init, made.site)) and is_a_mere_step(self.model, made)
