from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import Fix, Rule, Severity, selectors
from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules.pickling._copying import Copies
from torchlint_rules.pickling._datasets import is_sent_to_workers
from torchlint_rules.pickling._escapes import Escapes, follow_function
from torchlint_rules.pickling._graphs import keeps_a_graph
from torchlint_rules.pickling._holders import Holders, is_holder, may_have_holders
from torchlint_rules.pickling._imported import ImportedValues, flow_path
from torchlint_rules.pickling._members import VIEW, Member, generator_names, is_local, member_made_by
from torchlint_rules.pickling._misnamed import Misnamed, misnamed_class
from torchlint_rules.pickling._verdicts import Verdict, is_harmless, verdicts


def _calls_of_own_makers(search: selectors.Search) -> Iterator[cst.Call]:
    """Those of local classes, and of functions that yield."""
    classes = (node.name.value for node in search.tree.nodes(cst.ClassDef) if is_local(search.model, node))
    return search.calls_named(frozenset({*classes, *search.model.analysis(generator_names)}))


class UnpicklableMember(Rule):
    """A module or dataset that keeps something which can't be pickled or copied.

    ## Why it matters

    `torch.save(model)`, `copy.deepcopy` and spawned processes take an object along with all that it holds. A loader's
    workers are spawned on Windows and macOS, and from Python 3.14 they get their dataset through pickle on Linux too.

    | What is kept | Fails with |
    |---|---|
    | An open file, database, archive or socket; a lock or a pool | `cannot pickle '_io.BufferedReader' object` |
    | An imported module, as in `self.backend = np` | `cannot pickle 'module' object` |
    | A weak reference | `cannot pickle 'weakref.ReferenceType' object` |
    | A generator, or a dict's `keys()`, `values()` or `items()` | `cannot pickle 'dict_keys' object` |
    | `lru_cache(self.method)` | `it's not the same object as Net.method` |
    | An instance of a class that a function defines | `Can't get local object` |
    | One of an `Enum` or `namedtuple` that isn't named as its variable is | `attribute lookup Status failed` |
    | A result of the weights that `forward` computed with gradients | `Only Tensors created explicitly by the user` |

    The rule also reports a `__deepcopy__` that takes no `memo`, which makes every deep copy raise TypeError.

    It is an error when the file is seen to pickle or copy the object in a way that fails, and a warning elsewhere, or
    if only a branch of `__init__` stores it. A kept graph is always a warning, since a copy that is made before the
    first call works.

    ## Example

    ```python
    class Records(Dataset):
        def __init__(self, path):
            self.file = open(path, "rb")

        def __getitem__(self, index):
            self.file.seek(8 * index)
            return self.file.read(8)
    ```

    Use instead:

    ```python
    class Records(Dataset):
        def __init__(self, path):
            self.path = path
            self.file = None

        def __getitem__(self, index):
            if self.file is None:
                self.file = open(self.path, "rb")
            self.file.seek(8 * index)
            return self.file.read(8)
    ```

    ## Not reported

    Classes with a `__reduce__`, or with a `__getstate__` that may drop the member. What is stored after `__init__`,
    such as a handle that a worker opens on first use. An object that is neither a module, a dataset nor a transform,
    unless it is seen to be pickled. A kept tensor that is computed from an input, or that the module drops again;
    one that the project reads counts only if the module is seen to be copied. Functions are left to TL101 and TL103.
    In a test file, a member counts only if it is seen to be pickled or copied. What is given to a property's setter
    is not followed. As for TL103, the modules of an application that saves only weights are left out, and
    those of a project that saves with dill or cloudpickle, unless `deepcopy` fails for them too.

    ## Fix safety

    Giving `__deepcopy__` a `memo` is safe. The other fixes are unsafe: a list in the place of a view or a generator
    doesn't follow later changes, a renamed class prints differently, and a caller may need the graph of a tensor
    that is detached. That is offered only if no file is seen to read the tensor. The rest have no fix.
    """

    code = "TL107"
    help = "Make it where it is used, or drop it in `__getstate__`"
    severity = Severity.WARNING
    starts_from = (
        selectors.nodes_of(cst.Module, cst.GeneratorExp)
        | selectors.calls_named(
            pickling.UNPICKLABLE_RESULTS, pickling.CLASS_FACTORIES, pickling.DICT_VIEWS, pickling.CACHES
        )
        | selectors.calls_named(pickling.CACHES).enclosing(cst.Call)
        | selectors.Selector((cst.Call,), _calls_of_own_makers)
        | selectors.functions_named(pickling.DEEPCOPY)
        | selectors.nodes_of(cst.AssignTarget).where(lambda assigned: type(assigned.target) is cst.Attribute)
    )

    def visit_Call(self, node: cst.Call) -> None:
        if misnamed := misnamed_class(self.model, node):
            self._check_misnamed(misnamed)
        else:
            self._check(node)

    def visit_GeneratorExp(self, node: cst.GeneratorExp) -> None:
        self._check(node)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        method = self.model.classes.method(node) if node.name.value == pickling.DEEPCOPY else None
        parameters = nodes.parameters(node)
        if method is None or node.decorators or len(parameters) != 1 or parameters[0].star:
            return
        copying = self.model.analysis(Copies).call_copying(method.owner, [Copy.DEEP])
        is_free = not self.tree.named("memo", node) and not node.params.posonly_params and not parameters[0].annotation
        edit = self.edit.insert(self.tree.span(parameters[0].name).end, ", memo=None")
        self.report(
            node.name,
            f"`{method.owner.short_name}.__deepcopy__` takes no `memo`, so `copy.deepcopy` raises TypeError",
            Fix.safe("Take `memo`", edit) if is_free else None,
            *([self.related(copying, "an instance is copied here")] if copying else []),
            severity=Severity.ERROR if copying else None,
            help="Add the parameter `memo`",
        )

    def visit_AssignTarget(self, node: cst.AssignTarget) -> None:
        value = cst.ensure_type(self.tree.parent(node), cst.Assign).value
        if isinstance(node.target, cst.Attribute):
            if isinstance(value, cst.Name):
                self._check(value)
            if self.model.defines_modules:
                self._check_graph(node.target)

    def leave_Module(self, original_node: cst.Module) -> None:
        for made in self.model.analysis(ImportedValues).arrivals if self._may_have_holders else ():
            source = made.source.node
            if member := member_made_by(self.model.file_of(source), source):
                self._report(source, member, Holders(self.model, made.start, flow_path(made)[1:]))

    @cached_property
    def _may_have_holders(self) -> bool:
        return may_have_holders(self.model)

    @cached_property
    def _reported(self) -> set[cst.CSTNode]:
        return set()

    def _check(self, node: cst.BaseExpression) -> None:
        if self._may_have_holders and not self._is_consumed(node) and (member := member_made_by(self.model, node)):
            self._report(node, member, Holders(self.model, node))

    def _is_consumed(self, node: cst.BaseExpression) -> bool:
        """As most files, views and generators are, by a loop, a `with`, unpacking or a builtin."""
        match self.tree.parent(node):
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple())]) | cst.Arg(star="*") | cst.StarredElement():
                return True
        call = self.tree.call_given(node)
        callee = self.model.names.qualified(call.func) if call else None
        is_used_up = isinstance(self.tree.parent(node), cst.For | cst.CompFor | cst.WithItem | cst.ComparisonTarget)
        return is_used_up or callee in pickling.CONSUMERS

    def _report(self, source: cst.BaseExpression, member: Member, holders: Holders) -> None:
        found = list(self._verdicts(holders, member.noun, breaks_copies=member.breaks_copies))
        definition = member.definition if member.definition and self.tree.has(member.definition) else None
        cls = self.model.classes.of(definition) if definition else None
        if cls and "torch.jit.ScriptModule" in cls.outside_bases:  # Only `torch.jit.save` takes one, and by value.
            return
        if definition and cls and not found and (is_holder(cls) or cls.defines("forward")) and holders.is_returned:
            message = (
                f"`{definition.name.value}` is defined in a function, so the instance that is returned can't be pickled"
            )
            found = [Verdict(definition, message)]
        for verdict in found:
            is_in_place = self.tree.is_inside(source, verdict.statement)
            place = definition.name if definition else source if is_in_place else verdict.statement
            if place in self._reported or (verdict.severity is Severity.WARNING and self.model.is_a_test):
                continue
            if is_harmless(self.model, verdict, (Copy.PICKLE, Copy.DEEP) if member.breaks_copies else (Copy.PICKLE,)):
                continue
            self._reported.add(place)
            notes = [] if place is source else [(source, "it is made here")]
            notes += [(verdict.copying, "it is pickled or copied here")] if verdict.copying else []
            related = (self.related(*note) for note in notes)
            fix = self._as_list(source, member) if is_in_place else None
            self.report(place, verdict.message, fix, *related, severity=verdict.severity, help=member.help)

    def _verdicts(self, holders: Holders, noun: str, *, breaks_copies: bool = False) -> Iterator[Verdict]:
        """What is stored after `__init__` is mostly made on first use, and that is the remedy."""
        found = verdicts(self.model, holders, noun, breaks_copies=breaks_copies)
        return (verdict for verdict in found if verdict.kept is None or verdict.kept.is_from_the_start)

    def _as_list(self, source: cst.BaseExpression, member: Member) -> Fix | None:
        """Not where code may need more than a loop over it: `next`, or an operation of sets."""
        if member.noun != VIEW or self.model.names.qualified_text("list", source) != "builtins.list":
            return None
        uses = (place.node for place in follow_function(self.model, source) if not place.path)
        parents = [(use, self.model.file_of(use).tree.parent(use)) for use in uses]
        if any(isinstance(parent, cst.BinaryOperation | cst.Attribute | cst.Comparison) for _, parent in parents):
            return None
        return Fix.unsafe("Keep a list", *self.edit.wrap(source, "list(", ")"))

    def _check_graph(self, target: cst.Attribute) -> None:
        # A tensor that the file reads may be kept for its graph, so that counts only if a copy is seen.
        is_read = any(map(self.model.scopes.is_read, self.tree.attributes_named(target.attr.value)))
        if is_read and not self.tree.mentions("deepcopy"):
            return
        store, own = self.model.scopes.binding_at(target), self.model.classes.own_attribute(target)
        if store is None or own is None or store.assigned is None or not keeps_a_graph(self.model, store):
            return
        is_read = is_read or bool(self.model.project.search(self.model.path, Mention.ATTRIBUTE, own[1]))
        copying = self.model.analysis(Copies).call_copying(own[0], [Copy.DEEP])
        if copying or not is_read:
            is_fixable = not is_read and len(self.model.scopes.bound_from(store.assigned)) == 1
            self.report(
                target,
                f"`{store.name}` keeps an autograd graph, so `{own[0].short_name}` can't be deep-copied after a call",
                Fix.unsafe("Detach it", *self.edit.append(store.assigned, ".detach()")) if is_fixable else None,
                *([self.related(copying, "it is copied here")] if copying else []),
                help="Keep a detached tensor, or compute it in a local variable",
            )

    def _check_misnamed(self, misnamed: Misnamed) -> None:
        use = next(filter(None, map(self._lasting_use, misnamed.instances)), None) if self._may_have_holders else None
        if use is not None:
            name = self.tree.text(misnamed.given)
            quote = name[-1]
            self.report(
                misnamed.given,
                f"The class in `{misnamed.variable}` is named {name}, so its instances can't be pickled",
                Fix.unsafe(
                    "Name it as its variable", self.edit.replace(misnamed.given, quote + misnamed.variable + quote)
                ),
                self.related(use, "one is kept or sent here"),
                help="Give the class the name of its variable",
            )

    def _lasting_use(self, instance: cst.BaseExpression) -> cst.CSTNode | None:
        """Where an instance is kept, pickled, sent back by a worker, or is the default of a dataclass's field."""
        holders = Holders(self.model, instance)
        if verdict := next(self._verdicts(holders, "it"), None):
            return verdict.statement
        method = self.model.classes.method_around(instance)
        if method and method.name == "__getitem__" and is_sent_to_workers(method.owner) and holders.is_returned:
            return instance
        is_in_a_class_body = isinstance(self.model.scopes.around(instance).node, cst.ClassDef)
        return (
            instance
            if is_in_a_class_body and Escapes(self.model, follow_function(self.model, instance)).stores
            else None
        )
