"""Counting the chained parameters uses them up before the loop that should freeze them."""
import itertools

import torch
from torch import nn

def freeze(encoder, decoder):
    params = itertools.chain(encoder.parameters(), decoder.parameters())
    count = sum(p.numel() for p in params)
    for param in params:
        param.requires_grad = False
    return count
# --- witness ---
torch.manual_seed(0)
encoder, decoder = nn.Linear(1, 1), nn.Linear(1, 1)
assert freeze(encoder, decoder) == 4
assert not decoder.weight.requires_grad, "nothing was frozen"
