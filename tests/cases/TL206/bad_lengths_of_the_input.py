"""The mask is wherever the input is."""
import torch
from torch import nn

class LastStep(nn.Module):
    def forward(self, x, mask):
        lengths = mask.sum(dim=1).numpy()  # expect: TL206
        return x[torch.arange(x.size(0), device=x.device), lengths - 1]
# --- witness ---
# Nothing can be copied from `meta`, so a subclass plays the device.
class OnDevice(torch.Tensor):
    def numpy(self):
        raise TypeError("can't convert a device's tensor to numpy")

    def cpu(self):
        return self.as_subclass(torch.Tensor)

assert LastStep()(torch.ones(2, 3), torch.ones(2, 3).long().as_subclass(OnDevice)).shape == (2,)
