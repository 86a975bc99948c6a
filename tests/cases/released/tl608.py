"""The sampler stays at epoch 0."""
import torch
from torch.utils.data import DataLoader, DistributedSampler

def orders(dataset, epochs):
    sampler = DistributedSampler(dataset, num_replicas=1, rank=0)
    loader = DataLoader(dataset, sampler=sampler)
    seen = []
    for epoch in range(epochs):
        seen.append([batch.item() for batch in loader])
    return seen
# --- witness ---
first, second = orders(list(range(20)), 2)
assert first != second, "every epoch has the same order"
