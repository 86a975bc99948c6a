"""What torch's functions and tensor methods do to a dtype, and to the need for a gradient."""

from torchlint.knowledge.tables import names

ALIASES = {
    "byte": "uint8",
    "cdouble": "complex128",
    "cfloat": "complex64",
    "char": "int8",
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "short": "int16",
}
FLOATING = names("float16 bfloat16 float32 float64")

OF_FACTORIES = {
    **dict.fromkeys(names("zeros ones empty rand randn eye linspace logspace Tensor", "torch."), "float32"),
    **dict.fromkeys(names("randint randperm tril_indices triu_indices", "torch."), "int64"),
}
"""With no `dtype=`, and the default dtype unchanged."""
SHARING_FACTORIES = names("as_tensor asarray Tensor FloatTensor DoubleTensor HalfTensor", "torch.")
"""Given a tensor, they may keep its graph."""

KEEP_DTYPE = names(
    """abs clone contiguous cpu cuda expand expand_as flatten flip masked_fill masked_fill_ neg permute repeat reshape
    reshape_as squeeze t transpose tril triu unsqueeze view view_as"""
)
GIVE_MASKS = names("eq ne lt le gt ge isclose isfinite isinf isnan logical_and logical_not logical_or logical_xor")
GIVE_INDICES = names("argmax argmin argsort bucketize count_nonzero multinomial one_hot searchsorted")
DIFFERENTIABLE = KEEP_DTYPE | names(
    """add bmm cat clamp cos div exp log log_softmax matmul mean mm mul pow relu sigmoid sin softmax softplus sqrt stack
    sub sum tanh"""
)
"""Their result needs a gradient if an operand does."""
