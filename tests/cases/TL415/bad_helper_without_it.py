import torch

def noise(shape, generator=None):
    return torch.randn(shape, generator=generator)

def start(shape, generator=None):
    return noise(shape) * 2  # expect: TL415
# --- witness ---
assert start((9,), torch.Generator().manual_seed(0)).equal(start((9,), torch.Generator().manual_seed(0)))
