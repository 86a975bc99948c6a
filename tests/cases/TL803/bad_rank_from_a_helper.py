import torch
import torch.distributed as dist


def get_rank():
    return dist.get_rank() if dist.is_initialized() else 0


def set_up():
    return torch.device(f"cuda:{get_rank()}")  # expect: TL803


# --- witness ---
from tests.ranks import on_two_ranks

assert [device.index for device in on_two_ranks(set_up, machines=2)] == [0, 0]
