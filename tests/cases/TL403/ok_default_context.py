"""A missing context is replaced by no_grad."""
import torch
from torch import nn

def predict(model, x, context=None):
    with context or torch.no_grad():
        return model(x)
# --- witness ---
assert not predict(nn.Linear(2, 2), torch.ones(2)).requires_grad
