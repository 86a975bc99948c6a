"""A module, unlike a tensor, is changed by to and half."""
import torch
from torch import nn

def prepare(model, device):
    model.half()
    model.to(device)
    return model
# --- witness ---
assert prepare(nn.Linear(2, 2), "meta").weight.is_meta
