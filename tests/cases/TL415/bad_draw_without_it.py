import torch

def noisy(x, generator: torch.Generator | None = None):
    keep = torch.rand(x.shape, generator=generator) > 0.1
    return x * keep + torch.randn(x.shape)  # expect: TL415
# --- witness ---
first, second = (noisy(torch.ones(9), torch.Generator().manual_seed(0)) for _ in range(2))
assert first.equal(second)
