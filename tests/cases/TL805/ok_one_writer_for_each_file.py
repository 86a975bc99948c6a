import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def train():
    model = DistributedDataParallel(nn.Linear(4, 2))
    index = dist.get_rank()
    torch.save(model.state_dict(), f"part_{index}.pt")
    if index:
        return
    torch.save(model.state_dict(), "last.pt")


# --- witness ---
from tests.ranks import on_two_ranks

def written():
    paths = []
    torch.save = lambda _, path: paths.append(path)
    train()
    return paths


first, second = on_two_ranks(written)
assert first and set(first).isdisjoint(second)
