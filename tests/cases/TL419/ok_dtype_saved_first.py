"""The dtype is read before the cast."""
import torch

def rms_norm(x):
    dtype = x.dtype
    x = x.float()
    normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True))
    return normed.to(dtype)
# --- witness ---
assert rms_norm(torch.ones(4, dtype=torch.bfloat16)).dtype == torch.bfloat16
