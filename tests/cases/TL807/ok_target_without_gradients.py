import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def train(batches):
    network = nn.Linear(4, 1)
    model = DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        with torch.no_grad():
            target = model.module(batch * 2)
        loss = (model(batch) - target).sum()
        loss.backward()
        optimizer.step()
    return network.weight.detach()


# --- witness ---
from tests.ranks import on_two_ranks

first, second = on_two_ranks(lambda: train([torch.full((1, 4), float(torch.distributed.get_rank()))] * 2))
assert torch.equal(first, second)
