"""Writes a module that registers what a traced callable holds, and traces that instead."""

import re
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.edits.imports import Spelling
from torchlint.findings import Edit, Fix
from torchlint.knowledge.capture import MODULE_METHODS, ONNX_EXPORT, TRACE_MODULE
from torchlint.semantic.infer.values import Container, Instance, Primitive
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint_rules.capture._captures import Captures
from torchlint_rules.capture._closures import Held
from torchlint_rules.capture._freezing import may_be_frozen_unseen
from torchlint_rules.capture._referents import TRACED
from torchlint_rules.capture._signatures import Signature, forwarding_signature
from torchlint_rules.capture._traced import Traced, TracedForm

_EXPECT_FAILURE = ("raises", "warns", "assert", "suppress")
_MODULE = "module"
_KEEP_NOTHING = ("torch.jit.save", "torch.jit.freeze")


class _Member(NamedTuple):
    """An attribute of the wrapper. Unless it is a part of the traced module, `__init__` takes it under that name."""

    name: str
    argument: str | None
    stored: str


class WrapperFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._edit = edit
        self._statements = edit.statements
        self._imports = edit.imports

    def for_trace(self, traced: Traced) -> Fix | None:
        subject = traced.subject
        if traced.form is TracedForm.FORWARD and not traced.blamed and isinstance(subject, cst.Attribute):
            return Fix.safe("Trace the module", self._edit.replace(subject, self._tree.outer_text(subject.value)))
        signature = forwarding_signature(self._model, traced)
        site = self._site(traced.capture.site.node)
        if signature is None or site is None or not _can_forward_its_methods(traced):
            return None
        place, base = site
        members = self._members(traced, base.text.removesuffix("Module"))
        if members is None:
            return None
        name = self._class_name(traced)
        body = self._direct_call(traced, members, signature)
        if body:
            call: tuple[Edit, ...] = (self._edit.replace(subject, f"{name}({_arguments(members)})"),)
        else:
            call = self._edit.wrap(subject, f"{name}(", f", {_arguments(members)})" if _arguments(members) else ")")
            kept = _MODULE if traced.form is TracedForm.MODULE else _free_name("function", members)
            members = [_Member(kept, TRACED, kept), *members]
            body = f"self.{kept}({signature.arguments})"
        code = self._class(name, base.text, traced, members, signature, body, place)
        definition = self._statements.insert_definition(place, code)
        make = Fix.safe if self._changes_nothing_that_works(traced) else Fix.unsafe
        return make(f"Trace a module, `{name}`", definition, *call, *base.edits) if definition else None

    def _changes_nothing_that_works(self, traced: Traced) -> bool:
        """A traced module, unlike a traced function, adds `state_dict` keys to the module that stores it."""
        call = traced.capture.site.node
        for child, parent in self._tree.lineage(call):
            if isinstance(parent, cst.Try) and parent.handlers and child is parent.body:
                return False
            if isinstance(parent, cst.With) and any(_expects_failure(item.item) for item in parent.items):
                return False
        blamed = traced.blamed
        if traced.is_refused or blamed is None or blamed.is_scripted:
            return True
        if traced.capture.site.qualified == ONNX_EXPORT:
            return not may_be_frozen_unseen(self._model, blamed.node)
        return not (self._escapes(call) and may_be_frozen_unseen(self._model, blamed.node))

    def _escapes(self, trace: cst.Call) -> bool:
        """Whether the result may be stored on an object, passed on, or returned to a caller that isn't seen."""
        search = self._model.flow.forward(trace, wrappers=True)
        for place in search:
            if not self._tree.has(place.node):
                return True
            taker = self._tree.call_given(place.node)
            if taker and not self._model.call_to(taker, _KEEP_NOTHING):
                return True
            if isinstance(self._tree.parent(place.node), cst.Return | cst.Yield | cst.Lambda):
                function = self._model.scopes.function_around(place.node)
                if function is None or not self._model.calls.callers(function):
                    return True
        is_stored = any(store.path or isinstance(store.binding.node, cst.Attribute) for store in search.stores)
        return is_stored or not search.is_complete

    def _site(self, call: cst.Call) -> tuple[cst.CSTNode, Spelling] | None:
        """The statement above which the class goes. It stays local where torch may be missing at the top level."""
        statement = self._tree.statement_of(call)
        top = next(child for child, parent in self._tree.lineage(call) if isinstance(parent, cst.Module))
        top = top.body[0] if isinstance(top, cst.SimpleStatementLine) else top
        root = nodes.root_name(call.func)
        binding = self._model.variables.only_binding(root)
        at_top = binding is None or self._tree.statement_of(binding.node) in nodes.statements(self._tree.module)
        place = top if at_top and (binding is None or self._tree.precedes(binding.node, top)) else statement
        if isinstance(self._model.scopes.around(place).node, cst.ClassDef):
            return None
        base = self._imports.spell("torch.nn.Module", place)
        return (place, base) if base else None

    def _members(self, traced: Traced, nn: str) -> list[_Member] | None:
        members: list[_Member] = []
        reserved = {*MODULE_METHODS, *traced.capture.methods, "self", "super", nn.partition(".")[0]}
        reserved.update([_MODULE] if traced.form is TracedForm.MODULE else [])
        for held in traced.held:
            is_part = held.spelling is not None and held.spelling.startswith(TRACED)
            if is_part and not held.blames and not held.needs_owner:
                continue
            template = _registration(held, nn)
            if held.spelling and template:
                last = held.spelling.rpartition(".")[2].lstrip("_")
                name = _free_name(last if last.isidentifier() and last not in reserved else "model", members)
                source = held.spelling.replace(TRACED, _MODULE) if is_part else name
                members.append(_Member(name, None if is_part else held.spelling, template.format(source)))
            elif held.blames or (held.needs_owner and held.node is not traced.subject):
                return None
        return members

    def _direct_call(self, traced: Traced, members: list[_Member], signature: Signature) -> str | None:
        """What `forward` returns, if the class can do without being handed the callable."""
        subject = traced.subject
        if traced.form is TracedForm.MODULE or self._edit.has_comment(subject):
            return None
        if isinstance(subject, cst.Lambda):
            is_same = signature.parameters == ", ".join(param.name.value for param in nodes.parameters(subject))
            return self._moved(subject.body, members, set(), subject) if is_same else None
        callee = subject.value if isinstance(subject, cst.Attribute) and subject.attr.value == "__call__" else subject
        moved = self._moved(callee, members, signature.names, None) if nodes.dotted(callee) else None
        return moved and f"{moved}({signature.arguments})"

    def _moved(
        self, code: cst.BaseExpression, members: list[_Member], shadowed: set[str], owner: cst.Lambda | None
    ) -> str | None:
        """`code` as it reads inside the class. None if it uses a local variable that the class doesn't keep."""
        kept = {member.argument: member.name for member in members if member.stored == member.name}
        start, text = self._tree.span(code).start, self._tree.text(code)
        names = [name for name in self._tree.walk(code, cst.Name) if self._model.scopes.is_read(name)]
        if re.search(r"[\r\n]|:=|\b__|\bsuper\b|\bf['\"]", text):
            return None
        for name in sorted(names, key=self._tree.span, reverse=True):
            scope = self._model.scopes.lookup(name.value, self._model.scopes.around(name))
            if owner and scope and self._tree.is_inside(scope.node, owner):
                continue
            chain = (outer for outer in (name, *self._tree.ancestors(name)) if nodes.root_name(outer) is name)
            if member := next((outer for outer in chain if nodes.dotted(outer) in kept), None):
                span = self._tree.span(member)
                text = f"{text[: span.start - start]}self.{kept[nodes.dotted(member) or '']}{text[span.end - start :]}"
            elif (scope and scope.parent) or name.value in shadowed or name.value == "self":
                return None
        return text

    def _class(
        self,
        name: str,
        base: str,
        traced: Traced,
        members: list[_Member],
        signature: Signature,
        body: str,
        place: cst.CSTNode,
    ) -> str:
        label = nodes.dotted(traced.subject)
        unnamed = "a module" if traced.form is TracedForm.MODULE else "a function"
        label = f"`{label.removeprefix('self.')}`" if label else unnamed
        if traced.form is TracedForm.MODULE_METHOD or not traced.held:
            purpose = f"Runs {label} as `forward`, so that it can be traced."
        else:
            purpose = f"Owns the weights that {label} uses, so that it can be traced."
        modes = [TRACED] if traced.form is TracedForm.MODULE else [it.spelling for it in traced.held if _has_mode(it)]
        leader = next((member.name for mode in modes for member in members if mode and member.argument == mode), None)
        lines = [
            f"class {name}({base}):",
            f'\t"""{purpose}"""',
            "",
            f"\tdef __init__({', '.join(['self', *(member.name for member in members if member.argument)])}):",
            "\t\tsuper().__init__()",
            *(f"\t\tself.{member.name} = {member.stored}" for member in members),
            # `eval()` on the wrapper would switch the user's model too, and `jit.freeze` refuses a training module.
            *([f"\t\tself.training = {leader}.training"] if leader else []),
            "",
            f"\tdef forward({', '.join(filter(None, ['self', signature.parameters]))}):",
            f"\t\treturn {body}",
        ]
        for method in (method for method in traced.capture.methods if method != "forward"):
            lines += ["", f"\tdef {method}(self, *inputs):", f"\t\treturn self.{_MODULE}.{method}(*inputs)"]
        unit = self._statements.indent_unit(place)
        return "\n".join(re.sub(r"^\t+", lambda tabs: unit * len(tabs.group()), line) for line in lines)

    def _class_name(self, traced: Traced) -> str:
        """The fixes of one pass don't see each other, so each earlier trace of the same name has one set aside."""
        stem = _stem(traced.subject)
        earlier = [
            other
            for other in self._model.analysis(Captures).all
            if self._tree.precedes(other.site.node, traced.capture.site.node) and _stem(other.subject) == stem
        ]
        free = (name for name in _numbered(stem) if not self._tree.mentions(name))
        return next(islice(free, len(earlier), None))


