import os

import torch


def set_up():
    rank = int(os.environ["RANK"])
    torch.cuda.set_device(rank)  # expect: TL803
    return rank


# --- witness ---
from tests.ranks import on_two_ranks

def one_gpu_on_each_machine(index):
    assert index == 0, "invalid device ordinal"


torch.cuda.set_device = one_gpu_on_each_machine
on_two_ranks(set_up, machines=2)
