import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def train(saved_to, resume_from=None):
    model = nn.Linear(4, 2)
    epoch = 0
    if resume_from:
        state = torch.load(resume_from, weights_only=True)
        model.load_state_dict(state["model"])  # expect: TL804
        epoch = state["epoch"]
    model = DistributedDataParallel(model)
    if dist.get_rank() == 0:
        torch.save({"model": model.state_dict(), "epoch": epoch + 1}, saved_to)
    return epoch


# --- witness ---
from tests.ranks import on_two_ranks

on_two_ranks(lambda: train("first.pt"))
assert on_two_ranks(lambda: train("second.pt", "first.pt")) == [1, 1]
