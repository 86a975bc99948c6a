"""A call for each row of the table of torch's API that needs arguments. Each leaves its result in `r`.

For a removed API, the second of a pair computes what the old call gave, in another way than the fix does.
"""

PRELUDE = """\
import functorch
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
A = torch.tensor([[4.0, 1.0], [1.0, 3.0]])
U = torch.tensor([[4.0, 1.0], [0.0, 3.0]])
B = torch.randn(3, 2)
x = torch.tensor([1.0, 2.0])
image = torch.randn(1, 1, 2, 2)
layer = nn.Linear(2, 2)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
"""

_SYMEIG = "r = (A + 0, torch.tensor(7.0))"
_FROM_EIGH = "\nr = (v @ w.diag() @ v.T, w.sum())"
_SOLVED = "r = U.inverse() @ A"
_MASK = "mask = torch.tensor([1, 0], dtype=torch.uint8)\n"
_FUNCTION = """\
class Twice(torch.autograd.Function):
    @staticmethod
    @torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)
    def forward(ctx, y):
        return 2 * y
    @staticmethod
    @torch.cuda.amp.custom_bwd
    def backward(ctx, grad):
        return 2 * grad
r = torch.autograd.grad(Twice.apply(x.requires_grad_()).sum(), x)"""
_SCHEDULERS = {
    "ConstantLR": "",
    "CosineAnnealingLR": ", 5",
    "CosineAnnealingWarmRestarts": ", 5",
    "CyclicLR": ", 0.01, 0.1",
    "ExponentialLR": ", 0.5",
    "LambdaLR": ", abs",
    "LinearLR": "",
    "MultiStepLR": ", [2]",
    "MultiplicativeLR": ", abs",
    "OneCycleLR": ", 0.1, 10",
    "PolynomialLR": "",
    "ReduceLROnPlateau": "",
    "SequentialLR": ", [torch.optim.lr_scheduler.LinearLR(optimizer)], []",
    "StepLR": ", 2",
}
_LABELS = "torch.tensor([0, 1, 0])"
_LOSS_INPUTS = {
    "binary_cross_entropy": "B.sigmoid(), (B > 0).float()",
    "cosine_embedding_loss": "B, B.flip(0), torch.ones(3)",
    "cross_entropy": f"B, {_LABELS}",
    "margin_ranking_loss": "x, -x, -x.sign()",
    "multi_margin_loss": f"B, {_LABELS}",
    "multilabel_margin_loss": "B, torch.tensor([[0, -1]] * 3)",
    "nll_loss": f"B, {_LABELS}",
    "triplet_margin_loss": "B, B.flip(0), B + 0.1",
}
_LOSS_INPUTS |= {name.replace("_", ""): inputs for name, inputs in _LOSS_INPUTS.items()}
_LOSS_INPUTS |= {"bceloss": _LOSS_INPUTS["binary_cross_entropy"], "crossentropyloss": _LOSS_INPUTS["cross_entropy"]}

SCRIPTED_EXAMPLES = {
    "torch.cuda.amp.autocast": "with torch.cuda.amp.autocast(enabled=True):\n    r = A @ A",
    "torch.cpu.amp.autocast": "with torch.cpu.amp.autocast():\n    r = A @ A",
    "torch.lu": "r = torch.lu(A)[0]",
    "torch.range": "r = torch.range(A.size(0), A.size(1) + 3)",
    **{
        f"{module}.{name}": f"r = {module}.{name}()"
        for module, name in [
            ("torch", "is_autocast_cpu_enabled"),
            ("torch._utils", "is_compiling"),
            ("torch._dynamo", "is_compiling"),
            ("torch._dynamo.external_utils", "is_compiling"),
        ]
    },
}
"""For TorchScript, where it refuses the usual example for a reason other than the row's symbol."""


def loss_example(symbol):
    name = symbol.rpartition(".")[2]
    inputs = _LOSS_INPUTS.get(name.lower(), "B, B.flip(0).abs()")
    return f"r = {symbol}({inputs}, size_average=False)" if name.islower() else f"r = {symbol}(reduce=False)({inputs})"


def programs(fact):
    """The row's example, and one that gives its old result. By default an example passes no arguments."""
    module, _, name = fact.symbol.rpartition(".")
    if fact.fix == "@reduction":
        code = loss_example(fact.symbol)
    elif fact.is_method:
        code = f"r = A.{name}()"
    else:
        code = f"import {fact.symbol}" if fact.when == "module" else f"from {module} import {name}\nr = {name}()"
    code = EXAMPLES.get(fact.symbol, code)
    return code if isinstance(code, tuple) else (code, code)


