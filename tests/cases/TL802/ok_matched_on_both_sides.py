import torch.distributed as dist


def first_then_the_others(work, seed):
    rank = dist.get_rank()
    if rank != 0:
        dist.barrier()
    work()
    if rank == 0:
        dist.barrier()
    group = dist.new_group([0])
    if rank == 0:
        dist.all_reduce(seed, group=group)
        dist.broadcast(seed + 1, src=0)
    else:
        dist.broadcast(seed, src=0)
    return seed.item()


# --- witness ---
import torch

from tests.ranks import on_two_ranks

assert on_two_ranks(lambda: first_then_the_others(print, torch.ones(1))) == [1, 2]
