from torch import nn
from torch.nn.parallel import DistributedDataParallel


def describe(distributed):
    model = nn.Linear(4, 2)
    if distributed:
        model = DistributedDataParallel(model)
    return model.in_features  # expect: TL801


# --- witness ---
from tests.ranks import on_two_ranks

assert describe(False) == 4
assert on_two_ranks(lambda: describe(True)) == [4, 4]
