"""The objects of `torch.distributions`, which live where their parameters do and never move."""

from dataclasses import replace

import libcst as cst

from torchlint.knowledge.tables import names
from torchlint.semantic.infer.devices import default_device_may_differ
from torchlint.semantic.infer.operations import combine
from torchlint.semantic.infer.values import (
    SOME,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

SAMPLERS = names("sample rsample")

_ELEMENTWISE = names("Bernoulli Beta Cauchy Exponential Gamma Gumbel Laplace LogNormal Normal Poisson StudentT Uniform")
_KINDS = _ELEMENTWISE | names("Categorical Dirichlet MultivariateNormal OneHotCategorical")
_PARAMETERS = names("loc scale low high probs logits rate concentration")


class Distributions:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file

    def with_parameters(self, made: Instance, call: cst.Call, operand: Operand) -> Instance:
        """`made`, knowing where it lives if it is a distribution."""
        if not is_distribution(made.name) or any(argument.star for argument in call.args) or self._is_moved_by_hand():
            return made
        given = [
            UNKNOWN if self._may_be_given_a_tensor(node, operand) else operand(node)
            for node in parameter_arguments(call)
        ]
        if all(values.is_just(Primitive.NUMBER) for values in given):
            is_default = not default_device_may_differ(self._file, call)
            return replace(made, parameters=Tensor(DeviceKind.DEFAULT, 0, is_fresh=True)) if is_default else made
        tensor = combine(given)
        is_known = all(values.is_tensor() or values.is_just(Primitive.NUMBER) for values in given)
        if tensor is None or (tensor.device_kind.is_host and not is_known):
            return made
        return replace(made, parameters=replace(tensor, confidence=Confidence.PROVEN))

    def sample(self, distribution: Instance, call: cst.Call, operand: Operand) -> AbstractValue:
        tensor = distribution.parameters
        assert tensor is not None
        rank = tensor.rank if distribution.name.rpartition(".")[2] in _ELEMENTWISE else None
        shape = CallSite(call).value("sample_shape", 0)
        return AbstractValue.of(tensor.with_rank(SOME if shape and _has_dimensions(shape, operand) else rank))

    def _may_be_given_a_tensor(self, node: cst.BaseExpression, operand: Operand) -> bool:
        """An argument such as `mean=0.0` passes for a number, whatever its callers give."""
        method = self._file.classes.method_around(node)
        if (method and method.name == "__init__") or not operand(node).is_just(Primitive.NUMBER):
            return False
        variables = (name for name in self._file.tree.walk(node, cst.Name) if self._file.scopes.is_read(name))
        bindings = (binding for variable in variables for binding in self._file.variables.bindings(variable))
        return any(isinstance(binding.node, cst.Param) and binding.node.default for binding in bindings)

    def _is_moved_by_hand(self) -> bool:
        """As by `self.noise.loc = self.noise.loc.cuda()`."""
        tree = self._file.tree
        fields = (
            field
            for name in _PARAMETERS
            for field in tree.attributes_named(name)
            if nodes.dotted(field.value) != "self"
        )
        return any(isinstance(tree.parent(field), cst.AssignTarget | cst.Element) for field in fields)


def is_distribution(name: str) -> bool:
    return name.startswith("torch.distributions.") and name.rpartition(".")[2] in _KINDS


def _has_dimensions(shape: cst.BaseExpression, operand: Operand) -> bool:
    if isinstance(shape, cst.Call) and nodes.last_name(shape.func) == "Size":
        return bool(shape.args) and _has_dimensions(shape.args[0].value, operand)
    values = operand(shape)
    return values.is_just(Primitive.SHAPE) or (
        bool(values.every(Container)) and all(sizes.items for sizes in values.of_kind(Container))
    )


def parameter_arguments(call: cst.Call) -> list[cst.BaseExpression]:
    return [
        argument.value for argument in call.args if not argument.keyword or argument.keyword.value != "validate_args"
    ]
