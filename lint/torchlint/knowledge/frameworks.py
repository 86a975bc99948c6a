"""What torch's model wrappers and the training frameworks wrap, call and do for the user.

`tests/knowledge/test_frameworks.py` holds these tables to the real packages.
"""

from dataclasses import dataclass, field
from enum import Flag, auto

from torchlint.knowledge.tables import names


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A module that stands for the one that it is given: it has the same weights and the same mode."""

    name: str
    inner: str
    """The attribute in which it keeps the model."""
    key_prefix: str = ""
    """What its `state_dict` puts before the model's keys."""
    forwards_attributes: bool = False
    """Whether the model's own attributes and methods can be read from it."""
    attributes: frozenset[str] = frozenset()
    """If not, the public ones that it has beyond any module's."""
    shares_gradients: bool = False
    """Whether processes average the gradients of a forward pass, provided that it went through the wrapper."""


DDP = Wrapper(
    "DistributedDataParallel",
    inner="module",
    key_prefix="module.",
    attributes=names(
        """batched_grad_copy broadcast_bucket_size broadcast_buffers bucket_bytes_cap bucket_bytes_cap_default
        bucket_bytes_cap_list buffer_hook device device_ids device_mesh device_type dim find_unused_parameters
        forward_sync_buffers gather gradient_as_bucket_view is_multi_device_module join join_device join_hook
        join_process_group logger mixed_precision module modules_buffers named_module_buffers no_sync output_device
        parameters_to_ignore process_group reducer register_comm_hook require_backward_grad_sync
        require_forward_param_sync scatter skip_all_reduce_unused_params static_graph to_kwargs
        use_side_stream_for_tensor_copies will_sync_module_buffers"""
    ),
    shares_gradients=True,
)
DATA_PARALLEL = Wrapper(
    "DataParallel",
    inner="module",
    key_prefix="module.",
    attributes=names("device_ids dim gather module output_device parallel_apply replicate scatter src_device_obj"),
)
FSDP = Wrapper("FullyShardedDataParallel", inner="module", forwards_attributes=True, shares_gradients=True)
COMPILED = Wrapper("torch.compile", inner="_orig_mod", key_prefix="_orig_mod.", forwards_attributes=True)
FABRIC_MODULE = Wrapper("Fabric's wrapper", inner="module", forwards_attributes=True, shares_gradients=True)

WRAPPERS = {
    "torch.nn.parallel.DistributedDataParallel": DDP,
    "torch.nn.DataParallel": DATA_PARALLEL,
    "torch.distributed.fsdp.FullyShardedDataParallel": FSDP,
    "torch.compile": COMPILED,
}
"""By the name that makes one from its first argument."""
SHARDS_IN_PLACE = names("torch.distributed.fsdp.fully_shard")
"""They return their first argument, whose class, attributes and keys stay."""
UNWRAPPED = frozenset(wrapper.inner for wrapper in WRAPPERS.values())


class Duty(Flag):
    """A chore of training, which the user's code need not do if a framework does."""

    NONE = 0
    ZERO_GRAD = auto()
    BACKWARD = auto()
    STEP = auto()
    STEP_SCHEDULER = auto()
    SWITCH_MODE = auto()
    """`eval()` for validation, and training mode again afterwards."""
    NO_GRAD = auto()
    """Gradients are off in validation."""
    SET_EPOCH = auto()
    SHARD_LOADER = auto()
    """Each process gets its own part of a plain loader's data."""
    SCALE_LOSS = auto()
    """The whole protocol of a `GradScaler`."""
    DIVIDE_LOSS = auto()
    """By the number of accumulated batches that the framework was told of."""
    SKIP_WHILE_ACCUMULATING = auto()
    """`step` and `zero_grad` take effect only on the last of those batches."""


@dataclass(frozen=True)
class Hook:
    """A method of the user's that a framework calls for each batch."""

    is_training: bool
    """Whether the model is in training mode."""
    has_gradients: bool
    returns_loss: bool = False
    """Whether the framework runs the backward pass from its result."""


@dataclass(frozen=True, eq=False)
class Framework:
    """A *driver* is the object that the user hands things to: an `Accelerator`, a `Fabric` or a `Trainer`."""

    name: str
    packages: frozenset[str]
    """The top-level ones, which export each class under many paths."""
    drivers: frozenset[str]
    duties: Duty
    """What it does for whatever the driver is given."""
    wrapper: Wrapper | None = None
    """What the user gets back for a model, where there are several processes."""
    preparing_methods: frozenset[str] = frozenset()
    """The driver's. Each returns a stand-in for its argument, or a tuple of them for several."""
    unwrapping_methods: frozenset[str] = frozenset()
    backward_method: str | None = None
    """It takes the place of `loss.backward()`. It is the driver's, or else that of the class with the hooks."""
    clipping_methods: frozenset[str] = frozenset()
    """They unscale the gradients first."""
    collective_methods: frozenset[str] = frozenset()
    """The driver's that every process must call."""
    hook_owners: frozenset[str] = frozenset()
    """The classes that the user derives from to write hooks."""
    hooks: dict[str, Hook] = field(default_factory=dict)

    def is_driver(self, qualified: str) -> bool:
        return self._exports(qualified, self.drivers)

    def is_hook_owner(self, qualified: str) -> bool:
        return self._exports(qualified, self.hook_owners)

    def _exports(self, qualified: str, classes: frozenset[str]) -> bool:
        return qualified.partition(".")[0] in self.packages and qualified.rpartition(".")[2] in classes


