from torch import nn
from torch.nn.parallel import DistributedDataParallel


class Trainer:
    def __init__(self):
        self.model = DistributedDataParallel(nn.MultiheadAttention(4, 2))

    def width(self):
        return self.model.out_proj.in_features  # expect: TL801


# --- witness ---
from tests.ranks import on_two_ranks

assert on_two_ranks(lambda: Trainer().width()) == [4, 4]
