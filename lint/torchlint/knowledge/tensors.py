"""How torch's functions and tensor methods treat devices and dimensions."""

from enum import Enum, auto
from functools import cache
from importlib import resources
from typing import NamedTuple

from torchlint.knowledge.tables import names


class Size(Enum):
    """What decides the number of dimensions of a factory's result."""

    VARIADIC = auto()
    FIRST = auto()
    LAST = auto()
    VECTOR = auto()
    MATRIX = auto()
    DATA = auto()
    LEGACY = auto()
    ARRAY = auto()


LEGACY_DTYPES = {
    "BFloat16Tensor": "bfloat16",
    "BoolTensor": "bool",
    "ByteTensor": "uint8",
    "CharTensor": "int8",
    "DoubleTensor": "float64",
    "FloatTensor": "float32",
    "HalfTensor": "float16",
    "IntTensor": "int32",
    "LongTensor": "int64",
    "ShortTensor": "int16",
}

FACTORIES: dict[str, Size] = {
    f"torch.{name}": size
    for size, words in {
        Size.VARIADIC: "zeros ones empty rand randn",
        Size.FIRST: "full empty_strided",
        Size.LAST: "randint normal",
        Size.VECTOR: """arange range linspace logspace randperm hann_window hamming_window blackman_window
            bartlett_window kaiser_window fft.fftfreq fft.rfftfreq""",
        Size.MATRIX: "eye tril_indices triu_indices",
        Size.DATA: "tensor as_tensor asarray scalar_tensor",
        Size.LEGACY: " ".join(
            ["Tensor sparse.FloatTensor", *LEGACY_DTYPES, *(f"cuda.{name}" for name in LEGACY_DTYPES)]
        ),
        Size.ARRAY: "from_numpy",
    }.items()
    for name in words.split()
}
LIKE_FACTORIES = names("zeros_like ones_like empty_like full_like rand_like randn_like randint_like")
NEW_FACTORIES = {
    **dict.fromkeys(names("new_zeros new_ones new_empty"), Size.VARIADIC),
    "new_full": Size.FIRST,
    "new_tensor": Size.DATA,
    "new": Size.LEGACY,
}
NUMPY_FACTORIES = names(
    "array asarray arange zeros ones empty full eye linspace stack concatenate triu tril", "numpy."
) | names("rand randn permutation", "numpy.random.")
ACCELERATORS = names("cuda mps xpu npu hpu xla mtia")

DTYPES = names(
    """bool uint8 int8 int16 int32 int64 short int long float16 bfloat16 float32 float64 half float double complex64
    complex128 cfloat cdouble""",
    "torch.",
)
DEFAULT_DEVICE_SETTERS = names("set_default_device set_default_tensor_type")


class Result(Enum):
    """The number of dimensions that an operation gives."""

    SAME = auto()
    BROADCAST = auto()
    RESHAPED = auto()
    ONE_MORE = auto()
    REDUCED = auto()
    SOME = auto()
    ANY = auto()
    SEVERAL = auto()
    """A sequence of tensors."""


class Operation(NamedTuple):
    result: Result
    operands: tuple[str, ...]
    """The parameters in order, from the receiver on. Those that are named must be on one device.

    `_` is some other parameter, `?` marks one that may be a number, and `*` a sequence or all that follow.
    """


CASTS = names("float double half bfloat16 long int short char byte bool")
ELEMENTWISE_UNARY = names(
    """abs acos acosh asin asinh atan atanh ceil celu cos cosh elu erf erfc erfinv exp exp2 expit expm1 floor frac gelu
    hardshrink hardsigmoid hardswish hardtanh leaky_relu log log10 log1p log2 logit logsigmoid mish neg negative
    reciprocal relu relu6 round rrelu rsqrt selu sigmoid sign silu sin sinc sinh softplus softshrink softsign sqrt
    square tan tanh tanhshrink threshold trunc"""
)
ELEMENTWISE_BINARY = names(
    """add sub subtract mul multiply div divide true_divide floor_divide remainder fmod atan2 eq ne lt le gt ge greater
    less maximum minimum fmax fmin logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor logaddexp
    hypot xlogy isclose heaviside copysign"""
)
_SAME = """bernoulli bitwise_not cauchy clone conj contiguous cumprod cumsum detach dropout dropout#d
    exponential fill fill_diagonal flip fliplr flipud interpolate inverse isfinite isinf isnan log_softmax logical_not
    movedim nan_to_num narrow normalize pad permute random requires_grad roll rot90 softmax swapaxes t
    transpose tril triu uniform zero avg_pool#d max_pool#d adaptive_avg_pool#d adaptive_max_pool#d pixel_shuffle
    to_sparse to_dense coalesce fft fft2 fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn rfft rfft2 rfftn
    angle deg2rad rad2deg logcumsumexp gumbel_softmax inv pinv cholesky arccos arcsin arctan arccosh arcsinh arctanh
    cfloat digamma erfcx gammaln geometric i0 lgamma log_normal matrix_exp matrix_power moveaxis ndtr ndtri pinverse
    poisson renorm sgn swapdims upsample"""
