import os

import torch
import torch.distributed as dist


def set_up(gpus=1):
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(dist.get_rank() % gpus)


# --- witness ---
from tests.ranks import on_two_ranks

def one_gpu_on_each_machine(index):
    assert index == 0, "invalid device ordinal"


torch.cuda.set_device = one_gpu_on_each_machine
on_two_ranks(set_up, machines=2)
