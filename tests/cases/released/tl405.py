"""The first argument of LeakyReLU is the slope, so True turns it into the identity."""
import torch
from torch import nn

def conv_block(channels):
    return nn.Sequential(
        nn.Conv1d(channels, channels, 1),
        nn.LeakyReLU(True),
    )
# --- witness ---
torch.manual_seed(0)
assert conv_block(2)[1](torch.tensor([-10.0])).item() > -5, "activation is the identity"
