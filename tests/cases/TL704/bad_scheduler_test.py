import torch
def is_scheduler(thing):
    return isinstance(thing, torch.optim.lr_scheduler._LRScheduler)  # expect: TL704
# --- witness ---
optimizer = torch.optim.SGD([torch.ones(1)], lr=1)
assert is_scheduler(torch.optim.lr_scheduler.StepLR(optimizer, 1))
