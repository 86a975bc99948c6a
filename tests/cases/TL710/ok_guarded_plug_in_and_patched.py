import torch

if not hasattr(torch, "swish"):
    torch.swish = lambda x: x * x.sigmoid()

def synchronise(x):
    if x.device.type == "npu":
        torch.npu.synchronize()
    if hasattr(torch.nn.functional, "fused_gate"):
        x = torch.nn.functional.fused_gate(x)
    return torch.ops.aten.relu(torch.swish(x)).sum(axis=0, keepdims=True)
# --- witness ---
assert synchronise(torch.ones(2)).shape == (1,)
