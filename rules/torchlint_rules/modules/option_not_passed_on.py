from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, Edit, Fix, Rule, Severity, selectors
from torchlint.knowledge.layer_members import layer
from torchlint.knowledge.layers import WEIGHT_SWITCHES
from torchlint.knowledge.tables import names
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import is_super, method_of
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._comments import comment_on
from torchlint_rules._disuse import is_in_disuse
from torchlint_rules.modules._demand import is_wanted
from torchlint_rules.modules._lineage import Lineage
from torchlint_rules.modules._outsiders import Outsiders, foreign_attributes
from torchlint_rules.modules._stand_ins import stands_in_for, stored_in_its_place

_PLACEMENT = names("device dtype")
"""A model is usually moved after it is built."""
_GEOMETRY = names("stride padding dilation")
"""They are not meant for a pointwise convolution."""
_KERNEL = names("kernel_size dilation")
_OWN_PADDING = names("pad constantpad1d constantpad2d constantpad3d zeropad1d zeropad2d zeropad3d")
"""Words in the names of a class that pads its input itself."""
_ADMISSIONS = ("unused", "not used", "ignored", "compat", "deprecated")
"""Words in a comment on a parameter that is known to do nothing."""
_MOST_IGNORED = 3
"""A constructor that ignores more takes its signature from somewhere else, unless it has pasted it into a call."""
_SEES_ALL_ARGUMENTS = names("locals vars save_hyperparameters store_attr currentframe _getframe eval exec")


class _Slot(NamedTuple):
    """A call of a constructor that takes the option, with the literal that it gets instead, if any."""

    call: cst.Call
    literal: cst.BaseExpression | None


