"""torch.linalg.cross always takes the last axis."""
import torch

def normals(a, b):
    return torch.linalg.cross(a, b)
# --- witness ---
torch.manual_seed(0)
a, b = torch.randn(2, 4, 3)
assert torch.allclose(normals(a[:3], b[:3]), normals(a, b)[:3])
