"""torch's module classes, and other libraries' well-known ones."""

import re

from torchlint.knowledge import frameworks
from torchlint.knowledge.tables import names

_NN = "torch.nn."

MODULE = "torch.nn.Module"
AUTOGRAD_FUNCTIONS = names("Function InplaceFunction", "torch.autograd.")
REGISTRARS = ("register_buffer", "register_parameter", "add_module", "register_module")
PARAMETERS = names("Parameter UninitializedParameter", _NN)

WEIGHTED_LAYERS = names(
    """AdaptiveLogSoftmaxWithLoss BatchNorm#d Bilinear Conv#d ConvTranspose#d Embedding EmbeddingBag GRU GRUCell
    GroupNorm LSTM LSTMCell LayerNorm LazyBatchNorm#d LazyConv#d LazyConvTranspose#d LazyInstanceNorm#d LazyLinear
    Linear LinearCrossEntropyLoss MultiheadAttention PReLU RMSNorm RNN RNNBase RNNCell RNNCellBase SyncBatchNorm
    Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder TransformerEncoderLayer""",
    _NN,
)
"""Those that have parameters unless told otherwise."""
ALWAYS_WEIGHTED = names("Bilinear Conv#d ConvTranspose#d Embedding EmbeddingBag Linear PReLU", _NN)
"""Those whose `.weight` is always a tensor."""
OTHER_WEIGHTS = {
    **dict.fromkeys(names("RNN GRU LSTM", _NN), "weight_ih_l0"),
    **dict.fromkeys(names("RNNCell GRUCell LSTMCell", _NN), "weight_ih"),
    f"{_NN}MultiheadAttention": "out_proj.weight",
}
"""A weight that each of these always has, though none is called `weight`."""
RECURRENT_LAYERS = names("GRU GRUCell LSTM LSTMCell RNN RNNBase RNNCell RNNCellBase", _NN)
"""Their `.bias` is a flag, and they have no `.weight`."""
PAIR_LAYERS = names("GRU LSTM LSTMCell RNN MultiheadAttention AdaptiveLogSoftmaxWithLoss", _NN)
"""Those that return a pair."""

WEIGHT_SWITCHES: dict[str, tuple[str, int]] = {
    **dict.fromkeys(names("BatchNorm#d SyncBatchNorm InstanceNorm#d GroupNorm", _NN), ("affine", 3)),
    **dict.fromkeys(names("LazyBatchNorm#d LazyInstanceNorm#d", _NN), ("affine", 2)),
    **dict.fromkeys(names("LayerNorm RMSNorm", _NN), ("elementwise_affine", 2)),
}
"""The argument, by keyword and position, that decides whether a layer has parameters."""

DROPOUT_LAYERS = names("Dropout Dropout#d AlphaDropout FeatureAlphaDropout", _NN)
ELEMENTWISE_LAYERS = DROPOUT_LAYERS | names(
    """CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid Mish RReLU ReLU ReLU6 SELU
    SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink Threshold""",
    _NN,
)
LOSS_LAYERS = names(
    """BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss GaussianNLLLoss HingeEmbeddingLoss
    HuberLoss KLDivLoss L1Loss MSELoss MarginRankingLoss MultiLabelMarginLoss MultiLabelSoftMarginLoss MultiMarginLoss
    NLLLoss NLLLoss2d PoissonNLLLoss SmoothL1Loss SoftMarginLoss TripletMarginLoss TripletMarginWithDistanceLoss""",
    _NN,
)
STATELESS_LAYERS = (
    ELEMENTWISE_LAYERS
    | LOSS_LAYERS
    | names(
        """AdaptiveAvgPool#d AdaptiveMaxPool#d AvgPool#d ChannelShuffle CircularPad#d ConstantPad#d CosineSimilarity
        CrossMapLRN2d Flatten Fold FractionalMaxPool2d FractionalMaxPool3d GLU InstanceNorm#d LPPool#d LocalResponseNorm
        LogSoftmax MaxPool#d MaxUnpool#d PairwiseDistance PixelShuffle PixelUnshuffle ReflectionPad#d ReplicationPad#d
        Softmax Softmax2d Softmin Unflatten Unfold Upsample UpsamplingBilinear2d UpsamplingNearest2d ZeroPad#d""",
        _NN,
    )
)
MODULE_CONTAINERS = names("Sequential ModuleList ModuleDict Container", _NN)
PARAMETER_CONTAINERS = names("ParameterList ParameterDict", _NN)
CONTAINER_METHODS = {
    "ModuleList": names("append extend insert pop"),
    "ParameterList": names("append extend"),
    "ModuleDict": names("clear items keys pop update values"),
    "ParameterDict": names("clear get items keys pop setdefault update values"),
}
"""The methods of `list` and `dict` that each container has too."""
MODULE_ATTRIBUTES = CONTAINER_METHODS["ParameterDict"] | names(
    """apply bfloat16 buffers children compile copy cpu cuda double eval float forward half modules parameters
    state_dict to train training type xpu zero_grad"""
)
"""The plain words that torch's dicts refuse as keys."""
WRAPPER_LAYERS = frozenset(name for name, wrapper in frameworks.WRAPPERS.items() if not wrapper.forwards_attributes)
SCRIPT_MODULES = names("ScriptModule RecursiveScriptModule", "torch.jit.")

