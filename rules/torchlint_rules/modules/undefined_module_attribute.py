from collections import defaultdict
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import Fix, Rule, Severity
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_in_disuse, is_offered, stands_alone
from torchlint_rules._spelling import nearest
from torchlint_rules.modules._attribute_fixes import read_the_variable, store_the_argument
from torchlint_rules.modules._dead_code import hurts_nobody, is_a_sketch
from torchlint_rules.modules._lineage import Lineage, own_init
from torchlint_rules.modules._outsiders import Outsiders
from torchlint_rules.modules._unseen_setters import is_widely_expected
from torchlint_rules.modules._usage import usages_in

_Reads = dict[str, list[cst.Attribute]]
_ALWAYS_RUN = ("__init__", "forward", "__getitem__")
_MOST_MISSING = 4
_TYPO = 0.85
_TYPO_OF_A_METHOD = 0.95
"""How alike two names are if one is a slip for the other."""
_WAYS_TO_SPELL = (Mention.CALLED, Mention.ATTRIBUTE, Mention.STRING)
_TESTS_OF_SELF = ("hasattr", "getattr", "isinstance")
_CATCHING = ("AttributeError", "Exception", "BaseException")


class _Fault(NamedTuple):
    read: cst.Attribute
    cause: str
    hint: str
    fix: Fix | None


