"""The rewrites that a template in the table of torch's API can't express. A row names one as `@name`."""

from collections.abc import Callable
from functools import partial

import libcst as cst

from torchlint.findings import Edit
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Primitive
from torchlint.source.text import Span
from torchlint.syntax import nodes
from torchlint_rules.torch_api._call_rewrite import CallRewrite, Declined, require
from torchlint_rules.torch_api._elements import are_whole, may_be_computed_with


def _autocast(device: str, dtype: str, rewrite: CallRewrite) -> None:
    rewrite.follow("enabled=enabled, dtype=dtype, cache_enabled=cache_enabled")
    rewrite.first.append(rewrite.code(f'"{device}"'))
    bound = rewrite.bound()
    is_off = "enabled" in bound and nodes.literal(bound["enabled"].value) is False
    # The new one would take its dtype from an autocast around it.
    if "dtype" not in bound and not is_off:
        rewrite.last.append(rewrite.code(f"dtype=torch.{dtype}"))


def _qr(rewrite: CallRewrite) -> None:
    rewrite.follow(_after_input(rewrite, "mode=some, out=out"))
    if "some" in rewrite.bound():
        rewrite.choose("some", "mode", "reduced", "complete")


def _symeig(rewrite: CallRewrite) -> None:
    rewrite.follow(_after_input(rewrite, "eigenvectors=eigenvectors, UPLO=upper, out=out"))
    bound = rewrite.bound()
    if "upper" in bound:
        rewrite.choose("upper", "UPLO", "U", "L")
    else:
        rewrite.last.append(rewrite.code('UPLO="U"'))
    wanted = bound.get("eigenvectors")
    # `eigh` always computes them.
    rewrite.is_safe &= wanted is not None and nodes.literal(wanted.value) is True
    if wanted:
        _drop_argument(rewrite, wanted)


def _matrix_rank(rewrite: CallRewrite) -> None:
    rewrite.follow("input, tol=tol, hermitian=symmetric, out=out")
    if tolerance := rewrite.bound().get("tol"):
        # None is no longer accepted.
        require(not nodes.is_none(tolerance.value))
        rewrite.is_safe &= nodes.number_value(tolerance.value) is not None


def _solve(rewrite: CallRewrite) -> None:
    """Only where nothing but the solution is taken from the old pair."""
    rewrite.follow("A, input")
    # The new one reads a right-hand side of one dimension less than the matrix as a batch of vectors.
    rewrite.is_safe = False
    tree, call = rewrite.model.tree, rewrite.call.node
    match outer := tree.parent(call):
        case (
            cst.Attribute(attr=cst.Name("solution"))
            | cst.Subscript(slice=[cst.SubscriptElement(cst.Index(cst.Integer("0")))])
        ):
            unwanted = Span(tree.outer_span(call).end, tree.span(outer).end)
        case cst.Assign(targets=[cst.AssignTarget(cst.Tuple([cst.Element(solution), cst.Element(factors)]) as pair)]):
            binding = rewrite.model.scopes.binding_at(factors)
            require(isinstance(factors, cst.Name) and binding and rewrite.model.variables.is_unused(binding))
            unwanted = Span(tree.outer_span(solution).end, tree.span(pair).end)
        case _:
            raise Declined
    require(not tree.source.has_comment(unwanted))
    rewrite.edits.append(Edit(unwanted, ""))


def _chain_matmul(rewrite: CallRewrite) -> None:
    call, tree = rewrite.call, rewrite.model.tree
    matrices = [argument for argument in call.node.args if argument.keyword is None and argument.star != "**"]
    require(matrices and matrices == list(call.node.args[: len(matrices)]))
    # The new one refuses a single matrix.
    is_several = sum(not argument.star for argument in matrices) > 1
    require(is_several or call.has_star_args)
    rewrite.is_safe &= is_several
    rewrite.edits.append(rewrite.expressions.insert(tree.outer_span(matrices[0]).start, "["))
    rewrite.edits.append(rewrite.expressions.insert(tree.outer_span(matrices[-1].value).end, "]"))


def _range(rewrite: CallRewrite) -> None:
    """For whole numbers, an end one further on gives the same elements, whatever the step."""
    bound, model = rewrite.bound(), rewrite.model
    step = nodes.number_value(bound["step"].value) if "step" in bound else 1
    if not isinstance(step, int) or not step or not {"start", "end"} <= bound.keys():
        raise Declined
    start, end = bound["start"].value, bound["end"]
    for limit in (start, end.value):
        if not are_whole(model, Place(limit)):
            require(not may_be_computed_with(model, limit, (cst.Float, cst.Divide)))
            rewrite.is_safe = False
    text = _moved(rewrite, end, 1 if step > 0 else -1)
    rewrite.changed[end] = f"end={text}" if end.keyword else text
    dtype = model.names.qualified(bound["dtype"].value) if "dtype" in bound else None
    if "out" not in bound and not (dtype or "").startswith("torch."):
        _make_fractional(rewrite)


def _make_fractional(rewrite: CallRewrite) -> None:
    """One float among its arguments gives `arange` the default dtype. TorchScript can't ask for that by name."""
    bound = rewrite.bound()
    for argument in filter(None, map(bound.get, ("start", "step"))):
        if (number := nodes.number_value(argument.value)) is not None:
            rewrite.changed[argument] = (
                f"{argument.keyword.value}={float(number)}" if argument.keyword else str(float(number))
            )
            return
    if bound["end"].keyword:
        rewrite.last.append("step=1.0")
    else:
        rewrite.changed[bound["end"]] = f"{rewrite.changed[bound['end']]}, 1.0"


