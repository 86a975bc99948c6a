import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def train(batches):
    network = nn.Linear(4, 1)
    model = DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        loss = network(batch).sum()
        loss.backward()
        for weight in network.parameters():
            dist.all_reduce(weight.grad)
        optimizer.step()
    return network.weight.detach()


# --- witness ---
from tests.ranks import on_two_ranks

first, second = on_two_ranks(lambda: train([torch.full((1, 4), float(torch.distributed.get_rank()))] * 2))
assert torch.equal(first, second)
