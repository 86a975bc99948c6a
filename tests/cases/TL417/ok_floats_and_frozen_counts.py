import torch
from torch import nn

steps = nn.Parameter(torch.tensor(0), requires_grad=False)
gain = nn.Parameter(torch.tensor([1, 0.5]))
shift = nn.Parameter(torch.arange(3).float())
# --- witness ---
assert gain.requires_grad and shift.requires_grad