TORCH_MODULES = (
    WEIGHTED_LAYERS
    | STATELESS_LAYERS
    | MODULE_CONTAINERS
    | PARAMETER_CONTAINERS
    | WRAPPER_LAYERS
    | SCRIPT_MODULES
    | names("Module _Loss _WeightedLoss _BatchNorm _NormBase _InstanceNorm _ConvNd _DropoutNd", _NN)
)

BUFFERED_TRANSFORMS = names(
    "GriffinLim InverseSpectrogram LFCC MFCC MelScale MelSpectrogram Resample SpectralCentroid Spectrogram TimeStretch"
)
"""Those of torchaudio that keep a window, a filter bank or a kernel in a buffer."""

OUTSIDE_MODULES: dict[str, frozenset[str]] = {
    **dict.fromkeys(frameworks.LIGHTNING.packages, frameworks.LIGHTNING.hook_owners),
    "allennlp": names("Model"),
    "diffusers": names("ModelMixin"),
    "fairseq": names("BaseFairseqModel FairseqEncoder FairseqDecoder FairseqIncrementalDecoder FairseqCriterion"),
    "fastai": names("Module"),
    "gpytorch": names("Module ExactGP ApproximateGP Kernel"),
    "mmcv": names("BaseModule"),
    "mmengine": names("BaseModule BaseModel"),
    "peft": names("PeftModel"),
    "pyro": names("PyroModule"),
    "timm": names("VisionTransformer ResNet Mlp PatchEmbed Attention Block"),
    "torch_geometric": names("MessagePassing Aggregation"),
    "torchaudio": BUFFERED_TRANSFORMS,
    "torchmetrics": names("Metric"),
    "torchvision": names("ResNet VGG BasicBlock Bottleneck DenseNet MobileNetV2 VisionTransformer"),
    "transformers": names("PreTrainedModel GradientCheckpointingLayer"),
}
"""Module classes by top-level package, which re-exports them under many paths."""

PRETRAINED_MODELS = re.compile(r"transformers\.(?:\w+\.)*(?!TF|Flax)\w*(?:Model|[a-z0-9A-Z]For[A-Z])(?!\w*Config)\w*")
"""Classes whose `from_pretrained` gives a module, though they can't be read."""
NOT_PRETRAINED_MODELS = re.compile(r"torch\..*|diffusers\..*Pipeline.*")
"""`nn.Embedding.from_pretrained` freezes its weights, and a pipeline has `.to()` but is no module."""

MODULE_TRANSFORMS = names(
    "to cuda cpu xpu half float double bfloat16 type eval train requires_grad_ apply share_memory to_empty"
)
"""Methods that return the module itself."""
MODULE_DECORATORS = names(
    """compile nn.utils.weight_norm nn.utils.spectral_norm nn.utils.parametrizations.weight_norm
    nn.utils.parametrizations.spectral_norm nn.utils.parametrizations.orthogonal""",
    "torch.",
) | {"copy.deepcopy", "copy.copy"}
"""Functions that return a module like the one that they are given."""


OUTSIDE_WEIGHTED_LAYERS = re.compile(
    r"(?:dgl|torch_geometric)\.nn\.(?:\w+\.)*(?:(?:GCN|GAT|GATv2|SAGE|Graph|RelGraph|RGCN|Cheb|SG|TAG|HGT)Conv|\w*Linear)"
)
"""The common graph layers, which always have parameters."""


def is_outside_module(name: str) -> bool:
    if OUTSIDE_WEIGHTED_LAYERS.fullmatch(name):
        return True
    package, last = name.partition(".")[0], name.rpartition(".")[2]
    return last in OUTSIDE_MODULES.get(package, ()) or (package == "transformers" and last.endswith("PreTrainedModel"))
