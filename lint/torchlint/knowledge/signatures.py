"""The parameters of torch's layers and functions that are easily taken for others."""

from torchlint.knowledge.tables import names

_NN = "torch.nn."
_F = "torch.nn.functional."

NUMBER_BEFORE_FLAG: dict[str, tuple[int, str, str]] = {
    name: slot
    for slot, callees in {
        (0, "negative_slope", "inplace"): names("LeakyReLU", _NN),
        (1, "negative_slope", "inplace"): names("leaky_relu", _F),
        (0, "alpha", "inplace"): names("ELU CELU", _NN),
        (1, "alpha", "inplace"): names("elu celu", _F),
        (0, "lower", "inplace"): names("RReLU", _NN),
        (0, "p", "inplace"): names("Dropout Dropout#d", _NN),
        (1, "p", "training"): names("dropout dropout#d", _F),
    }.items()
    for name in callees
}
"""The position and name of a number, and the flag that a bool in its place was meant for."""

EPS_POSITIONS = {
    **dict.fromkeys(names("LazyBatchNorm#d LazyInstanceNorm#d", _NN), 0),
    **dict.fromkeys(names("BatchNorm#d SyncBatchNorm InstanceNorm#d LayerNorm RMSNorm", _NN), 1),
    "torch.nn.GroupNorm": 2,
}

LEGACY_REDUCTION_POSITIONS: dict[str, tuple[int, int]] = {
    name: positions
    for positions, layers, functions in [
        ((0, 1), "KLDivLoss L1Loss MSELoss MultiLabelMarginLoss SmoothL1Loss SoftMarginLoss", ""),
        ((1, 2), "BCELoss BCEWithLogitsLoss CosineEmbeddingLoss HingeEmbeddingLoss MarginRankingLoss", ""),
        ((1, 2), "MultiLabelSoftMarginLoss", ""),
        ((1, 3), "CrossEntropyLoss NLLLoss", ""),
        ((2, 3), "", "kl_div l1_loss mse_loss multilabel_margin_loss smooth_l1_loss soft_margin_loss"),
        ((2, 4), "PoissonNLLLoss", ""),
        ((3, 4), "MultiMarginLoss", "binary_cross_entropy binary_cross_entropy_with_logits hinge_embedding_loss"),
        ((3, 4), "", "multilabel_soft_margin_loss"),
        ((3, 5), "", "cross_entropy nll_loss"),
        ((4, 5), "TripletMarginLoss", "cosine_embedding_loss margin_ranking_loss"),
        ((4, 6), "", "poisson_nll_loss"),
        ((5, 6), "", "multi_margin_loss"),
        ((7, 8), "", "triplet_margin_loss"),
    ]
    for name in names(layers, _NN) | names(functions, _F)
}
"""Where a loss takes `size_average` and `reduce`."""
REDUCTIONS = names("none mean sum batchmean")

IMPLICIT_DIM_POSITIONS = {
    **dict.fromkeys(names("Softmax LogSoftmax Softmin", _NN), 0),
    **dict.fromkeys(names("softmax log_softmax softmin", _F), 1),
    "torch.cross": 2,
}
"""Where `dim` stands in the calls that guess an axis without it."""
