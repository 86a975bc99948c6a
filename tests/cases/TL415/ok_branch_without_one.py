import torch

def order(count, generator: torch.Generator | None = None):
    if generator is None:
        return torch.randperm(count)
    return torch.randperm(count, generator=generator)
# --- witness ---
assert order(9, torch.Generator().manual_seed(0)).equal(order(9, torch.Generator().manual_seed(0)))
