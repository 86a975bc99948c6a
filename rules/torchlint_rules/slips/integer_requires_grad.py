import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import dtypes
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Tensor
from torchlint.syntax import nodes

_PARAMETER = "torch.nn.Parameter"
_VARIABLE = "torch.autograd.Variable"
_FROM_DATA = names("tensor as_tensor asarray", "torch.")
_FROM_NUMBERS = _FROM_DATA | names("arange full", "torch.")
_KEEP_WHOLE = (cst.Add, cst.Subtract, cst.Multiply, cst.FloorDivide)
_DEEPEST = 8


class IntegerRequiresGrad(Rule):
    """A tensor of integers or bools that is asked to have a gradient, as a parameter is by default.

    ## Why it matters

    torch takes a tensor's dtype from its data, so `torch.tensor(1)` is an integer. Only floating and complex tensors
    can have gradients:

    ```text
    RuntimeError: Only Tensors of floating point and complex dtype can require gradients
    ```

    It is a warning if the integer is only the default of an argument, since callers may all pass a float.

    ## Example

    ```python
    self.scale = nn.Parameter(torch.tensor(1))
    ```

    Use instead:

    ```python
    self.scale = nn.Parameter(torch.tensor(1.0))
    ```

    ## Not reported

    `nn.Parameter(..., requires_grad=False)`; data with a float in it; a `dtype` or a cast to a floating type.

    ## Fix safety

    The fix writes the literals as floats, or else asks for the default floating dtype. It is unsafe, because a tensor
    of indices or counts should be a buffer instead. There is none if the code names an integer dtype.
    """

    code = "TL417"
    help = "Make it of floats, or register it as a buffer"
    starts_from = (
        selectors.calls_to(_PARAMETER)
        | selectors.method_calls("requires_grad_")
        | selectors.identifiers("requires_grad").enclosing(cst.Call, cst.Assign)
    )

    def visit_Call(self, node: cst.Call) -> None:
        call, literal = CallSite(node), self.model.flow.literal
        is_parameter = self.model.call_to(node, _PARAMETER)
        if is_parameter or self.model.call_to(node, _VARIABLE):
            is_asked = (is_parameter and call.omits("requires_grad", 1)) or literal(
                call.value("requires_grad", 1)
            ) is True
            self._check(node, call.value("data", 0) if is_asked else None)
        elif isinstance(node.func, cst.Attribute) and node.func.attr.value == "requires_grad_":
            is_asked = not node.args or literal(node.args[0].value) is True
            self._check(node, node.func.value if is_asked else None)
        elif (flag := call.value("requires_grad")) and literal(flag) is True:
            self._check(node, node)

    def visit_Assign(self, node: cst.Assign) -> None:
        match node.targets[0].target:
            case cst.Attribute(value=tensor, attr=cst.Name(value="requires_grad")) if nodes.literal(node.value) is True:
                self._check(node, tensor)

    def _check(self, node: cst.CSTNode, tensor: cst.BaseExpression | None) -> None:
        if tensor is None:
            return
        message = "This tensor holds integers{}, so asking for its gradient raises"
        sources = self.model.flow.sources(tensor, fields=False)
        if all(self._is_made_of_integers(source, by_default=True) for source in sources):
            is_sure = all(self._is_made_of_integers(source, by_default=False) for source in sources)
            message = message.format("" if is_sure else " with the default arguments")
            self.report(node, message, self._fix(sources), severity=Severity.ERROR if is_sure else Severity.WARNING)
        elif (tensors := self.model.values.of(tensor).every(Tensor)) and all(t.dtype in dtypes.WHOLE for t in tensors):
            self.report(node, message.format(""))

    def _is_made_of_integers(self, source: Place, *, by_default: bool) -> bool:
        numbers = self._numbers(source)
        return bool(numbers) and all(self._is_whole(source.then(number), by_default, _DEEPEST) for number in numbers)

    def _numbers(self, source: Place) -> list[cst.BaseExpression]:
        """The arguments that decide the dtype of a new tensor."""
        call = self.model.file_of(source.node).call_to(source.node, _FROM_NUMBERS)
        if (
            call is None
            or source.path
            or call.has_star_args
            or not call.omits("dtype", 1 if call.qualified == "torch.as_tensor" else None)
        ):
            return []
        if call.qualified == "torch.arange":
            found = [call.value(name, position) for position, name in enumerate(("start", "end", "step"))]
        elif call.qualified == "torch.full":
            # Before torch 1.7 it always made floats.
            found = [call.value("fill_value", 1)] if (self.model.options.newest_torch or (1, 7)) >= (1, 7) else []
        else:
            found = [call.value("data", 0)]
        return list(filter(None, found))

    def _is_whole(self, place: Place, by_default: bool, depth: int) -> bool:
        """Whether it is an integer, or a list of nothing else."""
        for source in self.model.flow.sources(place, fields=False, into_containers=True):
            node, file = source.node, self.model.file_of(source.node)
            parts: list[cst.BaseExpression] = []
            match node:
                case cst.Integer() | cst.Name(value="True" | "False"):
                    continue
                case cst.Call() if file.call_to(node, names("int len range", "builtins.")):
                    continue
                case cst.List(elements=elements) | cst.Tuple(elements=elements):
                    parts = [element.value for element in elements]
                case cst.ListComp(elt=part) | cst.UnaryOperation(expression=part):
                    parts = [part]
                case cst.BinaryOperation(left=cst.List() as part, operator=cst.Multiply()):
                    parts = [part]
                case cst.BinaryOperation(left=left, right=right) if isinstance(node.operator, _KEEP_WHOLE):
                    parts = [left, right]
                case cst.Name() if by_default and (binding := file.variables.only_binding(node)):
                    parts = (
                        [binding.node.default] if isinstance(binding.node, cst.Param) and binding.node.default else []
                    )
            if source.path or not parts or not depth:
                return False
            if not all(self._is_whole(source.then(part), by_default, depth - 1) for part in parts):
                return False
        return True

    def _fix(self, sources: list[Place]) -> Fix | None:
        call = sources[0].node
        if len(sources) > 1 or not self.tree.has(call) or not isinstance(call, cst.Call):
            return None
        data = self._numbers(sources[0])[-1]
        literals = [item.value for item in data.elements] if isinstance(data, cst.List | cst.Tuple) else [data]
        if all(self.tree.text(literal).removeprefix("-").isdigit() for literal in literals):
            return Fix.unsafe(
                "Write floats", *(self.edit.insert(self.tree.span(literal).end, ".0") for literal in literals)
            )
        dtype = self.edit.imports.spell("torch.get_default_dtype", call)
        return dtype and Fix.unsafe(
            "Ask for floats", *self.edit.add_keyword(call, "dtype", f"{dtype.text}()"), *dtype.edits
        )
