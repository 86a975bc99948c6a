"""The pass is in a helper, which does not set the epoch either."""
import torch
from torch.utils.data import DataLoader, DistributedSampler

def one_pass(loader):
    return [batch.item() for _, batch in enumerate(loader)]

def orders(dataset, epochs):
    loader = DataLoader(dataset, sampler=DistributedSampler(dataset, 1, 0))  # expect: TL608
    seen = []
    for epoch in range(epochs):
        seen.append(one_pass(loader))
    return seen
# --- witness ---
first, second = orders(list(range(20)), 2)
assert first != second, "every epoch has the same order"
