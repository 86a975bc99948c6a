"""Without dim, cross uses the first axis of size three, which is the batch when there are three rows."""
import torch

def face_normals(edge_a, edge_b):
    return torch.cross(edge_a, edge_b)
# --- witness ---
torch.manual_seed(0)
a, b = torch.randn(2, 4, 3)
assert torch.allclose(face_normals(a[:3], b[:3]), face_normals(a, b)[:3]), "crossed along the batch"