_EINX = "add subtract multiply divide dot where equal less less_equal greater greater_equal"


def _operations(rows: list[tuple[Result, str, str]]) -> dict[str, Operation]:
    return {
        name: Operation(result, tuple(operands.split())) for result, operands, words in rows for name in names(words)
    }


OPERATIONS = _operations(
    [
        (Result.SAME, "input", " ".join([_SAME, *CASTS, *ELEMENTWISE_UNARY])),
        (Result.SAME, "input mask", "masked_fill"),
        (Result.SAME, "input mask source", "masked_scatter"),
        (Result.SAME, "input _ index", "gather index_select index_fill"),
        (Result.SAME, "input _ index src?", "scatter scatter_add scatter_reduce"),
        (Result.SAME, "input _ index source", "index_add index_copy"),
        (Result.SAME, "input _ weight bias", "layer_norm group_norm rms_norm"),
        (Result.SAME, "input running_mean running_var weight bias", "batch_norm instance_norm"),
        (Result.SOME, "input _ _ _ window", "stft istft"),
        (Result.SAME, "input grid", "grid_sample"),
        (Result.SAME, "input weight bias", "linear conv#d conv_transpose#d prelu"),
        (Result.SAME, "query key value attn_mask", "scaled_dot_product_attention"),
        (Result.BROADCAST, "input other?", " ".join(ELEMENTWISE_BINARY)),
        (Result.BROADCAST, "input other?", "arctan2 greater_equal less_equal not_equal"),
        (Result.BROADCAST, "elements? test_elements?", "isin"),
        (Result.BROADCAST, "input? exponent?", "pow float_power"),
        (Result.BROADCAST, "input min? max?", "clamp clip clamp_min clamp_max"),
        (Result.BROADCAST, "condition input? other?", "where"),
        (Result.BROADCAST, "input end weight?", "lerp"),
        (Result.BROADCAST, "input tensor1 tensor2", "addcmul addcdiv"),
        (Result.BROADCAST, "mean? std?", "normal"),
        (Result.BROADCAST, "real imag", "complex polar"),
        (Result.BROADCAST, "*tensors", "cat concat concatenate"),
        (Result.RESHAPED, "input", "view reshape expand repeat broadcast_to resize"),
        (Result.ONE_MORE, "input", "unsqueeze one_hot diag_embed view_as_real"),
        (Result.ONE_MORE, "*tensors", "stack"),
        (Result.REDUCED, "input", "sum mean prod amax amin argmax argmin all any std var median logsumexp"),
        (Result.REDUCED, "input", "count_nonzero nanmean nansum vector_norm"),
        (Result.REDUCED, "input other?", "max min"),
        (Result.SOME, "input", "flatten ravel unflatten tile diag diagonal unfold nonzero multinomial unique bincount"),
        (Result.SOME, "input", "expand_as view_as reshape_as rearrange diff argsort affine_grid argwhere atleast_#d"),
        (Result.SOME, "input", "combinations diagflat fold histc unique_consecutive vander"),
        (Result.SOME, "input repeats?", "repeat_interleave"),
        (Result.SOME, "input other", "matmul mm bmm mv spmm outer ger cross kron cdist solve bucketize searchsorted"),
        (Result.SOME, "input other", "cholesky_solve solve_triangular"),
        (Result.SOME, "input1 input2 weight bias", "bilinear"),
        (Result.SOME, "input weight", "embedding"),
        (Result.SOME, "input mask", "masked_select"),
        (Result.SOME, "input indices", "take_along_dim take"),
        (Result.SOME, "input mat1 mat2", "addmm baddbmm"),
        (Result.SOME, "input mat vec", "addmv addr"),
        (Result.SOME, "*tensors", "hstack vstack dstack column_stack block_diag cartesian_prod pad_sequence"),
        (Result.SOME, "*tensors", "multi_dot row_stack"),
        (Result.SOME, "_ *operands", "einsum"),
        (Result.ANY, "input", "squeeze norm trace det select view_as_complex"),
        (Result.ANY, "input other", "dot tensordot cosine_similarity pairwise_distance dist inner vdot vecdot"),
        (Result.ANY, "input q?", "quantile nanquantile"),
        (Result.ANY, "y x", "trapezoid trapz"),
        (Result.ANY, "input target weight", "cross_entropy nll_loss binary_cross_entropy"),
        (Result.ANY, "input target weight _ _ _ pos_weight", "binary_cross_entropy_with_logits"),
        (Result.ANY, "input target", "mse_loss l1_loss smooth_l1_loss huber_loss kl_div soft_margin_loss"),
        (Result.ANY, "input target", "hinge_embedding_loss multilabel_soft_margin_loss poisson_nll_loss"),
        (Result.ANY, "input target var?", "gaussian_nll_loss"),
        (Result.ANY, "anchor positive negative", "triplet_margin_loss"),
        (Result.ANY, "input1 input2 target", "margin_ranking_loss cosine_embedding_loss"),
        (Result.SEVERAL, "input", "chunk split tensor_split sort topk cummax cummin eigh qr svd"),
        (Result.SEVERAL, "*tensors", "meshgrid"),
        (Result.ANY, "input other", "torch.equal torch.allclose"),
        (Result.SEVERAL, "outputs _ grad_outputs", "torch.autograd.grad"),
        (Result.SOME, "boxes1 boxes2", "torchvision.ops.box_iou torchvision.ops.generalized_box_iou"),
        (Result.SOME, "boxes scores", "torchvision.ops.nms torchvision.ops.batched_nms"),
        (Result.SOME, "input boxes", "torchvision.ops.roi_align torchvision.ops.roi_pool"),
        (Result.ANY, "first? second? third? fourth?", "einops.einsum"),
        (Result.ANY, "_ first? second? third?", " ".join(names(_EINX, "einx."))),
    ]
)
"""A name with dots is qualified, and only the device rules know it."""
NEED_DIMENSIONS = names("bmm cat concat concatenate conv#d conv_transpose#d linear matmul mm mv")
"""Operations that refuse a scalar as their first two operands."""
FUNCTION_HOMES = names("nn.functional nn.utils.rnn fft linalg special sparse", "torch.") | {"torch"}
"""The modules in which a name from `OPERATIONS` means that operation."""

NUMBER_METHODS = names("item dim ndimension numel nelement element_size get_device")
TENSOR_VIEWS = names("T mT H mH data real imag grad")

TENSOR_ONLY_ATTRIBUTES = names(
    """bmm clamp clamp_ clamp_max clamp_min contiguous detach dim expand expand_as gather index_add index_fill
    index_select is_cuda log_softmax masked_fill masked_fill_ masked_scatter masked_select narrow ndimension new_empty
    new_full new_ones new_tensor new_zeros numel permute repeat_interleave scatter_ scatter_add scatter_add_ sigmoid
    softmax type_as unbind unflatten unsqueeze unsqueeze_ view_as"""
)
"""What a NumPy array, a module and a container all lack."""
ARRAY_ATTRIBUTES = names(
    """T chunk cumsum device dtype flatten mean ndim pow repeat reshape shape squeeze std sum transpose view long abs
    exp log argmax"""
)
"""What suggests a tensor, though other arrays have it too."""


@cache
def tensor_attributes() -> frozenset[str]:
    """All the public attributes and methods of a tensor. `scripts/tensor_attributes.py` writes the table."""
    return frozenset(resources.files(__package__).joinpath("tensor_attributes.txt").read_text(encoding="utf-8").split())
