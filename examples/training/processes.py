import os

import torch
import torch.distributed as dist


def join_group():
    """Joins the processes that torchrun started, and returns this one's device."""
    if not dist.is_initialized():
        dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def is_main_process():
    return dist.get_rank() == 0


def average(number, device):
    total = torch.tensor(number, device=device)
    dist.all_reduce(total)
    return total.item() / dist.get_world_size()
