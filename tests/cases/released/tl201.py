"""In an autograd.Function the first argument is the context, not a tensor."""
import torch
from torch.autograd import Function

class Binarise(Function):
    @staticmethod
    def forward(ctx, x):
        threshold = torch.rand(x.shape, device="cuda")
        return (x > threshold).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        return grad
# --- witness ---
for device in ("cpu", "meta"):
    assert Binarise.apply(torch.ones(3, device=device)).device.type == device
