import torch
from torch.utils.data import DataLoader

def loader(data, workers=1):
    return DataLoader(data)
# --- witness ---
assert loader([1]).num_workers
