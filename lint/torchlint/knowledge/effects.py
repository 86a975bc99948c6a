"""Which of torch's calls change something, and which only give a result."""

from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import CASTS, OPERATIONS, Result

PREDICATES = names(
    """are_deterministic_algorithms_enabled is_anomaly_enabled is_autocast_enabled is_autocast_cpu_enabled
    is_grad_enabled is_inference_mode_enabled accelerator.is_available backends.cuda.is_built
    backends.cuda.is_flash_attention_available backends.cudnn.is_available backends.mkl.is_available
    backends.mkldnn.is_available backends.mps.is_available backends.mps.is_built compiler.is_compiling
    compiler.is_dynamo_compiling compiler.is_exporting _dynamo.is_compiling cuda.is_available cuda.is_bf16_supported
    cuda.is_current_stream_capturing cuda.is_initialized distributed.is_available distributed.is_gloo_available
    distributed.is_initialized distributed.is_mpi_available distributed.is_nccl_available
    distributed.is_torchelastic_launched jit.is_scripting jit.is_tracing mps.is_available onnx.is_in_onnx_export
    xpu.is_available xpu.is_bf16_supported""",
    "torch.",
)
QUERIES = PREDICATES | names(
    "accelerator.device_count cuda.current_device cuda.device_count distributed.get_rank distributed.get_world_size",
    "torch.",
)
"""Functions that need no argument and give a bool or a number."""
TENSOR_QUERIES = names("all any dim is_complex is_contiguous is_floating_point is_pinned is_shared numel")
COMMANDS = names("cuda.empty_cache cuda.synchronize distributed.barrier distributed.destroy_process_group", "torch.")
"""Functions that need no argument and are called for their effect."""
COMMAND_METHODS = names("backward eval step train zero_grad")

LAZY_CONTEXTS = names(
    """no_grad enable_grad inference_mode autocast amp.autocast amp.autocast_mode.autocast cpu.amp.autocast
    cuda.amp.autocast cuda.amp.autocast_mode.autocast autograd.detect_anomaly cuda.device cuda.stream
    nn.attention.sdpa_kernel backends.cuda.sdp_kernel random.fork_rng""",
    "torch.",
)
"""Context managers that do nothing until they are entered."""
CONTEXTS = LAZY_CONTEXTS | names("set_grad_enabled autograd.set_detect_anomaly", "torch.")

# The first ten exist only with an underscore. The rest write to a weight, check shapes, or draw random numbers.
_NOT_PURE = names(
    """cauchy exponential fill fill_diagonal geometric log_normal normal random uniform zero requires_grad resize
    embedding broadcast_tensors bernoulli multinomial poisson"""
)
PURE_FUNCTIONS = frozenset(OPERATIONS) - _NOT_PURE
CONVERSIONS = CASTS | names("to cuda cpu xpu type type_as")
PURE_METHODS = PURE_FUNCTIONS | CONVERSIONS
PURE_ON_ANY_RECEIVER = names(
    """clamp clamp_max clamp_min contiguous expand_as index_add index_fill index_select masked_fill masked_scatter
    permute repeat_interleave scatter_add squeeze type_as unsqueeze view_as"""
)
"""Methods that hardly anything but a tensor has."""
PURE_ON_ANY_ARRAY = names("flatten repeat reshape transpose view")

RESHAPES = names(
    """view reshape expand repeat broadcast_to squeeze unsqueeze flatten unflatten expand_as view_as reshape_as tile
    repeat_interleave permute transpose t movedim swapaxes"""
)
"""Operations that change a shape or the order of the axes, and no value."""

TRANSFORMS = (
    CONVERSIONS
    | {name for name, each in OPERATIONS.items() if each.result in (Result.SAME, Result.RESHAPED)}
    | names(
        """add sub mul div pow clamp clip clamp_min clamp_max lerp addcmul addcdiv squeeze unsqueeze flatten unflatten
        expand_as view_as reshape_as repeat_interleave tile"""
    )
) - names("argsort isfinite isinf isnan")
"""Operations that give a changed version of their first operand, which could take its place."""

INPLACE_POSITIONS = {
    **dict.fromkeys(names("relu relu6 selu silu mish hardsigmoid hardswish"), 1),
    **dict.fromkeys(names("celu elu leaky_relu"), 2),
    **dict.fromkeys(names("dropout dropout#d hardtanh threshold"), 3),
    "rrelu": 4,
}
"""Where the functions of `torch.nn.functional` take `inplace`."""
