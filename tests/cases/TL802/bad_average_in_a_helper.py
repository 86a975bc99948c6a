import torch.distributed as dist


def is_main_process():
    return not dist.is_initialized() or dist.get_rank() == 0


def average(value):
    if dist.is_initialized():
        dist.all_reduce(value)
    return value / dist.get_world_size()


def report(loss):
    if is_main_process():
        return average(loss).item()  # expect: TL802


# --- witness ---
import torch

from tests.ranks import on_two_ranks

assert on_two_ranks(lambda: report(torch.ones(1))) == [1, None]