def _moved(rewrite: CallRewrite, argument: cst.Arg, by: int) -> str:
    """The argument's value, plus or minus one."""
    value, sign = argument.value, "+" if by > 0 else "-"
    if (number := nodes.number_value(value)) is not None:
        return str(number + by)
    if not isinstance(value, cst.BinaryOperation) or not isinstance(value.operator, cst.Add | cst.Subtract):
        return f"{rewrite.expressions.atom_text(value)} {sign} 1"
    cancels = nodes.number_value(value.right) == 1 and isinstance(value.operator, cst.Subtract) == (by > 0)
    if cancels and not rewrite.expressions.has_comment(value):
        return rewrite.model.tree.outer_text(value.left)
    return f"{rewrite.arguments.text(argument)} {sign} 1"


def _reduction(rewrite: CallRewrite) -> None:
    bound = rewrite.bound()
    old = [argument for parameter, argument in bound.items() if parameter in ("size_average", "reduce")]
    require("reduction" not in bound and not any(nodes.string_value(argument.value) for argument in old))
    # A later positional argument would move up.
    later = rewrite.call.node.args[rewrite.call.node.args.index(old[0]) :]
    require(all(argument.keyword or argument in old for argument in later))
    reduction = "none" if not rewrite.flag("reduce", True) else "mean" if rewrite.flag("size_average", True) else "sum"
    rewrite.changed[old[0]] = rewrite.code(f'reduction="{reduction}"')
    for argument in old[1:]:
        _drop_argument(rewrite, argument)
    rewrite.title = f"Pass `{rewrite.changed[old[0]]}`"


def _clone(rewrite: CallRewrite) -> None:
    bound, call = rewrite.bound(), rewrite.call.node
    require(bound.keys() <= {"data", "dtype", "device", "requires_grad"} and not rewrite.expressions.has_comment(call))
    text = f"{rewrite.expressions.atom_text(bound['data'].value)}.detach().clone()"
    if moves := [rewrite.arguments.text(bound[name], name) for name in bound if name in ("dtype", "device")]:
        text += f".to({', '.join(moves)})"
    if "requires_grad" in bound:
        text += f".requires_grad_({rewrite.arguments.text(bound['requires_grad'])})"
    rewrite.edits.append(rewrite.expressions.replace(call, text))
    # Unlike the old call, it fails for a list or a number that a caller passes in place of the tensor.
    rewrite.is_safe = False
    rewrite.title = "Use `.detach().clone()`"


def _sparse(rewrite: CallRewrite) -> None:
    """Whatever its name, the old constructor keeps the dtype of its values. Three numbers are a shape."""
    require(
        not any(rewrite.model.values.of(given.value).is_just(Primitive.NUMBER) for given in rewrite.call.positional)
    )


def _bool_mask(rewrite: CallRewrite) -> None:
    mask = rewrite.bound()["mask"].value
    # `~` turns a uint8 1 into 254, which is still true.
    require(not may_be_computed_with(rewrite.model, mask, (cst.BitInvert,)))
    # TorchScript has no `.bool()`.
    cast = f"to({rewrite.code('torch.bool')})"
    match mask:
        case cst.Call(func=cst.Attribute(cst.Comparison(), cst.Name("byte") as method), args=()):
            span = Span(rewrite.model.tree.span(method).start, rewrite.model.tree.span(mask).end)
            require(not rewrite.model.tree.source.has_comment(span))
            rewrite.edits.append(Edit(span, cast))
        case _:
            # Any other `.byte()` stays, since it rounds 0.5 down to false.
            rewrite.edits += rewrite.expressions.append(mask, f".{cast}")
    rewrite.title = "Convert the mask to bool"


def _drop(rewrite: CallRewrite) -> None:
    parameter = rewrite.use.fact.when.split()[-1]
    argument = rewrite.use.argument(parameter)
    assert argument is not None
    _drop_argument(rewrite, argument)
    # Where it still exists, it prints a log.
    is_off = nodes.literal(argument.value) is False
    rewrite.is_safe &= rewrite.use.is_gone or is_off
    rewrite.title = f"Remove `{parameter}`" if is_off else f"Remove `{parameter}`, and with it the log of changes"


def _call(rewrite: CallRewrite) -> None:
    """A flag has become a function."""
    rewrite.edits.append(rewrite.expressions.insert(rewrite.model.tree.span(rewrite.use.node).end, "()"))


def _string_classes(rewrite: CallRewrite) -> None:
    node = rewrite.use.node
    require(all(rewrite.imports.spell(f"builtins.{name}", node) for name in ("str", "bytes")))
    rewrite.edits.append(rewrite.expressions.replace(node, "(str, bytes)"))


def _drop_argument(rewrite: CallRewrite, argument: cst.Arg) -> None:
    require(not rewrite.expressions.has_comment(argument))
    rewrite.is_safe &= not any(rewrite.model.tree.walk(argument, cst.Call))
    rewrite.changed[argument] = None


def _after_input(rewrite: CallRewrite, keywords: str) -> str:
    """A template that moves no argument, for a recipe that goes on to edit them where they stand."""
    given = rewrite.bound().get("input")
    require(given is None or given is rewrite.call.node.args[0])
    return f"input, {keywords}"


RECIPES: dict[str, Callable[[CallRewrite], None]] = {
    "bool_mask": _bool_mask,
    "call": _call,
    "chain_matmul": _chain_matmul,
    "clone": _clone,
    "cpu_autocast": partial(_autocast, "cpu", "bfloat16"),
    "cuda_autocast": partial(_autocast, "cuda", "float16"),
    "drop": _drop,
    "matrix_rank": _matrix_rank,
    "qr": _qr,
    "range": _range,
    "reduction": _reduction,
    "solve": _solve,
    "sparse": _sparse,
    "string_classes": _string_classes,
    "symeig": _symeig,
}
