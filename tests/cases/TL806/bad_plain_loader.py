import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def train():
    torch.manual_seed(0)
    model = DistributedDataParallel(nn.Linear(1, 1))
    dataset = torch.arange(16.0).view(16, 1)
    loader = DataLoader(dataset, batch_size=2, shuffle=True)  # expect: TL806
    seen = []
    for rows in loader:
        loss = model(rows).sum()
        loss.backward()
        seen += rows.flatten().tolist()
    return seen


# --- witness ---
from tests.ranks import on_two_ranks

first, second = on_two_ranks(train)
assert first != second