EXAMPLES = {
    "torch.symeig": (f"w, v = torch.symeig(U, eigenvectors=True){_FROM_EIGH}", _SYMEIG),
    "torch.Tensor.symeig": (f"w, v = U.symeig(True){_FROM_EIGH}", _SYMEIG),
    "torch.solve": ("r, _ = torch.solve(A, U)", _SOLVED),
    "torch.gesv": ("r = torch.gesv(A, U)[0]", _SOLVED),
    "torch.Tensor.solve": "A.solve(U)",
    "torch.eig": "torch.eig(A)",
    "torch.Tensor.eig": "A.eig()",
    "torch.lstsq": "torch.lstsq(A, U)",
    "torch.Tensor.lstsq": "A.lstsq(U)",
    "torch.matrix_rank": ("r = torch.matrix_rank(A, 3.0, symmetric=True)", "r = torch.tensor(1)"),
    "torch.fft": "torch.fft(A, 1)",
    "torch.set_deterministic": ("r = torch.set_deterministic(d=False)", "r = None"),
    "torch.is_deterministic": ("r = torch.is_deterministic()", "r = False"),
    "torch._six.inf": ("from torch._six import inf\nr = inf", "r = float('inf')"),
    "torch._six.nan": ("r = str(torch._six.nan)", "r = 'nan'"),
    "torch._six.container_abcs": (
        "from torch._six import container_abcs\nr = isinstance({}, container_abcs.Mapping)",
        "r = True",
    ),
    "torch._six.int_classes": ("from torch._six import int_classes\nr = isinstance(1, int_classes)", "r = True"),
    "torch._six.string_classes": ("r = isinstance(b'', torch._six.string_classes)", "r = True"),
    "torch._utils._accumulate": ("from torch._utils import _accumulate\nr = list(_accumulate([1, 2]))", "r = [1, 3]"),
    "torch.Tensor.masked_fill": (f"{_MASK}r = x.masked_fill(mask, 0)", "r = torch.tensor([0.0, 2.0])"),
    "torch.Tensor.masked_fill_": (f"{_MASK}r = x.masked_fill_(1 - mask, 0)", "r = torch.tensor([1.0, 0.0])"),
    "torch.Tensor.masked_scatter": (f"{_MASK}r = x.masked_scatter(mask, -x)", "r = torch.tensor([-1.0, 2.0])"),
    "torch.Tensor.masked_scatter_": (f"{_MASK}r = x.masked_scatter_(mask, -x)", "r = torch.tensor([-1.0, 2.0])"),
    "torch.Tensor.masked_select": ("r = x.masked_select((x > 1).byte())", "r = x[1:]"),
    "torch.masked_select": (f"{_MASK}r = torch.masked_select(x, mask)", "r = x[:1]"),
    **{
        f"torch.optim.lr_scheduler.{name}": tuple(
            f"r = torch.optim.lr_scheduler.{name}(optimizer{rest}{verbose}).get_last_lr()"
            for verbose in (", verbose=True", "")
        )
        for name, rest in _SCHEDULERS.items()
    },
    # Autocast for CUDA turns itself off where there is none, but still sets the dtype.
    "torch.cuda.amp.autocast": "with torch.autocast('cuda', torch.bfloat16), torch.cuda.amp.autocast(True):\n    "
    + "r = str((torch.is_autocast_enabled('cuda'), torch.get_autocast_dtype('cuda')))",
    "torch.cpu.amp.autocast": "with torch.autocast('cpu', torch.float16), torch.cpu.amp.autocast():\n    r = A @ A",
    "torch.cuda.amp.GradScaler": "r = vars(torch.cuda.amp.GradScaler(8.0, enabled=False))",
    "torch.cpu.amp.GradScaler": "r = torch.cpu.amp.GradScaler(8.0).scale(x)",
    "torch.cuda.amp.custom_fwd": _FUNCTION,
    "torch.cuda.amp.custom_bwd": _FUNCTION,
    **{f"torch.get_autocast_{kind}_dtype": f"r = str(torch.get_autocast_{kind}_dtype())" for kind in ("cpu", "gpu")},
    **{
        f"torch.onnx.{name}": f"import torch.onnx.utils\nwith torch.onnx.{name}(layer{rest}): pass"
        for name, rest in {
            "select_model_mode_for_export": ", torch.onnx.TrainingMode.EVAL",
            "utils.disable_apex_o2_state_dict_hook": "",
            "utils.exporter_context": ", torch.onnx.TrainingMode.EVAL, False",
        }.items()
    },
    "torch.qr": "q, upper = torch.qr(B, False)\nr = (q, upper)",
    "torch.Tensor.qr": "r = B.qr().R",
    "torch.cholesky": "r = torch.empty(2, 2)\ntorch.cholesky(A, True, out=r)",
    "torch.Tensor.cholesky": "r = A.cholesky(True)",
    "torch.chain_matmul": "r = torch.chain_matmul(B, A, U)",
    "torch.range": "r = torch.range(0, 5, 2)",
    "torch.lu": "r = tuple(torch.lu(A))",
    "torch.Tensor.lu": "r = tuple(A.lu(True))",
    "torch.lu_solve": "factors, pivots = torch.linalg.lu_factor(A)\nr = torch.lu_solve(U, factors, pivots)",
    "torch.Tensor.lu_solve": "U.lu_solve(*torch.linalg.lu_factor(A))",
    "torch.triangular_solve": "torch.triangular_solve(A, U)",
    "torch.Tensor.triangular_solve": "A.triangular_solve(U)",
    "torch.meshgrid": "r = torch.meshgrid(x, B[:, 0])",
    "torch.tensor": "r = torch.tensor(B, dtype=torch.float64, requires_grad=True)\nr = (r.requires_grad, r.is_leaf, r)",
    "torch.set_default_tensor_type": "torch.set_default_tensor_type(torch.FloatTensor)",
    "torch.autograd.Variable": "torch.autograd.Variable(x, volatile=True)",
    "torch.sparse.FloatTensor": "r = torch.sparse.FloatTensor(torch.tensor([[0, 2]]), x.double(), (3,))",
    "torch.sparse.LongTensor": "r = torch.sparse.LongTensor(torch.tensor([[0, 2]]), x, (3,))",
    "torch.Tensor.resize_as": "x.resize_as(x)",
    **{f"torch.has_{name}": f"r = torch.has_{name}" for name in ("cuda", "cudnn", "mkldnn", "mps")},
    **{f"torch.{name}": f"r = torch.{name}(A, 3, U)" for name in ("add", "sub")},
    **{f"torch.Tensor.{name}": f"r = A.{name}(-3, U)" for name in ("add", "add_", "sub_")},
    **{f"torch.{name}": f"r = torch.{name}(x, 3, U, A)" for name in ("addcmul", "addcdiv")},
    **{f"torch.Tensor.{name}": f"r = U.{name}(3, x, A)" for name in ("addcmul", "addcmul_", "addcdiv", "addcdiv_")},
    **{f"torch.Tensor.{name}": f"r = A.{name}(3, -2, B.t(), B)" for name in ("addmm", "addmm_")},
    **{
        f"torch.nn.init.{name}": f"r = nn.init.{name}(B)"
        for name in "uniform normal eye xavier_uniform xavier_normal kaiming_uniform kaiming_normal orthogonal".split()  # noqa: SIM905
    },
    "torch.nn.init.constant": "r = nn.init.constant(B, 2)",
    "torch.nn.init.dirac": "r = nn.init.dirac(image)",
    "torch.nn.init.sparse": "r = nn.init.sparse(B, 0.5)",
    **{f"functorch.{name}": f"r = functorch.{name}(torch.sum)(B)" for name in ("vmap", "grad", "grad_and_value")},
    **{
        f"functorch.{name}": f"r = functorch.{name}(torch.sin)(x)"
        for name in ("jacrev", "jacfwd", "hessian", "functionalize")
    },
    "functorch.vjp": "r = functorch.vjp(torch.sin, x)[1](x)",
    "functorch.jvp": "r = functorch.jvp(torch.sin, (x,), (x,))",
    "functorch.make_functional": "functorch.make_functional(layer)",
    "functorch.make_functional_with_buffers": "functorch.make_functional_with_buffers(layer)",
    "functorch.combine_state_for_ensemble": "functorch.combine_state_for_ensemble([layer])",
    "torch.nn.functional.upsample": "r = F.upsample(image, None, 2.0, 'bilinear', False)",
    "torch.nn.functional.upsample_nearest": "r = F.upsample_nearest(image, 3)",
    "torch.nn.functional.upsample_bilinear": "r = F.upsample_bilinear(image, scale_factor=2.0)",
    "torch.nn.NLLLoss2d": "r = nn.NLLLoss2d()(image, torch.zeros(1, 2, 2, dtype=torch.long))",
    "torch.nn.utils.clip_grad_norm": "x.grad = 5 * x\nr = (nn.utils.clip_grad_norm([x], 1), x.grad)",
    "torch.nn.utils.stateless.functional_call": (
        "r = nn.utils.stateless.functional_call(layer, parameters_and_buffers={'weight': U}, args=(x,), strict=False)"
    ),
    "torch.nn.utils.weight_norm": "nn.utils.weight_norm(layer)",
    "torch.distributed.reduce_op": "r = dist.reduce_op.SUM == dist.ReduceOp.SUM",
    **{
        f"torch.distributed.{name}": f"r = torch.zeros(2)\ndist.{name}(r, x)"
        for name in ("all_gather_into_tensor", "reduce_scatter_tensor", "_all_gather_base", "_reduce_scatter_base")
    },
    "torch.distributed.distributed_c10d._get_global_rank": (
        "r = dist.distributed_c10d._get_global_rank(dist.group.WORLD, rank=0)"
    ),
    "torch.distributed.launch.main": "import torch.distributed.launch\ntorch.distributed.launch.main(1, 2)",
    "torch.library.impl_abstract": """\
library = torch.library.Library("torchlint_example", "FRAGMENT")
library.define("halve(Tensor x) -> Tensor")
torch.library.impl_abstract("torchlint_example::halve", lambda y: y[:1].clone(), lib=library)
r = torch.ops.torchlint_example.halve(x.to("meta")).shape
library._destroy()""",
    "torch.utils._pytree._register_pytree_node": """\
class Box: ...
torch.utils._pytree._register_pytree_node(Box, lambda box: ([x], None), lambda leaves, context: Box())
r = torch.utils._pytree.tree_leaves(Box())""",
    "torch.utils.data.graph_settings.apply_shuffle_seed": """\
from torch.utils.data import graph_settings
pipe = torch.utils.data.datapipes.iter.IterableWrapper(range(9)).shuffle()
r = list(graph_settings.apply_shuffle_seed(pipe, torch.Generator().manual_seed(1)))""",
    "torchvision.transforms.Scale": (
        "from torchvision import transforms\nr = transforms.Scale(4)(image).shape",
        "r = (1, 1, 4, 4)",
    ),
    "torchvision.transforms.RandomSizedCrop": (
        "from torchvision import transforms\nr = transforms.RandomSizedCrop(4)(image).shape",
        "r = (1, 1, 4, 4)",
    ),
    "torchvision.transforms.functional_tensor.rgb_to_grayscale": (
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale\nr = rgb_to_grayscale(image).shape",
        "r = image.shape",
    ),
    "torchvision.models.utils.load_state_dict_from_url": (
        "from torchvision.models.utils import load_state_dict_from_url\nr = load_state_dict_from_url.__module__",
        "r = 'torch.hub'",
    ),
    "torch.norm": "torch.norm(A)",
    "torch.Tensor.norm": "A.norm()",
    "torch.svd": "torch.svd(A)",
    "torch.Tensor.svd": "A.svd()",
    "torch.ger": "r = torch.ger(x, vec2=B[:, 0])",
    "torch.Tensor.ger": "r = x.ger(B[:, 0])",
    "torch.nn.UpsamplingNearest2d": "r = nn.UpsamplingNearest2d(3)(image)",
    "torch.nn.UpsamplingBilinear2d": "r = nn.UpsamplingBilinear2d(scale_factor=2)(image)",
    "torch.jit.script": "torch.jit.script(layer)",
    "torch.jit.script_method": "torch.jit.script_method(nn.Identity.forward)",
    "torch.jit.trace": "torch.jit.trace(layer, x)",
    "torch.jit.trace_module": "torch.jit.trace_module(layer, {'forward': x})",
    "torch.jit.save": "torch.jit.save(None, None)",
    "torch.jit.set_fusion_strategy": "torch.jit.set_fusion_strategy(None)",
    **{
        f"torch.jit.{name}": f"torch.jit.{name}(None)"
        for name in ("load", "freeze", "fork", "wait", "interface", "optimize_for_inference")
    },
    "torch.utils.data._utils.collate.default_collate": (
        "from torch.utils.data._utils.collate import default_collate\nr = default_collate([x, x])"
    ),
    "torch.utils.data._utils.collate.default_convert": "r = torch.utils.data._utils.collate.default_convert([x])",
    "torch.optim.lr_scheduler._LRScheduler": """\
class Halved(torch.optim.lr_scheduler._LRScheduler):
    def get_lr(self):
        return [rate / 2 for rate in self.base_lrs]
r = Halved(optimizer).get_last_lr()""",
    **{
        f"torch._dynamo.{name}": f"r = torch._dynamo.{name}(lambda y: y + 1)(x)"
        for name in ("disable", "allow_in_graph", "assume_constant_result")
    },
    # The old and the new name are one object.
    **{
        f"{module}.{name}": f"from {module} import {name}\nr = id({name})"
        for module, names in {
            "torch.distributed._tensor": ("DTensor", "Replicate", "Shard", "distribute_module", "distribute_tensor"),
            "torch.distributed._composable.fsdp": ("fully_shard",),
        }.items()
        for name in names
    },
}