class OptionNotPassedOn(Rule):
    """A constructor ignores an argument that was meant for its base or for one of its layers.

    ## Why it matters

    The caller sets the option and gets the default, without a word. An experiment that varies it compares a model with
    itself. An argument that is only stored, under a name that the class never reads, is ignored just as well.

    The same goes for an argument that is never read while its like-named neighbour is read twice in the same way, as
    when `range(pre_layers)` stands where `range(post_layers)` should. And for one whose attribute gets another
    argument, or a copy of the default: `self.alpha = beta`, `self.alpha = 0.5`.

    ## Example

    ```python
    def __init__(self, width, bias=True):
        super().__init__()
        self.proj = nn.Linear(width, width)
    ```

    Use instead:

    ```python
    def __init__(self, width, bias=True):
        super().__init__()
        self.proj = nn.Linear(width, width, bias=bias)
    ```

    ## Not reported

    An option that stays at its default wherever the project builds the class, not counting tests. With no such call in
    sight, it is reported only if a docstring names it, or the class is exported, is its file's main one or is a
    [draft](layer-never-used.md#why-it-matters). One that other files only hand down from their own settings, unless a
    docstring names it or the class is exported. A class that is in a test, or is abandoned as
    [TL510](undefined-module-attribute.md#not-reported) describes. A stored option that other code may read. A
    constructor that swallows `**kwargs`, and so takes whatever a factory gives it.

    An unused argument that nothing takes, or one that is `device` or `dtype`, starts with `_`, is deleted or has a
    comment that calls it unused. A layer that is given some other value on purpose. A constructor that calls
    `save_hyperparameters` or `locals()`, or has a decorator, such as `register_to_config`, that does more than
    deprecate. One that shares its signature with another class, to be interchangeable with it, or that ignores more
    than three arguments, but for those whose defaults it passes on as literals. The `padding` of a class that pads its
    input itself, and the `padding_idx` of an embedding of positions, or of one with its own `forward`. A template,
    which a file beside it says it was generated from.

    ## Fix safety

    Unsafe: the model changes for every caller who sets the option, and so may the keys of its checkpoints. There is no
    fix for a neighbour that is passed twice, for a stored option that the base takes, for a layer's `kernel_size` or
    `dilation`, whose padding may have to change too, or for a list that may hold a value for each layer.
    """

    code = "TL513"
    help = "Pass the argument on, or remove it"
    needs_modules = True
    severity = Severity.WARNING
    starts_from = selectors.functions_named("__init__")

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        is_plain = node.name.value == "__init__" and all(map(_only_deprecates, node.decorators))
        method = self.model.classes.method(node) if is_plain else None
        if method is None or not method.owner.is_module or (owner := method.owner.node) is None:
            return
        options = [param for param in nodes.parameters(node)[1:] if not param.star and param.name.value[0] != "_"]
        retired = {text.raw_value for applied in node.decorators for text in self.tree.nodes(cst.SimpleString, applied)}
        options = [param for param in options if param.name.value not in retired]
        uses = {param: self._reads(param.name.value, node) for param in options}
        for param, reads in uses.items():
            name = param.name.value
            if (reads and not self._is_only_stored(reads, owner)) or self._is_needless(name, owner):
                continue
            if self._has_excuse(node, owner):
                return
            if any(word in comment_on(self.model, param) for word in _ADMISSIONS):
                continue
            is_one_of_many = list(uses.values()).count([]) > _MOST_IGNORED
            if is_one_of_many and not any(slot.literal for slot in self._slots(node, method.owner, param)):
                continue
            message = f"`{owner.name.value}` ignores `{name}`"
            if not reads and (stand_in := stored_in_its_place(self.model, node, method.owner, param)):
                if not self._is_never_run(owner):
                    self._report_stand_in(owner, node, param, stand_in)
                continue
            slots = list(self._slots(node, method.owner, param))
            twin = None if slots or reads else self._twin(node, param, options)
            if (slots or twin) and self._is_never_run(owner):
                return
            if slots and not is_wanted(self.model, owner, node, param):
                continue
            if slots and reads and self._is_read_outside(name, owner):
                continue
            if slots:
                call = slots[0].call
                is_base = nodes.last_name(call.func) == "__init__"
                callee = "its base" if is_base else f"`{CallSite(call).name}`"
                # A base may only store it too.
                fix = None if is_base and reads else self._fix(slots, param)
                related = self.related(call, f"`{name}` is not passed here")
                self.report(param.name, f"{message}, though {callee} takes it, so it has no effect", fix, related)
            elif twin:
                related = self.related(twin, f"`{name}` may be meant here")
                self.report(param.name, f"{message} and reads `{twin.value}` twice, so it has no effect", None, related)

    def _report_stand_in(
        self, owner: cst.ClassDef, init: cst.FunctionDef, param: cst.Param, value: cst.BaseExpression
    ) -> None:
        name = param.name.value
        if nodes.literal(value) is ... or is_wanted(self.model, owner, init, param):
            message = f"`{owner.name.value}` ignores `{name}`, and stores `{self.tree.text(value)}` under its name"
            fix = Fix.unsafe(f"Store `{name}`", self.edit.replace(value, name))
            self.report(param.name, message, fix, self.related(value, f"`{name}` may be meant here"))

    def _is_never_run(self, owner: cst.ClassDef) -> bool:
        """Or only by a test, where an option is seldom more than a part of a signature."""
        return self.model.is_a_test or Outsiders(self.model, owner).is_template() or is_in_disuse(self.model, owner)

    def _is_read_outside(self, name: str, owner: cst.ClassDef) -> bool:
        """As the weight of a loss is, by the model that adds it up."""
        outsiders = Outsiders(self.model, owner)
        is_read = outsiders.any_file(Mention.ATTRIBUTE, name, lambda file: any(foreign_attributes(file, name)))
        return is_read or outsiders.any_subclass(lambda subclass: subclass.may_use(name))

    def _is_needless(self, name: str, owner: cst.ClassDef) -> bool:
        """Whether the class does the option's job in its own way."""
        if name == "padding":
            words = (word for found in self.tree.nodes(cst.Name, owner) for word in found.value.lower().split("_"))
            return not _OWN_PADDING.isdisjoint(words)
        if name == "padding_idx":
            cls = self.model.classes.of(owner)
            return "torch.nn.Embedding" in cls.outside_bases and "forward" in cls.members
        return name in _PLACEMENT

    def _reads(self, name: str, function: cst.FunctionDef | cst.Lambda) -> list[cst.Name]:
        file = self.model.file_of(function)
        return list(filter(file.scopes.is_read, file.tree.named(name, function.body)))

    def _acts_on(self, name: str, init: cst.FunctionDef | cst.Lambda) -> bool:
        """Whether a constructor does more with an argument than keep it where neither its file nor this one looks."""
        file = self.model.file_of(init)
        reads = self._reads(name, init)
        stores = [binding.node for read in reads for binding in file.scopes.bound_from(read)]
        if len(stores) != len(reads) or any(nodes.dotted(store) != f"self.{name}" for store in stores):
            return True
        mentions = ((home, mention) for home in (file, self.model) for mention in home.tree.attributes_named(name))
        return bool(reads) and any(not home.scopes.binding_at(mention) for home, mention in mentions)

    def _is_only_stored(self, reads: list[cst.Name], owner: cst.ClassDef) -> bool:
        """Under its own name, which the file and the bases then never read."""
        name = reads[0].value
        mentions = self.tree.attributes_named(name) if len(reads) == 1 else ()
        targets = [binding.node for binding in self.model.scopes.bound_from(reads[0])] if mentions else ()
        is_unread = bool(targets) and targets == list(self.tree.attributes_named(name, owner))
        is_unread = is_unread and all(map(self.model.classes.own_attribute, targets))
        is_unread = is_unread and not self.model.classes.of(owner).defines(name)  # A property acts on the store.
        return is_unread and not Lineage(self.model, owner).may_use(name)

    def _has_excuse(self, init: cst.FunctionDef, owner: cst.ClassDef) -> bool:
        """Whether it may see its arguments unnamed, or takes them only to be interchangeable with another class."""
        if any(self.tree.named(name, init) for name in _SEES_ALL_ARGUMENTS):
            return True
        rest = init.params.star_kwarg
        if rest and not self._reads(rest.name.value, init):
            return True  # It swallows whatever a factory gives to all the classes of its kind.
        mentions = [name for name in self.tree.named(owner.name.value) if not self.tree.is_inside(name, owner)]
        if mentions and all(map(self.tree.call_of, mentions)):
            return False
        others = (other for other in self.tree.nodes(cst.FunctionDef) if not self.tree.is_inside(other, owner))
        bases = (self.model.classes.function_in(base, "__init__") for base in self.model.classes.of(owner).mro)
        return any(_signature(other) == _signature(init) for other in set(others).difference(bases))

    def _slots(self, init: cst.FunctionDef, owner: Class, param: cst.Param) -> Iterator[_Slot]:
        name = param.name.value
        for call in self.tree.walk(init.body, cst.Call, nested=False):
            is_taken, position = self._place_of(name, call, owner)
            site = CallSite(call)
            if name in _GEOMETRY and nodes.literal(site.value("kernel_size", 2)) == 1:
                continue
            if name == "padding_idx" and self._is_a_table_of_positions(call):
                continue
            if position is not None and _passes_self(call):
                position += 1
            # A base that can't be read still takes what it is given by name.
            is_taken |= nodes.last_name(call.func) == "__init__" and owner.has_unknown_base and bool(site.find(name))
            if is_taken and self._omits(site, name, position, init):
                yield _Slot(call, None)
            elif is_taken and (given := site.value(name)) and stands_in_for(param, self.model.flow.literal(given)):
                yield _Slot(call, given)

    def _omits(self, site: CallSite, name: str, position: int | None, init: cst.FunctionDef) -> bool:
        """The constructor's own `**kwargs` can't hold what it takes by name, unless it adds that."""
        rest, spread = init.params.star_kwarg, [argument for argument in site.node.args if argument.star]
        reads = self._reads(rest.name.value, init) if rest else []
        if spread and all(argument.star == "**" and reads == [argument.value] for argument in spread):
            return site.find(name, position) is None
        return site.omits(name, position)

    def _is_a_table_of_positions(self, call: cst.Call) -> bool:
        """The index of the padding token means nothing there."""
        targets = (binding.name.rpartition(".")[2] for binding in self.model.scopes.bound_from(call))
        return any(word.startswith("pos") for target in targets for word in target.split("_"))

    def _place_of(self, name: str, call: cst.Call, owner: Class) -> tuple[bool, int | None]:
        """Whether a call is of a constructor that takes an argument and reads it, and at which position.

        An option called `bias` is seldom meant for a norm.
        """
        receiver = getattr(call.func, "value", None)
        if nodes.last_name(call.func) == "__init__" and isinstance(receiver, cst.Call) and is_super(receiver):
            after = self.model.classes.resolve(receiver.args[0].value) if receiver.args else owner
            lineage = owner.mro[owner.mro.index(after) + 1 :] if after and after in owner.mro else ()
        elif receiver and nodes.last_name(call.func) == "__init__":
            base = self.model.classes.resolve(receiver) if nodes.dotted(receiver) else None
            lineage = base.mro if base and base in owner.mro else ()
        else:
            made = self.model.classes.resolve(call.func) if nodes.dotted(call.func) else None
            lineage = made.mro if made and made.is_module else ()
        cls = next((cls for cls in lineage if cls.is_outside or "__init__" in cls.members), None)
        if cls and (known := layer(cls.name)) and name in known.parameters:
            return not (name == "bias" and cls.name in WEIGHT_SWITCHES), known.parameters.index(name)
        init = method_of(self.model, cls, "__init__") if cls else None
        for param in nodes.parameters(init.function) if init else ():
            if init and param.name.value == name and not param.star and self._acts_on(name, init.function):
                return True, init.position_of(param)
        return False, None

    def _fix(self, slots: list[_Slot], param: cst.Param) -> Fix | None:
        name = param.name.value
        if any(self._may_not_fit(slot, param) for slot in slots):
            return None
        return Fix.unsafe(f"Pass `{name}` on", *(edit for slot in slots for edit in self._passing(slot, name)))

    def _may_not_fit(self, slot: _Slot, param: cst.Param) -> bool:
        """A layer's padding must go with its kernel, and a list of values may hold one for each layer."""
        if slot.literal or nodes.last_name(slot.call.func) == "__init__":
            return False
        is_for_each = isinstance(param.default, cst.List | cst.Tuple) and self.model.loops.loops_around(slot.call)
        return bool(is_for_each) or param.name.value in _KERNEL

    def _passing(self, slot: _Slot, name: str) -> tuple[Edit, ...]:
        if slot.literal:
            return (self.edit.replace(slot.literal, name),)
        return self.edit.add_keyword(slot.call, name, name)

    def _twin(self, init: cst.FunctionDef, param: cst.Param, options: list[cst.Param]) -> cst.Name | None:
        """Of two like uses of a neighbour of the same kind, the one that stands where `param` should."""
        at = options.index(param)
        for neighbour in options[max(at - 1, 0) : at + 2]:
            word = self._distinguishing_word(neighbour, param)
            reads = self._reads(neighbour.name.value, init) if word else ()
            calls = [self.tree.enclosing(read, cst.Call) for read in reads]
            callees = {call and nodes.dotted(call.func) for call in calls}
            if len(reads) == 2 and len(callees) == 1 and None not in callees:
                read = reads[options.index(neighbour) < at]
                keyword = nodes.last_name(getattr(self.tree.parent(read), "keyword", None)) or ""
                return None if word in keyword.split("_") else read
        return None

    def _distinguishing_word(self, param: cst.Param, other: cst.Param) -> str | None:
        """`pre`, for `pre_layers` beside `post_layers`. The last word and the annotation say what kind an option is."""
        words, others = param.name.value.split("_"), other.name.value.split("_")
        if len(words) != len(others) or words[-1] != others[-1]:
            return None
        annotations = {each.annotation and self.tree.text(each.annotation) for each in (param, other)}
        differing = [word for word, twin in zip(words, others, strict=True) if word != twin]
        return differing[0] if len(differing) == len(annotations) == 1 else None


def _passes_self(call: cst.Call) -> bool:
    """As `Base.__init__(self)` does, and `super().__init__()` doesn't."""
    return isinstance(call.func, cst.Attribute) and call.func.attr.value == "__init__" and not is_super(call.func.value)


def _only_deprecates(applied: cst.Decorator) -> bool:
    """Any other decorator may keep the arguments."""
    return (nodes.last_name(getattr(applied.decorator, "func", applied.decorator)) or "").startswith("deprecate")


def _signature(function: cst.FunctionDef) -> list[str]:
    return [function.name.value, *(param.name.value for param in nodes.parameters(function))]
