# options: target_torch=(1, 13)
import torch
from torch.optim.lr_scheduler import _LRScheduler
# --- witness ---
assert _LRScheduler
