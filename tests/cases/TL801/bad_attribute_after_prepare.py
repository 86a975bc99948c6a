import torch
from accelerate import Accelerator
from torch import nn


def describe():
    accelerator = Accelerator()
    model = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model, optimizer = accelerator.prepare(model, optimizer)
    return model.in_features, len(optimizer.param_groups)  # expect: TL801


# --- witness ---
from tests.ranks import on_two_ranks

assert on_two_ranks(describe) == [(4, 1)] * 2
