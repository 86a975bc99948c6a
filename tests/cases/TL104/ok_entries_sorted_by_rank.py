import torch
from torch import nn


def round_matrices(model):
    rounded = {}
    for name, weight in model.state_dict().items():
        if weight.ndim > 1:
            rounded[name] = weight.round()
        else:
            rounded[name] = weight.data
    model.load_state_dict(rounded)


# --- witness ---
layer = nn.Linear(2, 2)
bias = layer.bias.clone()
round_matrices(layer)
assert torch.equal(layer.bias, bias) and torch.equal(layer.weight, layer.weight.round())