OPTIMISATION = Duty.ZERO_GRAD | Duty.BACKWARD | Duty.STEP | Duty.STEP_SCHEDULER
_LOADING = Duty.SET_EPOCH | Duty.SHARD_LOADER
_ACCUMULATION = Duty.DIVIDE_LOSS | Duty.SKIP_WHILE_ACCUMULATING
_EVERYTHING = OPTIMISATION | _LOADING | _ACCUMULATION | Duty.SWITCH_MODE | Duty.NO_GRAD | Duty.SCALE_LOSS

LIGHTNING = Framework(
    "Lightning",
    packages=names("lightning pytorch_lightning"),
    drivers=names("Trainer"),
    duties=_EVERYTHING,
    backward_method="manual_backward",
    hook_owners=names("LightningModule"),
    hooks={
        "training_step": Hook(is_training=True, has_gradients=True, returns_loss=True),
        **dict.fromkeys(names("validation_step test_step predict_step"), Hook(is_training=False, has_gradients=False)),
    },
)
AUTOMATIC_OPTIMISATION = "automatic_optimization"
"""A `LightningModule` that turns this attribute off takes over `OPTIMISATION` and accumulation."""

FABRIC = Framework(
    "Fabric",
    packages=names("lightning lightning_fabric"),
    drivers=names("Fabric"),
    duties=_LOADING | Duty.SCALE_LOSS,
    wrapper=FABRIC_MODULE,
    preparing_methods=names("setup setup_module setup_optimizers setup_dataloaders"),
    backward_method="backward",
    clipping_methods=names("clip_gradients"),
    collective_methods=names("all_gather all_reduce barrier broadcast load save"),
)
ACCELERATE = Framework(
    "Accelerate",
    packages=names("accelerate"),
    drivers=names("Accelerator"),
    duties=_LOADING | _ACCUMULATION | Duty.SCALE_LOSS,
    wrapper=DDP,
    preparing_methods=names("prepare prepare_model prepare_optimizer prepare_data_loader prepare_scheduler"),
    unwrapping_methods=names("unwrap_model"),
    backward_method="backward",
    clipping_methods=names("clip_grad_norm_ clip_grad_value_"),
    collective_methods=names("gather gather_for_metrics pad_across_processes reduce wait_for_everyone"),
)
"""It skips steps only inside `with accelerator.accumulate(...)`."""
ACCUMULATING_CONTEXT = "accumulate"
CHECKPOINT_HOOKS = names("register_save_state_pre_hook register_load_state_pre_hook")
"""The `Accelerator`'s methods that take a function to call later, once the models are prepared."""
ONLY_ACCELERATOR_HAS = names("gather_for_metrics is_local_main_process sync_gradients unwrap_model wait_for_everyone")
STEP_IS_DUE = "sync_gradients"
"""The `Accelerator`'s attribute that is true on the last of the accumulated batches."""

TRANSFORMERS = Framework(
    "Transformers",
    packages=names("transformers"),
    drivers=names("Trainer Seq2SeqTrainer"),
    duties=_EVERYTHING,
    hook_owners=names("Trainer Seq2SeqTrainer"),
    # The inherited `training_step` calls `train()` and `backward`, and `prediction_step` turns gradients off. An
    # override has to do that itself. `compute_loss` serves both.
    hooks={
        "compute_loss": Hook(is_training=True, has_gradients=True, returns_loss=True),
        "training_step": Hook(is_training=True, has_gradients=True),
        "prediction_step": Hook(is_training=False, has_gradients=True),
    },
)

FRAMEWORKS = (LIGHTNING, FABRIC, ACCELERATE, TRANSFORMERS)
STAND_IN_METHODS = frozenset(
    method for framework in FRAMEWORKS for method in framework.preparing_methods | framework.unwrapping_methods
)
"""The drivers' methods whose result stands for their argument."""


def driven_by(qualified: str) -> Framework | None:
    """The framework whose driver has this qualified name."""
    return next((framework for framework in FRAMEWORKS if framework.is_driver(qualified)), None)


def hooked_by(qualified: str) -> Framework | None:
    """The framework that calls hooks on the subclasses of the class with this qualified name."""
    return next((framework for framework in FRAMEWORKS if framework.is_hook_owner(qualified)), None)
