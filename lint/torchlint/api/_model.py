"""The questions that a plugin may ask, in terms that stay the same when the semantic model changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

import libcst as cst

from torchlint.api._files import Files
from torchlint.api._names import attribute_names, qualified_names
from torchlint.semantic.infer.values import Confidence, DeviceKind, Instance, Primitive
from torchlint.semantic.model import SemanticModel
from torchlint.syntax.call_site import CallSite

N = TypeVar("N", bound=cst.CSTNode)

_DEVICES: dict[DeviceKind, Literal["cpu", "accelerator", "model"]] = {
    DeviceKind.DEFAULT: "cpu",
    DeviceKind.CPU: "cpu",
    DeviceKind.ACCELERATOR: "accelerator",
    DeviceKind.MODEL: "model",
}


@dataclass(frozen=True)
class Call:
    """A call that `Model.call_to` or `Model.method_call` has recognised."""

    node: cst.Call
    name: str
    """The one that matched, of the names that were asked for."""

    @property
    def receiver(self) -> cst.BaseExpression | None:
        """`x`, for `x.method(...)`."""
        return self.node.func.value if isinstance(self.node.func, cst.Attribute) else None

    def argument(self, keyword: str | None, position: int | None = None) -> cst.BaseExpression | None:
        """The expression that is passed under `keyword`, or at `position`, which counts from 0."""
        return CallSite(self.node).value(keyword, position)

    def omits(self, keyword: str, position: int | None = None) -> bool:
        """Whether the argument is surely not passed: `*args` or `**kwargs` might hold it."""
        return CallSite(self.node).omits(keyword, position)


@dataclass(frozen=True, kw_only=True)
class Value:
    """What an expression evaluates to. False and None mean that it isn't known."""

    is_tensor: bool = False
    """Whether it is a tensor whenever it is not None. The main input of `forward` is taken to be one."""
    may_be_tensor: bool = False
    """Also true if it is a tensor on some paths only, or is another input of `forward` of which no more is known."""
    dtype: str | None = None
    """As torch names it: `float16`, `int64`."""
    device: Literal["cpu", "accelerator", "model"] | None = None
    """`model` means with the inputs and weights, wherever those are."""
    is_module: bool = False
    class_name: str | None = None
    """The qualified name of the class of an object that is no tensor, such as `torch.nn.Linear`."""
    constant: bool | int | float | str | None = None
    is_none: bool = False


class Flow(tuple[cst.BaseExpression, ...]):
    """The expressions that a search has found, in any of the project's files, nearest first."""

    is_complete: bool = False
    """Whether no limit cut the search short. Check it before a claim about all or none of them."""


