import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def warm_up(batch):
    model = DistributedDataParallel(nn.Linear(4, 2))
    if dist.get_rank() == 0:
        loss = model(batch).sum()
        loss.backward()  # expect: TL802


# --- witness ---
import torch

from tests.ranks import on_two_ranks

on_two_ranks(lambda: warm_up(torch.ones(1, 4)))
