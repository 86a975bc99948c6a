"""The input is already float32 when its dtype is read."""
import torch

def rms_norm(x):
    x = x.float()
    normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True))
    return normed.type_as(x)  # expect: TL419
# --- witness ---
assert rms_norm(torch.ones(4, dtype=torch.bfloat16)).dtype == torch.bfloat16
