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
WHOLE = names("bool uint8 int8 int16 int32 int64")

OF_FACTORIES = {
    **dict.fromkeys(names("zeros ones empty rand randn eye linspace logspace Tensor", "torch."), "float32"),
    **dict.fromkeys(names("randint randperm tril_indices triu_indices", "torch."), "int64"),
}
"""With no `dtype=`, and the default dtype unchanged."""
SHARING_FACTORIES = names("as_tensor asarray Tensor FloatTensor DoubleTensor HalfTensor", "torch.")
"""Given a tensor, they may keep its graph."""

JOINS = names("cat stack")
KEEP_ELEMENTS = names(
    """clone contiguous cpu cuda expand expand_as flatten flip gather index_select narrow permute repeat reshape
    reshape_as squeeze t transpose tril triu unsqueeze view view_as"""
)
"""They only select or rearrange the elements of their first operand, or put zeros in their place."""
KEEP_DTYPE = KEEP_ELEMENTS | JOINS | names("masked_fill masked_fill_ neg")
KEEP_FLOATING = names("abs cos exp log log_softmax mean relu sigmoid sin softmax sqrt sum tanh")
"""They keep a floating dtype, and may change another."""
GIVE_MASKS = names("eq ne lt le gt ge isclose isfinite isinf isnan logical_and logical_not logical_or logical_xor")
GIVE_INDICES = names("argmax argmin argsort bucketize count_nonzero multinomial one_hot searchsorted")
DIFFERENTIABLE = KEEP_DTYPE | KEEP_FLOATING | names("add bmm clamp div matmul mm mul pow softplus sub")
"""Their result needs a gradient if an operand does."""