class UndefinedModuleAttribute(Rule):
    """A module or dataset reads `self.name`, which nothing sets.

    ## Why it matters

    The read raises, but only when its line runs, and that is often a branch that the tests don't take: evaluation or a
    rare option. A type checker accepts it, because `nn.Module` answers to any attribute.

    ```text
    AttributeError: 'Head' object has no attribute 'scale'
    ```

    The usual causes are a typo, a layer that was renamed, and an argument that `__init__` never stored. A read in
    `__init__` that comes before the store is reported too.

    A method gets one finding, which shows all such reads in it. Only a read with a fix is reported by itself. It is an
    error in `__init__`, `forward` and `__getitem__`, and a warning in other methods, which may never be called.

    ## Example

    ```python
    def __init__(self, width, scale=1.0):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.proj(x) if self.training else self.proj(x) * self.scale
    ```

    Use instead:

    ```python
    def __init__(self, width, scale=1.0):
        super().__init__()
        self.scale = scale
        self.proj = nn.Linear(width, width)
    ```

    ## Not reported

    An attribute that a base, a subclass, a helper or [any file of the project](../files.md#the-project) may set, also
    by `setattr`, `register_buffer` or `__getattr__`. One that the class declares, as in `scale: float`, which is the
    way to say that other code sets it. A read behind `hasattr`, or in a `try` that catches the error. An abstract
    class that has no subclass in the project. A template, which a file beside it says it was generated from. A
    project that replaces `nn.Module` with a class of its own.

    Names that are set at run time don't excuse a call of what is nearly one of the class's own methods, and is
    spelled nowhere else.

    A store on another object counts, unless that object is seen to be of another class. What the class calls is taken
    for a layer. A file that doesn't know the class may replace a layer, but adds none. Nor does a method that copies a
    mapping onto the object, if the class never calls it.

    A class that objects are converted to, by `other.__class__ = ...`. A sketch, with `...` in its constructor. An
    abandoned class: it has no docstring or decorator, and no code uses or exports it, though other things are imported
    from its file and it is not named after that file.

    A branch that a constant rules out, and a method that no live code can call. A public one is taken to be for users
    if the class is a [draft](layer-never-used.md#why-it-matters), or if the class is exported and the method or a
    namesake has a docstring. But a method that its class never calls, and that lacks several attributes, is taken for a
    leftover from another class.

    Unless the class *stands alone*, so that no other file names it or saves or loads weights: the message of an error
    that is being raised anyway. And all but typos and unstored arguments, in a test or in a class that lacks several
    attributes and has no docstring, decorator or export. Such a class was given up half rewritten.

    A class that seems to get attributes at run time: it lacks one that three other classes of the project lack too, or
    two that read it in other ways. Of a class that lacks more than four, only what `__init__` and `forward` read is
    reported, and nothing if it has a decorator or a base that is not torch's.

    A base such as `LightningModule` is read from the [project's environment](../files.md#installed-libraries). If it
    isn't installed the class is not checked. If it is, a finding is a warning, since it holds for that version.

    ## Fix safety

    Unsafe, since it guesses what was meant. It stores the argument, reads the variable in `__init__`, or corrects a
    name that is wrong only in its case or underscores.
    """

    code = "TL510"
    help = "Set the attribute in `__init__`, or correct its name"

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        lineage = Lineage(self.model, node)
        if not lineage.is_module_or_dataset:
            return
        outsiders, init = Outsiders(self.model, node), own_init(self.model, node)
        missing: _Reads = {}
        for name, reads in self._unset_reads(lineage, init).items():
            is_a_layer = self._is_a_layer(reads)
            is_a_typo = is_a_layer and self._misspells_a_method(lineage, outsiders, name)
            if not is_a_typo and lineage.may_set(name, before_init_does=True, is_a_layer=is_a_layer):
                continue
            reads = [read for read in reads if not self._is_expected_to_fail(read)]
            if reads and (is_a_typo or not self._may_be_set_outside(lineage, outsiders, init, name, reads)):
                missing[name] = reads
        if len(missing) > _MOST_MISSING:
            missing = self._sure_among_many(lineage, missing)
        if not missing or is_a_sketch(self.model, node) or outsiders.is_template() or outsiders.replaces_module():
            return
        if outsiders.may_convert_objects() or is_in_disuse(self.model, node):
            return
        # What gives the class one attribute may give it others. Only a name that `__init__` has is a plain slip.
        is_extended = any(is_widely_expected(self.model, name) for name in missing if not self._is_local(init, name))
        slips = {name for name in missing if self._is_local(init, name) or nearest(name, lineage.attributes, _TYPO)}
        strange = [read for name, reads in missing.items() if name not in slips for read in reads]
        # Nobody has run a class that lacks several since it was rewritten, and a test's may never be called.
        is_idle = (len(missing) > 1 and not is_offered(self.model, node)) or self.model.is_a_test
        faults: list[_Fault] = []
        for name, reads in missing.items():
            if is_idle and name not in slips and not stands_alone(self.model, node):
                continue
            if not is_extended or self._is_local(init, name):
                live = [read for read in reads if not hurts_nobody(lineage, read, strange)]
                faults += (self._fault(lineage, init, read, read is live[0]) for read in live)
        self._report(lineage, sorted(faults, key=lambda fault: self.tree.number(fault.read)))

    def _misspells_a_method(self, lineage: Lineage, outsiders: Outsiders, name: str) -> bool:
        """Code may set attributes by computed names, but hardly one that is so near and is spelled nowhere else."""
        if len(self.tree.named(name)) > 1 or lineage.cls.defines("__getattr__", "__getattribute__"):
            return False
        methods = (method.name.value for method in usages_in(self.tree).methods(lineage.node))
        if not nearest(name, methods, _TYPO_OF_A_METHOD) or lineage.whole is None or name in lineage.whole.attributes:
            return False
        is_quoted = any(string.raw_value == name for string in self.tree.nodes(cst.SimpleString))
        return not is_quoted and not any(outsiders.is_mentioned(name, kind) for kind in _WAYS_TO_SPELL)

    def _sure_among_many(self, lineage: Lineage, missing: _Reads) -> _Reads:
        """A decorator or a base may complete the class elsewhere, and a method that nothing calls may be a leftover."""
        has_own_base = not all(base.is_outside for base in lineage.cls.mro[1:])
        if lineage.node.decorators or lineage.needs_libraries or has_own_base:
            return {}
        init, calls = own_init(self.model, lineage.node), self.model.calls

        def is_in_init(node: cst.CSTNode) -> bool:
            return init is not None and self.tree.is_inside(node, init)

        def is_run(read: cst.Attribute) -> bool:
            return calls.in_forward(read) or calls.is_only_reached_by(read, is_in_init)

        return {name: list(filter(is_run, reads)) for name, reads in missing.items()}

    def _unset_reads(self, lineage: Lineage, init: cst.FunctionDef | None) -> _Reads:
        """The reads of what neither the class nor an ancestor stores, or only `__init__` does, and later."""
        usages, found = lineage.own_usages, defaultdict(list)
        inits = [usage for usage in usages if usage.method == "__init__"]
        stored = lineage.stored_outside_init.union(*(set(usage.stores).difference(usage.reads) for usage in inits))
        # A first parameter of another name is a static method's, whose decorator is missing.
        receivers = {"self", nodes.positional_parameters(init)[0].name.value} if init else {"self"}
        for name in {name for usage in usages for name in usage.reads if "__" not in name} - stored:
            mentions = [node for node in self.tree.attributes_named(name, lineage.node) if type(node.value) is cst.Name]
            stores = list(filter(usages_in(self.tree).is_store, mentions))
            for read in (mention for mention in mentions if nodes.dotted(mention.value) in receivers):
                is_early = not stores or (init and self._comes_before(read, stores, init))
                if is_early and self.model.classes.class_of_self(read.value) is lineage.cls:
                    found[name].append(read)
        return found

    def _comes_before(self, read: cst.Attribute, stores: list[cst.Attribute], init: cst.FunctionDef) -> bool:
        if read in stores or not self.tree.is_inside(read, init):
            return False
        statement = self.tree.statement_of(read)
        if any(self.tree.precedes(store, statement) for store in stores[:1]):
            return False
        is_inline = all(self.model.scopes.function_around(node) is init for node in (read, *stores))
        return is_inline and not any(self.tree.enclosing(read, loop) for loop in (cst.For, cst.While))

    def _is_expected_to_fail(self, read: cst.Attribute) -> bool:
        """Whether the code first asks what kind of object `self` is, or catches the error.

        So does `nn.Module` for a property, if it has a layer of the property's name.
        """
        classes, method = self.model.classes, self.model.classes.method_around(read)
        if method and classes.is_property(method.node) and classes.stores(method.owner, method.name):
            return True
        # That it lacks one attribute promises no other.
        guards = self.model.guards.around(read)
        tests = (test for test, holds in guards if holds or not self.model.call_to(test, "builtins.hasattr"))
        calls = (call for test in tests for name in _TESTS_OF_SELF for call in self.tree.calls_named(name, test))
        if any(call.args and self.model.classes.class_of_self(call.args[0].value) for call in calls):
            return True
        blocks = self.tree.lineage(read)
        tries = (outer for block, outer in blocks if isinstance(outer, cst.Try) and block is outer.body)
        caught = (handler.type for attempt in tries for handler in attempt.handlers)
        return any(kind is None or any(self.tree.named(name, kind) for name in _CATCHING) for kind in caught)

    def _may_be_set_outside(
        self,
        lineage: Lineage,
        outsiders: Outsiders,
        init: cst.FunctionDef | None,
        name: str,
        reads: list[cst.Attribute],
    ) -> bool:
        is_a_layer = self._is_a_layer(reads)
        if outsiders.may_pass_to(name, {usage.method for usage in lineage.usages if usage.named_setters}):
            return True
        # No code that merely has an attribute of this name explains a local of `__init__`, or a read there.
        if self._is_local(init, name) or any(self.model.scopes.function_around(read) is init for read in reads):
            if outsiders.may_store(name):
                return True
        elif outsiders.may_set(name, is_a_layer=is_a_layer) or (
            self._is_for_subclassing(lineage) and not outsiders.any_subclass(bool)
        ):
            return True
        return outsiders.any_subclass(lambda subclass: subclass.may_set(name, is_a_layer=is_a_layer))

    def _is_a_layer(self, reads: list[cst.Attribute]) -> bool:
        """Whether it is called, as a layer or a method is and no setting."""
        return any(map(self.tree.call_of, reads))

    def _is_for_subclassing(self, lineage: Lineage) -> bool:
        methods = usages_in(self.tree).methods(lineage.node)
        lasts = (nodes.statements(method.body)[-1] for method in methods)
        has_gap = any(isinstance(last, cst.Raise) and self.tree.named("NotImplementedError", last) for last in lasts)
        # Many a complete model lists `ABC` among its bases.
        signs = ("abstractmethod",) if "forward" in lineage.cls.members else ("abstractmethod", "ABC", "ABCMeta")
        is_abstract = has_gap or any(self.tree.named(word, lineage.node) for word in signs)
        return is_abstract or not (lineage.cls.defines("__init__") or lineage.needs_libraries)

    def _is_local(self, init: cst.FunctionDef | None, name: str) -> bool:
        bindings = self.model.scopes.inside(init).bindings.get(name) if init else None
        return bindings is not None and not bindings[0].is_receiver

    def _fault(self, lineage: Lineage, init: cst.FunctionDef | None, read: cst.Attribute, is_first: bool) -> _Fault:
        name, text = read.attr.value, self.tree.text(read)
        cause = f"`{text}` is read before it is set" if name in lineage.attributes else f"Nothing sets `{text}`"
        if init and self._is_local(init, name):
            fix = read_the_variable(self, init, read) or (store_the_argument(self, init, name) if is_first else None)
            return _Fault(read, cause, f"; `__init__` has `{name}`, but has not stored it", fix)
        meant = None if name in lineage.attributes else nearest(name, (lineage.whole or lineage).attributes, 0.75)
        if meant is None:
            return _Fault(read, cause, "", None)
        fix = Fix.unsafe(f"Read `{meant}`", self.edit.replace(read.attr, meant))
        return _Fault(read, cause, f"; did you mean `{meant}`?", fix if _letters(meant) == _letters(name) else None)

    def _report(self, lineage: Lineage, faults: list[_Fault]) -> None:
        """One finding tells a method's reader all, but each fix needs one of its own."""
        groups: dict[cst.CSTNode | None, list[_Fault]] = defaultdict(list)
        fixed = {(fault.cause, self.model.scopes.function_around(fault.read)) for fault in faults if fault.fix}
        for fault in faults:
            function = self.model.scopes.function_around(fault.read)
            if fault.fix or (fault.cause, function) not in fixed:
                groups[fault.read if fault.fix else function].append(fault)
        for first, *others in groups.values():
            message = f"{first.cause}, so `{lineage.cls.short_name}` raises AttributeError here{first.hint}"
            related = (self.related(other.read, f"{other.cause}{other.hint}") for other in others)
            method = self.model.classes.method_around(first.read)
            is_sure = method is not None and method.name in _ALWAYS_RUN and not lineage.needs_libraries
            severity = None if is_sure else Severity.WARNING
            self.report(first.read, message, first.fix, *related, severity=severity)


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
