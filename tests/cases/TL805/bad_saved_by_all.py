import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def save(model, path):
    torch.save({"model": model.state_dict()}, path)  # expect: TL805


def train():
    model = DistributedDataParallel(nn.Linear(4, 2))
    for epoch in range(4):
        if epoch % 2 == 0:
            save(model.module, f"epoch_{epoch}.pt")


# --- witness ---
from tests.ranks import on_two_ranks

def written():
    paths = []
    torch.save = lambda _, path: paths.append(path)
    train()
    return paths


first, second = on_two_ranks(written)
assert first and set(first).isdisjoint(second)
