import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH_SIZE = 16


def make_dataset(size, seed):
    """Points whose class is the largest of their first three coordinates."""
    points = torch.randn(size, 8, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(points, points[:, :3].argmax(dim=1))


def sharded_loader():
    """Each process gets its own part of the training data."""
    dataset = make_dataset(512, seed=0)
    return DataLoader(dataset, batch_size=BATCH_SIZE, sampler=DistributedSampler(dataset))


def plain_loader():
    """For a framework, which shards it."""
    return DataLoader(make_dataset(512, seed=0), batch_size=BATCH_SIZE, shuffle=True)


def validation_loader():
    return DataLoader(make_dataset(128, seed=1), batch_size=BATCH_SIZE)
