from collections.abc import Iterator
from functools import partial
from itertools import chain

import libcst as cst

from torchlint.authoring import CallSite, Rule, SemanticModel, Severity, selectors
from torchlint.knowledge.layers import MODULE, PARAMETER_CONTAINERS, WEIGHTED_LAYERS
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.resolve.classes import Class
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._disuse import has_checkpoints_elsewhere
from torchlint_rules.modules._constructions import is_in_a_field
from torchlint_rules.modules._globs import matches
from torchlint_rules.modules._lineage import Lineage
from torchlint_rules.modules._outsiders import FEW_FILES, MOST_FILES, Outsiders, foreign_attributes
from torchlint_rules.modules._writes import WALKS, may_be_filled_later, may_fill, may_fill_by_name, walks_that_fill

_PARAMETER = "torch.nn.Parameter"
_MAKE_WEIGHTS = WEIGHTED_LAYERS | {_PARAMETER}
_EMPTY = names("empty empty_like empty_strided", "torch.")
_LEGACY = names("Tensor FloatTensor DoubleTensor HalfTensor cuda.FloatTensor", "torch.")
_SETUP_METHODS = ("__init__", "reset", "_reset", "init", "_init")
_FILL_ALL_LAYERS = ("init_weights", "post_init")
"""In transformers and mmengine, they go through all the layers of a model."""
_RESETTERS = names("reset_parameters _reset_parameters init_weights")
_TAKE_SIZES = _EMPTY | _LEGACY | WEIGHTED_LAYERS