def _can_forward_its_methods(traced: Traced) -> bool:
    """Those that `trace_module` is asked for, beside `forward`, are handed their inputs by position."""
    site = traced.capture.site
    if site.qualified != TRACE_MODULE or traced.capture.methods == ("forward",):
        return True
    is_written_out = isinstance(site.value("inputs", 1), cst.Dict | cst.Name) and traced.capture.methods
    return bool(is_written_out) and traced.form is TracedForm.MODULE and not site.find("example_inputs_is_kwarg")


def _expects_failure(context: cst.BaseExpression) -> bool:
    """Whether a context manager is the likes of `pytest.raises` or `suppress`."""
    name = nodes.last_name(context.func if isinstance(context, cst.Call) else context) or ""
    return any(word in name.lower() for word in _EXPECT_FAILURE)


def _stem(subject: cst.CSTNode) -> str:
    if isinstance(subject, cst.Call):
        is_partial = nodes.last_name(subject.func) == "partial" and subject.args
        subject = subject.args[0].value if is_partial else subject.func
    words = (nodes.last_name(subject) or "function").split("_")
    return "Traceable" + "".join(word[:1].upper() + word[1:] for word in words)


def _numbered(stem: str) -> Iterator[str]:
    yield stem
    yield from (f"{stem}{number}" for number in count(2))


def _free_name(stem: str, members: list[_Member]) -> str:
    return next(name for name in _numbered(stem) if all(member.name != name for member in members))


def _arguments(members: list[_Member]) -> str:
    return ", ".join(member.argument for member in members if member.argument)


def _registration(held: Held, nn: str) -> str | None:
    """What to assign so that it is registered, with `{}` for the object. None for a tensor that is no parameter."""
    container = held.values.only(Container)
    inside = container.any_item if container else held.values
    is_parameter = inside.is_tensor() and inside.tensor is not None and inside.tensor.is_parameter
    if not any(held.values.of_kind(Container)):
        return "{}" if is_parameter or not inside.tensor else None
    if container is None or not nn or Primitive.NONE in held.values or not (is_parameter or inside.is_module):
        return None
    return f"{nn}{'Parameter' if is_parameter else 'Module'}List({{}}{'.values()' if container.is_mapping else ''})"


def _has_mode(held: Held) -> bool:
    """A frozen script module has no `training`."""
    is_optional = Primitive.NONE in held.values
    return (
        held.values.is_module
        and not is_optional
        and not any(module.is_scripted for module in held.values.of_kind(Instance))
    )
