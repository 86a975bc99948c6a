import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def unwrap(model):
    return model.module if hasattr(model, "module") else model


def describe():
    network = nn.Linear(4, 2)
    model = DistributedDataParallel(network)
    model.epoch = 4
    compiled = torch.compile(network, backend="eager")
    return {network.in_features, unwrap(model).in_features, compiled.in_features, model.epoch}


# --- witness ---
from tests.ranks import on_two_ranks

assert on_two_ranks(describe) == [{4}, {4}]