class Model:
    """What the code means. Each question takes a node from any file, and gives its "unknown" for None."""

    def __init__(self, files: Files) -> None:
        self._files = files

    @property
    def path(self) -> str:
        """The absolute path of the file that is linted."""
        return self._files.linted.path

    def qualified_name(self, node: cst.CSTNode | None) -> str | None:
        """What a name or a dotted name refers to, through imports and aliases: `torch.nn.Linear`, `builtins.len`."""
        home = self._files.home_of(node)
        if home is None or not isinstance(node, cst.Name | cst.Attribute) or not _is_evaluated(home, node):
            return None
        name = home.names.qualified(node)
        return name and self._files.dotted(name)

    def call_to(self, node: cst.CSTNode | None, *names: str) -> Call | None:
        """`node` as a call, if it calls one of these qualified names under any import or alias."""
        home = self._files.home_of(node)
        if home is None or not isinstance(node, cst.Call):
            return None
        # Comparing last parts first spares reading what the file imports.
        written = home.names.last_parts(node.func)
        for name in qualified_names(names):
            if name.rpartition(".")[2] in written and home.names.qualified(node.func) in home.names.meanings(name):
                return Call(node, name)
        return None

    def method_call(self, node: cst.CSTNode | None, *names: str) -> Call | None:
        """`node` as a call, if it is `anything.name(...)` for one of these names."""
        attribute_names(names)
        self._files.home_of(node)  # Refuses what is no node.
        if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and node.func.attr.value in names:
            return Call(node, node.func.attr.value)
        return None

    def derives_from(self, node: cst.CSTNode | None, name: str) -> bool:
        """Whether `node` defines a class with this qualified name among its ancestors."""
        qualified_names((name,))
        home = self._files.home_of(node)
        if home is None or not isinstance(node, cst.ClassDef):
            return False
        cls, wanted = home.classes.of(node), home.names.meanings(name)
        return any(base.name in wanted for base in cls.mro[1:]) or (cls.is_module and "torch.nn.Module" in wanted)

    def in_forward(self, node: cst.CSTNode | None) -> bool:
        """Whether `node` is in a module's `forward`, or in something in the same file that one calls."""
        home = self._files.home_of(node)
        return home is not None and node is not None and home.in_forward(node)

    def value(self, node: cst.CSTNode | None) -> Value:
        """What an expression evaluates to, or what a parameter or an assignment's target is given."""
        home = self._files.home_of(node)
        if home is None or node is None:
            return Value()
        if binding := home.scopes.binding_at(_parameter_or_self(home, node)):
            found = home.values.of_binding(binding)
        elif isinstance(node, cst.BaseExpression) and _is_evaluated(home, node):
            found = home.values.of(node)
        else:
            return Value()
        tensor = found.tensor if found.is_tensor(Confidence.POSSIBLE) else None
        classes = {instance.name for instance in found.every(Instance)}
        return Value(
            is_tensor=found.is_tensor(Confidence.LIKELY),
            may_be_tensor=found.tensor is not None,
            dtype=tensor.dtype if tensor else None,
            device=_DEVICES.get(tensor.device_kind) if tensor else None,
            is_module=found.is_module,
            class_name=(self._files.dotted(classes.pop()) or None) if len(classes) == 1 else None,
            constant=found.literal,
            is_none=found.is_just(Primitive.NONE),
        )

    def sources(self, node: cst.CSTNode | None) -> Flow:
        """The expressions that make the value of `node`, or past which it can't be followed.

        It follows the very object: through variables, containers, attributes, helpers and the callers in the same
        file, but not into the operands that it was computed from.
        """
        home = self._files.home_of(node)
        if home is None or not isinstance(node, cst.BaseExpression) or not _is_evaluated(home, node):
            return Flow()
        search = home.flow.backward(node, callers=True).run()
        return self._flow([source.place.node for source in search.sources] or [node], search.is_complete)

    def uses(self, node: cst.CSTNode | None) -> Flow:
        """The reverse of `sources`: the expressions that may have the value of `node`, starting with itself.

        For a parameter or an assignment's target, they start with the reads of that variable.
        """
        home = self._files.home_of(node)
        if home is None or node is None:
            return Flow()
        if binding := home.scopes.binding_at(_parameter_or_self(home, node)):
            search = home.flow.forward(binding)
        elif isinstance(node, cst.BaseExpression) and _is_evaluated(home, node):
            search = home.flow.forward(node)
        else:
            return Flow()
        found = [place.node for place in search if not place.path]
        return self._flow(found, search.is_complete)

    def parent(self, node: cst.CSTNode | None) -> cst.CSTNode | None:
        """The node that `node` is a child of. That of an argument's value is the `Arg`."""
        home = self._files.home_of(node)
        return home.tree.parent(node) if home and node else None

    def enclosing(self, node: cst.CSTNode | None, node_type: type[N]) -> N | None:
        """The nearest node of this type around `node`."""
        home = self._files.home_of(node)
        return home.tree.enclosing(node, node_type) if home and node else None

    def text(self, node: cst.CSTNode | None) -> str:
        """The code of `node` as it is written, without its own parentheses or decorators."""
        if node is None:
            return ""
        home = self._files.home_of(node)
        return home.tree.text(node) if home else cst.Module(()).code_for_node(node)

    def is_local(self, node: cst.CSTNode | None) -> bool:
        """Whether `node` is in the file that is linted. `sources` and `uses` also find those of other files."""
        return self._files.home_of(node) is self._files.linted

    def _flow(self, nodes: Iterable[cst.BaseExpression], is_complete: bool) -> Flow:
        flow = Flow(dict.fromkeys(nodes))
        flow.is_complete = is_complete
        for node in flow:
            self._files.admit(node)
        return flow


def _is_evaluated(home: SemanticModel, node: cst.BaseExpression) -> bool:
    """A `Name` may also be a keyword, the part after a dot, or what a statement binds."""
    return not isinstance(node, cst.Name) or home.scopes.is_read(node)


def _parameter_or_self(home: SemanticModel, node: cst.CSTNode) -> cst.CSTNode:
    """A parameter's name stands for the parameter."""
    parent = home.tree.parent(node)
    return parent if isinstance(parent, cst.Param) and parent.name is node else node
