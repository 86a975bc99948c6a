"""The order is meant to be fixed."""
import torch
from torch.utils.data import DataLoader, DistributedSampler

def orders(dataset, epochs):
    sampler = DistributedSampler(dataset, num_replicas=1, rank=0, shuffle=False)
    loader = DataLoader(dataset, sampler=sampler)
    seen = []
    for epoch in range(epochs):
        seen.append([batch.item() for batch in loader])
    return seen
# --- witness ---
assert orders([0, 1, 2], 2) == [[0, 1, 2]] * 2