class UninitialisedParameter(Rule):
    """A parameter that is made of uninitialised memory, and that nothing fills.

    ## Why it matters

    `torch.empty(n)` and `torch.Tensor(n)` take memory without writing to it. Fresh memory is often all zeros, so the
    model seems to work. Used memory holds anything, huge numbers and NaN too, so training fails now and then, and no
    seed makes it repeat. The members of a `ParameterList` or `ParameterDict` are checked too.

    It is a warning, because loading a checkpoint hides the bug for as long as the checkpoint has that parameter.

    ## Example

    ```python
    def __init__(self, width):
        super().__init__()
        self.token = nn.Parameter(torch.empty(1, width))
    ```

    Use instead:

    ```python
    def __init__(self, width):
        super().__init__()
        self.token = nn.Parameter(torch.empty(1, width))
        nn.init.normal_(self.token, std=0.02)
    ```

    ## Not reported

    A parameter that the class, a base, a subclass or [the rest of the project](../files.md#the-project) may fill or
    replace: by name, as `_init_weights` does, in whichever module has it, or in a loop over `parameters()`. A
    `reset_parameters` counts only if something calls it. A parameter that is frozen, is never read, has no elements, is
    on `meta` or is in a test. A class whose weights it or its builder loads, that is a part of a model that a library
    initialises, or whose base is neither in the project nor [installed](../files.md#installed-libraries).

    A file that gives no weight at all a first value, as layers for inference don't, if other files use checkpoints.

    There is no fix: zeros suit a bias, but would stop many weights from learning.
    """

    code = "TL512"
    help = "Fill it with a function of `nn.init`, or start from `torch.zeros` or `torch.randn`"
    needs_modules = True
    severity = Severity.WARNING
    starts_from = selectors.calls_to(_PARAMETER)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _PARAMETER)
        data = call.value("data", 0) if call else None
        if call is None or data is None or nodes.literal(call.value("requires_grad", 1)) is False:
            return
        if self.model.is_a_test:
            return
        if not self.model.flow.only_comes_from(data, self._is_uninitialised, fields=False):
            return
        memory = self.model.flow.sources(data, fields=False)[0]
        search = self.model.flow.forward(memory, fields=False, through=self._into_parameter, skip=is_in_a_field)
        places = list(search)
        values = [place.node for place in places if not place.path]
        used = (value for value in values if not self._container_given(value))
        if not search.is_complete or any(may_fill(self.model.file_of(value), value) for value in used):
            return
        kept = self._keepers(values) or self._keepers([place.node for place in places])
        owners = [(cls.node, name) for cls, name in kept if cls.is_module and cls.node]
        if len(owners) < len(kept) or any(self._may_be_filled(owner, name) for owner, name in owners):
            return
        name = next((name for owner, name in owners if self._is_read(owner, name)), None)
        if name and (self._starts_some_weights() or not has_checkpoints_elsewhere(self.model)):
            self.report(node, f"Nothing fills `self.{name}`, so it starts as whatever was in memory, even NaN")

    def _starts_some_weights(self) -> bool:
        """A file that gives no weight at all a value has not forgotten one: its layers are for checkpoints."""
        calls = filter(None, (self.model.call_to(call, _MAKE_WEIGHTS) for call in self.tree.nodes(cst.Call)))
        contents = (call.value("data", 0) if call.qualified == _PARAMETER else None for call in calls)
        is_empty = partial(self.model.flow.only_comes_from, accepts=self._is_uninitialised, fields=False)
        has_initialiser = any(map(self.tree.mentions, ("init", *_RESETTERS)))
        return has_initialiser or not all(data and is_empty(data) for data in contents)

    def _keepers(self, values: list[cst.BaseExpression]) -> list[tuple[Class, str]]:
        """The attributes that are given any of them."""
        return list(
            dict.fromkeys(own for value in values if self.tree.has(value) for own in self._attributes_given(value))
        )

    def _is_uninitialised(self, place: Place) -> bool:
        home = self.model.file_of(place.node)
        call = home.call_to(place.node, _EMPTY | _LEGACY)
        if call is None or home.flow.literal(call.value("device")) == "meta":
            return False
        sizes = [argument for argument in call.node.args if not argument.keyword]
        dimensions = [part.value for size in sizes for part in getattr(size.value, "elements", [size])]
        if not sizes or any(home.values.of(dimension).literal == 0 for dimension in dimensions):
            return False
        # `torch.Tensor(width)` is uninitialised, but `torch.Tensor(values)` is a copy.
        return call.qualified in _EMPTY or len(sizes) > 1 or bool(sizes[0].star) or _is_size(home, sizes[0].value)

    def _into_parameter(self, place: Place) -> Iterator[Place]:
        home = self.model.file_of(place.node)
        if call := home.call_to(home.tree.call_given(place.node), PARAMETER_CONTAINERS if place.path else _PARAMETER):
            yield place.then(call.node)

    def _container_given(self, value: cst.BaseExpression) -> tuple[Class, str] | None:
        """The attribute, for `self.name.append(value)`."""
        taker = self.tree.call_given(value) if self.tree.has(value) else None
        if taker and isinstance(taker.func, cst.Attribute) and taker.func.attr.value == "append":
            return self.model.classes.own_attribute(taker.func.value)
        return None

    def _attributes_given(self, value: cst.BaseExpression) -> Iterator[tuple[Class, str]]:
        own_attribute = self.model.classes.own_attribute
        yield from filter(None, (own_attribute(binding.node) for binding in self.model.scopes.bound_from(value)))
        yield from filter(None, [self._container_given(value)])
        call = self.tree.call_given(value)
        if call and (own := own_attribute(call.func)) and own[1] == "register_parameter":
            name = self.model.flow.literal(CallSite(call).value("name", 0))
            yield from [(own[0], name)] if isinstance(name, str) else ()

    def _is_read(self, owner: cst.ClassDef, name: str) -> bool:
        """What a dummy or a leftover holds doesn't matter."""
        outsiders = Outsiders(self.model, owner)
        takers = [self.tree.call_given(read) for read in self.model.classes.reads(self.model.classes.of(owner), name)]
        if takers and all(self.model.call_to(taker, "builtins.len") for taker in takers):
            return False
        return (
            Lineage(self.model, owner).may_use(name)
            or outsiders.any_subclass(lambda subclass: subclass.may_use(name))
            or outsiders.any_file(
                Mention.ATTRIBUTE, name, lambda file: any(foreign_attributes(file, name)), most_strangers=FEW_FILES
            )
        )

    def _is_built_to_be_loaded(self, owner: cst.ClassDef) -> bool:
        """Whether a function of the file builds it, and loads a checkpoint into it."""
        builders = map(self.model.scopes.function_around, self.tree.calls_named(owner.name.value))
        return any(builder and self.tree.calls_named("load_state_dict", builder) for builder in builders)

    def _may_be_filled(self, owner: cst.ClassDef, name: str) -> bool:
        def fills_it(file: SemanticModel) -> bool:
            reads = () if file.is_a_test else foreign_attributes(file, name)
            return any(may_be_filled_later(file, read) for read in reads)

        def fills_all(file: SemanticModel) -> bool:
            return not file.is_a_test and any(walks_that_fill(file))

        def fills_its_parts(holder: Lineage) -> bool:
            return any(any(walks_that_fill(file, node)) for file, node in holder.model.class_sources(holder.cls))

        def fills_what_has_it(file: SemanticModel) -> bool:
            return may_fill_by_name(file, name)

        def is_filled_in(lineage: Lineage) -> bool:
            return lineage.whole is None or any(may_run(lineage, method) for method in _fillers(lineage, name))

        def may_run(lineage: Lineage, method: str) -> bool:
            if method not in _RESETTERS or lineage.may_use(method) or any(foreign_attributes(self.model, method)):
                return True
            is_called_below = outsiders.any_subclass(lambda subclass: subclass.may_use(method))
            return is_called_below or outsiders.is_mentioned(method, Mention.ATTRIBUTE)

        outsiders = Outsiders(self.model, owner)
        return (
            is_filled_in(Lineage(self.model, owner))
            or self._is_built_to_be_loaded(owner)
            or outsiders.any_subclass(is_filled_in)
            or outsiders.any_file(Mention.ATTRIBUTE, name, fills_it, most_strangers=FEW_FILES)
            or outsiders.any_file(Mention.STRING, name, fills_what_has_it, most_strangers=MOST_FILES)
            or any(outsiders.any_file(Mention.CALLED, start, _has_library_fill_layers) for start in _FILL_ALL_LAYERS)
            or any(outsiders.any_file(Mention.ATTRIBUTE, walk, fills_all, most_strangers=FEW_FILES) for walk in WALKS)
            or outsiders.any_holder(fills_its_parts)
        )


