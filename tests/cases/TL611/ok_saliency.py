"""The gradients are what the loop is for."""
import torch
from torch import nn

def saliency(model, batches):
    model.eval()
    maps = []
    for x in batches:
        maps.append(torch.autograd.grad(model(x.requires_grad_()).sum(), x)[0])
    return maps
# --- witness ---
assert saliency(nn.Linear(2, 2), [torch.ones(2)])[0].shape == (2,)
