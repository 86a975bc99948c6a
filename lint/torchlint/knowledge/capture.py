"""The ways in which torch captures a model as a graph. `docs/capture.md` has what fails under each."""

from enum import Enum, auto
from typing import NamedTuple

from torchlint.knowledge.tables import names

TRACE = "torch.jit.trace"
TRACE_MODULE = "torch.jit.trace_module"
ONNX_EXPORT = "torch.onnx.export"
COMPILE = "torch.compile"
ADD_GRAPH = "torch.utils.tensorboard.SummaryWriter.add_graph"
NEURON_TRACERS = names("torch_neuron.trace torch.neuron.trace torch_neuronx.trace torch_neuronx.xla_impl.trace.trace")
EXPORTERS = names("export export_for_training", "torch.export.")


class Takes(Enum):
    """What a capturing function can be given."""

    MODULES = auto()
    FUNCTIONS = auto()
    """Also plain functions and methods, and a module's `forward`."""
    CALLABLES = auto()


class Capturer(NamedTuple):
    subject: str
    """The name of the first parameter, which is what gets captured."""
    example: str | None
    """That of the second, if it takes the arguments of one call."""
    takes: Takes


CAPTURERS = {
    TRACE: Capturer("func", "example_inputs", Takes.FUNCTIONS),
    TRACE_MODULE: Capturer("mod", None, Takes.MODULES),
    ONNX_EXPORT: Capturer("model", "args", Takes.MODULES),
    ADD_GRAPH: Capturer("model", "input_to_model", Takes.MODULES),
    COMPILE: Capturer("model", None, Takes.CALLABLES),
    **dict.fromkeys(EXPORTERS, Capturer("mod", "args", Takes.MODULES)),
    **dict.fromkeys(NEURON_TRACERS, Capturer("func", "example_inputs", Takes.CALLABLES)),
}
WORDS = names("trace trace_module export export_for_training fullgraph add_graph")
"""Code without one of these captures nothing."""
ONNX_STOPPED_TRACING = (2, 9)
"""From this version on, `torch.onnx.export` is built on `torch.export` by default."""

PREDICATES = {
    "torch.jit.is_tracing": names("trace"),
    "torch._C._get_tracing_state": names("trace"),
    "torch.jit.is_scripting": names(""),
    "torch.compiler.is_compiling": names("export compile"),
    "torch._dynamo.is_compiling": names("export compile"),
    "torch.compiler.is_exporting": names("export"),
    "torch.compiler.is_dynamo_compiling": names("compile"),
}
"""The targets under which each is true."""
FLAG_WORDS = names(
    """tracing compiling exporting exportable dynamo torchdynamo torchscript torchscriptable onnx onnxruntime
    onnxable"""
)
"""A project's flag with one of these words in its name tells captured code from eager code."""

PLAIN_HOLDERS = {
    "diffusers.*Pipeline*.from_*": names(
        "unet transformer vae controlnet text_encoder text_encoder_2 text_encoder_3 image_encoder"
    ),
    "transformers.*pipeline": names("model"),
    "stable_baselines3.*": names("policy actor critic q_net"),
}
"""Calls, as shell patterns, that give an object which is no module, with the attributes in which that keeps some."""

SCRIPTERS = names("script script_if_tracing _script_if_tracing script_method", "torch.jit.")
OPAQUE_TO = {
    **dict.fromkeys(SCRIPTERS, names("trace")),
    **dict.fromkeys(
        names("compiler.disable _dynamo.disable compiler.assume_constant_result", "torch."), names("compile")
    ),
    "torch.library.custom_op": names("trace export compile"),
}
"""Decorators, with the targets that don't record the Python inside."""

CHECKPOINTS = names("checkpoint checkpoint_sequential", "torch.utils.checkpoint.")
METADATA = names("data dtype device layout dim ndimension ndim is_cuda requires_grad is_floating_point")
"""What a trace can read from a tensor that requires grad without recording the tensor."""
MODULE_METHODS = names(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches
    eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict
    modules mtia named_buffers named_children named_modules named_parameters parameters register_buffer
    register_forward_hook register_forward_pre_hook register_module register_parameter requires_grad_ set_extra_state
    set_submodule share_memory state_dict to to_empty train training type xpu zero_grad"""
)
"""What every module has, so that no submodule can be called so."""
