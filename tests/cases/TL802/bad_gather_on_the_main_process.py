from accelerate import Accelerator


def count(labels):
    accelerator = Accelerator()
    if not accelerator.is_main_process:
        return None
    return len(accelerator.gather(labels))  # expect: TL802


# --- witness ---
import torch

from tests.ranks import on_two_ranks

assert on_two_ranks(lambda: count(torch.ones(3))) == [6, None]
