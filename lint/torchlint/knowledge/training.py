"""The parts of torch that a training loop is made of."""

from enum import Enum

from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names

_F = "torch.nn.functional."

CLIPS = names("clip_grad_norm_ clip_grad_norm clip_grad_value_", "torch.nn.utils.")
OPTIMIZERS = names(
    "Adadelta Adafactor Adagrad Adam Adamax AdamW ASGD LBFGS Muon NAdam RAdam RMSprop Rprop SGD SparseAdam",
    "torch.optim.",
)
SCHEDULER_LENGTHS = {
    **{
        f"torch.optim.lr_scheduler.{name}": argument
        for name, argument in {
            "CosineAnnealingLR": ("T_max", 1),
            "CosineAnnealingWarmRestarts": ("T_0", 1),
            "CyclicLR": ("step_size_up", 3),
            "LinearLR": ("total_iters", 3),
            "OneCycleLR": ("total_steps", 2),
            "PolynomialLR": ("total_iters", 1),
            "StepLR": ("step_size", 1),
        }.items()
    },
    **{
        f"{package}.get_{name}": ("num_training_steps", position)
        for package in ("transformers", "transformers.optimization", "diffusers.optimization")
        for name, position in {
            "linear_schedule_with_warmup": 2,
            "cosine_schedule_with_warmup": 2,
            "scheduler": 3,
        }.items()
    },
}
"""The argument, by keyword and position, that says how many steps a schedule or one of its stages lasts."""
SCHEDULERS = frozenset(SCHEDULER_LENGTHS) | names(
    "ChainedScheduler ConstantLR ExponentialLR LambdaLR MultiStepLR MultiplicativeLR ReduceLROnPlateau SequentialLR",
    "torch.optim.lr_scheduler.",
)
BATCH_NORMS = names("BatchNorm#d LazyBatchNorm#d SyncBatchNorm", "torch.nn.")
GRAPH_KEEPERS = ("retain_graph", "create_graph")
SCALERS = names(
    "GradScaler amp.GradScaler amp.grad_scaler.GradScaler cuda.amp.GradScaler cuda.amp.grad_scaler.GradScaler", "torch."
) | {"torch.cpu.amp.GradScaler"}
NO_GRAD = names("no_grad inference_mode", "torch.")
DISTRIBUTED_SAMPLER = "torch.utils.data.DistributedSampler"
SAMPLER_WRAPPERS = names("DataLoader BatchSampler", "torch.utils.data.")

MODULE_METHODS = layers.MODULE_TRANSFORMS | names(
    "forward parameters named_parameters buffers named_buffers state_dict load_state_dict zero_grad no_sync"
)
"""Methods that every module has."""
RECORDERS = names("append debug info warning write log add_scalar add_scalars set_description set_postfix")
"""Methods of lists, loggers and progress bars, which only keep or show what they are given."""
BYSTANDERS = RECORDERS | names(
    """accumulate clip_grad_norm_ clip_grad_value_ clip_gradients master_params no_backward_sync print save save_model
    save_pretrained save_state scale scale_loss unwrap_model"""
)
"""These, and the frameworks' calls that are given a model or optimizer but leave its mode and clear no gradient."""
PARAMETER_ITERATORS = names("parameters named_parameters")


class Activation(Enum):
    SOFTMAX = "softmax"
    SIGMOID = "sigmoid"


class Expects(Enum):
    LOGITS = "logits"
    LOG_PROBABILITIES = "log-probabilities"


ACTIVATIONS = {
    **dict.fromkeys(names("softmax special.softmax nn.functional.softmax nn.Softmax", "torch."), Activation.SOFTMAX),
    **dict.fromkeys(names("sigmoid special.expit nn.functional.sigmoid nn.Sigmoid", "torch."), Activation.SIGMOID),
}
ACTIVATION_METHODS = {"softmax": Activation.SOFTMAX, "sigmoid": Activation.SIGMOID}
CRITERIA: dict[str, tuple[Activation, Expects]] = {
    name: (activation, expects)
    for activation, expects, function, layer in [
        (Activation.SOFTMAX, Expects.LOGITS, "cross_entropy", "CrossEntropyLoss"),
        (Activation.SOFTMAX, Expects.LOG_PROBABILITIES, "nll_loss", "NLLLoss"),
        (Activation.SOFTMAX, Expects.LOG_PROBABILITIES, "kl_div", "KLDivLoss"),
        (Activation.SIGMOID, Expects.LOGITS, "binary_cross_entropy_with_logits", "BCEWithLogitsLoss"),
    ]
    for name in (_F + function, f"torch.nn.{layer}")
}
"""The activation that each loss must not be given the result of, and what it wants instead."""
CLASSIFICATION_LOSSES = frozenset(name for name in CRITERIA if "kl" not in name.lower())
LOSS_FUNCTIONS = names(
    """binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss
    gaussian_nll_loss hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss multilabel_soft_margin_loss nll_loss poisson_nll_loss smooth_l1_loss soft_margin_loss
    triplet_margin_loss""",
    _F,
)

REARRANGEMENTS = names(
    "view reshape flatten squeeze unsqueeze permute transpose t contiguous clone float double to cuda cpu type_as"
)
"""Methods whose result has the same numbers."""
JOINS = names("cat concat stack", "torch.")
REDUCTIONS = names("sum mean norm")
DIFFERENTIABLE = (tensors.OPERATIONS.keys() | REARRANGEMENTS | names("type requires_grad_")) - names(
    """all any argmax argmin argsort bernoulli bincount bool bucketize byte char count_nonzero detach eq ge greater gt
    int isclose isfinite isinf isnan le less logical_and logical_not logical_or logical_xor long lt multinomial ne
    nonzero one_hot searchsorted short unique argwhere geometric greater_equal histc isin less_equal log_normal
    not_equal poisson unique_consecutive"""
)
"""Functions and methods whose result is a part of its operands' graph."""


def is_optimizer(name: str) -> bool:
    return name.rpartition(".")[0] == "torch.optim" and name.rpartition(".")[2][:1].isupper()


RUN_A_MODEL = names("backward eval fit load_state_dict train")
"""Methods whose calls mark a file as one that trains or evaluates."""
