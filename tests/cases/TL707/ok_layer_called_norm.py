import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(2)

    def forward(self, x):
        return self.norm(x)
# --- witness ---
assert Net()(torch.ones(2)).sum() == 0
