import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import distributed
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects
from torchlint_rules.training.distributed._branches import is_in_branch_for_bare_model
from torchlint_rules.training.distributed._drivers import is_in_scope
from torchlint_rules.training.distributed._ranks import Ranks
from torchlint_rules.training.distributed._wrappings import Wrapping, Wrappings

_OTHER_WRAPPERS = names("deepspeed_plugin deepspeed_plugins fsdp_plugin")
_ANY_NAME = "*"
_OF_OPTIMIZERS = ("step", "param_groups", "get_last_lr")
_REGISTER = names("add_module register_buffer register_module register_parameter")
_CATCH_IT = ("AttributeError", "Exception", "BaseException")


class AttributeThroughWrapper(Rule):
    """An attribute of the model that is read from its DDP or `DataParallel` wrapper.

    ## Why it matters

    These wrappers keep the model in `.module`, and have none of its own attributes, methods and layers. Accelerate's
    `prepare` returns the model itself for one process, and a DDP wrapper for several. So the code passes on its
    author's machine, and raises AttributeError on the cluster: often hours in, at the first log line or checkpoint.

    ## Example

    ```python
    def channels(accelerator: Accelerator, unet):
        unet = accelerator.prepare(unet.train())
        return unet.config.in_channels
    ```

    Use instead:

    ```python
    def channels(accelerator: Accelerator, unet):
        unet = accelerator.prepare(unet.train())
        return accelerator.unwrap_model(unet).config.in_channels
    ```

    ## Not reported

    What every module has, and what is set on the wrapper. FSDP, Fabric and `torch.compile`, which forward attributes.
    A model that is unwrapped on some path, and a read behind a test of the model or of the number of processes. A
    frozen model, which `prepare` leaves bare on a GPU. A read under a condition in another file's helper. An
    optimizer's members, such as `step`, after a framework's `prepare`.

    It is a warning after `prepare` in a file that uses Accelerate's DeepSpeed or FSDP plug-in, and may never get DDP.

    ## Fix safety

    The fix unwraps the model. It is unsafe, since under DeepSpeed or FSDP the wrapper's attribute may be another than
    the model's. There is none for a method whose result may be trained on: that has to go through `forward`, or the
    gradients are not shared.
    """

    code = "TL801"
    help = "Read it from the model inside: `model.module`, or `accelerator.unwrap_model(model)`"
    starts_from = selectors.nodes_of(cst.Module)

    def visit_Module(self, node: cst.Module) -> None:
        self._wrappings = self.model.analysis(Wrappings)
        self._reported: set[cst.CSTNode] = set()
        for wrapping in self._wrappings.in_file:
            if not wrapping.wrapper.forwards_attributes and self._gives_a_wrapper(wrapping):
                self._check(wrapping)

    def _gives_a_wrapper(self, wrapping: Wrapping) -> bool:
        return self._wrappings.is_of_a_model(wrapping) and not (wrapping.framework and self._is_frozen(wrapping))

    def _is_frozen(self, wrapping: Wrapping) -> bool:
        """Whether its gradients are turned off, and it is never put in training mode."""
        used = [self.model.file_of(at.node).tree.method_call_on(at.node) for at in self._wrappings.holders(wrapping)]
        if any(method and method[0] == "train" for method in used):
            return False
        for alias in self.model.analysis(Objects).referent(wrapping.model).aliases:
            home = self.model.file_of(alias.node)
            for read in (read for binding in home.bindings(alias.node) for read in home.reads(binding)):
                statement = home.tree.statement_of(read)
                is_about_it = isinstance(statement, cst.Expr | cst.For) and home.tree.method_call_on(read)
                flags = (*home.tree.named("requires_grad_", statement), *home.tree.named("requires_grad", statement))
                if is_about_it and flags and home.tree.named("False", statement):
                    return True
        return False

    def _check(self, wrapping: Wrapping) -> None:
        holders = list(self._wrappings.holders(wrapping))
        members = [(place, member) for place in holders if (member := self._member_of(place))]
        known = {*distributed.MODULE_MEMBERS, *wrapping.wrapper.attributes, *map(self._name_set_on, holders)}
        if _ANY_NAME in known:
            return
        # A framework is given optimizers too, perhaps by the same helper, and wraps none that is written as a module.
        known.update(_OF_OPTIMIZERS if wrapping.framework else ())
        for place, member in members:
            is_missing = member.attr.value not in known and not member.attr.value.startswith("_")
            if is_missing and self._lacks(place, member, wrapping) and not self._is_guarded(place, wrapping):
                self._report(place, member, wrapping)

    def _lacks(self, place: Place, member: cst.Attribute, wrapping: Wrapping) -> bool:
        """Where one run gets DDP and another `DataParallel`, `no_sync` is meant for the first."""
        stack = self._wrappings.stack_at(place)
        return stack.has(wrapping) and not any(member.attr.value in own.wrapper.attributes for own in stack.wrappings)

    def _name_set_on(self, place: Place) -> str | None:
        home, member = self.model.file_of(place.node), self._member_of(place)
        if member and home.scopes.binding_at(member):
            return member.attr.value
        if (method := home.tree.method_call_on(place.node)) and method[0] in _REGISTER:
            return nodes.string_value(CallSite(method[1]).value("name", 0))
        setter = home.call_to(home.tree.call_given(place.node), "builtins.setattr")
        is_its_owner = setter is not None and setter.value(None, 0) is place.node
        return nodes.string_value(setter.value(None, 1)) or _ANY_NAME if setter and is_its_owner else None

    def _member_of(self, place: Place) -> cst.Attribute | None:
        parent = self.model.file_of(place.node).tree.parent(place.node)
        return parent if isinstance(parent, cst.Attribute) else None

    def _is_guarded(self, place: Place, wrapping: Wrapping) -> bool:
        read = Event.at(self.model, place.node, place.frame)
        if any(map(_is_caught, read.path)) or is_in_branch_for_bare_model(self.model, place, wrapping):
            return True
        # A shared helper has branches for its other callers.
        elsewhere = (guard for guard in read.guards if guard.branch.home is not self.model)
        return not all(map(self.model.analysis(Ranks).side_of, elsewhere))

    def _report(self, place: Place, member: cst.Attribute, wrapping: Wrapping) -> None:
        is_here = self.tree.has(member)
        node = member if is_here else self.model.flow.in_this_file(place).node
        if node in self._reported:
            return
        self._reported.add(node)
        subject = nodes.dotted(place.node if is_here else node) or "the model"
        when = " on several processes" if wrapping.framework else ""
        may_be_another = wrapping.framework and not _OTHER_WRAPPERS.isdisjoint(self.tree.identifiers)
        self.report(
            node,
            f"`{subject}` is a `{wrapping.wrapper.name}`{when}, so reading `{member.attr.value}` raises AttributeError",
            self._fix(place, member, wrapping) if is_here else None,
            self.related(wrapping.made.node, "it is wrapped here"),
            *([] if is_here else [self.related(member, "and read here")]),
            severity=Severity.WARNING if may_be_another else None,
        )

    def _fix(self, place: Place, member: cst.Attribute, wrapping: Wrapping) -> Fix | None:
        wrapper, inner = place.node, wrapping.wrapper.inner
        if self._may_be_trained_on(place, member):
            return None
        if wrapping.driver and is_in_scope(self.model, wrapping.driver.node, wrapper):
            unwrap = f"{self.tree.text(wrapping.driver.node)}.unwrap_model"
            return Fix.unsafe(f"Use `{unwrap}`", *self.edit.wrap(wrapper, f"{unwrap}(", ")"))
        sources = self.model.flow.sources(wrapper, callers=True)
        if not wrapping.framework and all(source.node is wrapping.made.node for source in sources):
            return Fix.unsafe(f"Read it from `.{inner}`", *self.edit.append(wrapper, f".{inner}"))
        if nodes.dotted(wrapper) is None or self.tree.enclosing(wrapper, cst.FormattedString):
            return None
        unwrapped = f', "{inner}", {self.tree.text(wrapper)})'
        return Fix.unsafe(f"Read it from `.{inner}`, if there is one", *self.edit.wrap(wrapper, "getattr(", unwrapped))

    def _may_be_trained_on(self, place: Place, member: cst.Attribute) -> bool:
        callee: cst.CSTNode = member
        while isinstance(outer := self.tree.parent(callee), cst.Attribute):
            callee = outer
        call = self.tree.call_of(callee)
        if call is None or not call.args or nodes.last_name(callee) in distributed.MODULE_MEMBERS - {"forward"}:
            return False
        is_dropped = isinstance(self.tree.parent(call), cst.Expr)
        return not is_dropped and not self.model.analysis(Autograd).is_off_at(call, place.frame)


def _is_caught(site: Event) -> bool:
    """A `try` around a whole run is there to log or clean up, and not for this."""
    tree = site.home.tree
    tries = (outer for inner, outer in tree.lineage(site.node) if isinstance(outer, cst.Try) and inner is outer.body)
    return any(
        handler.type is None or any(tree.named(name, handler.type) for name in _CATCH_IT)
        for attempt in tries
        if not tree.nodes(cst.For, attempt.body)
        for handler in attempt.handlers
    )
