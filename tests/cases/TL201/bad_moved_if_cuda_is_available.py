"""The machine's accelerator need not be the model's device."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        scale = torch.ones(3)
        shift = torch.zeros(3)
        if torch.cuda.is_available():
            scale = scale.cuda()  # expect: TL201
        has_cuda = torch.cuda.is_available()
        if has_cuda:
            shift = shift.to("cuda")  # expect: TL201
        return x * scale + shift
# --- witness ---
Net().to("meta")(torch.ones(2, 3, device="meta"))