def _has_library_fill_layers(file: SemanticModel) -> bool:
    """Whether a model calls an initialiser that it inherits from an installed library."""
    calls = (call for name in _FILL_ALL_LAYERS for call in file.tree.calls_named(name))
    methods = filter(None, (file.classes.own_attribute(call.func) for call in calls))
    return any(not cls.defines(name) for cls, name in methods)


def _is_size(file: SemanticModel, node: cst.BaseExpression) -> bool:
    """A number, or a variable that is one of several sizes in some other call."""
    uses = (use for binding in file.bindings(node) for use in file.reads(binding))
    takers = filter(None, (file.call_to(file.tree.call_given(use), _TAKE_SIZES) for use in uses))
    return file.values.of(node).is_just(Primitive.NUMBER) or any(len(call.positional) > 1 for call in takers)


def _fillers(lineage: Lineage, name: str) -> Iterator[str]:
    """The methods of a class and its ancestors that may fill or replace a parameter."""
    for file, node in lineage.model.class_sources(lineage.cls):
        reads = (read for read in file.tree.attributes_named(name, node) if may_be_filled_later(file, read))
        methods = map(file.classes.method_around, chain(reads, walks_that_fill(file, node)))
        yield from (method.name for method in methods if method)
    for usage in lineage.usages:
        is_replaced = name in usage.stores and usage.method != "__init__"
        is_looked_up = matches(name, usage.gets) and usage.method.startswith(_SETUP_METHODS)
        if is_replaced or is_looked_up or ("load_state_dict" in usage.reads and usage.method == "__init__"):
            yield usage.method
    # Some of torch's layers reset all their parameters, and `_init_weights` in libraries knows the two usual names.
    is_layer = not lineage.cls.outside_bases.isdisjoint(WEIGHTED_LAYERS)
    if is_layer or (name in ("weight", "bias") and lineage.cls.outside_bases != {MODULE}):
        yield "__init__"
