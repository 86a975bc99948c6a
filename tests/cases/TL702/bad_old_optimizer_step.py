import torch
def step(p, grad, lr):
    p.data.add_(-lr, grad)  # expect: TL702
# --- witness ---
import warnings
warnings.simplefilter("error")
torch.set_warn_always(True)
p = torch.ones(2)
step(p, torch.ones(2), 0.25)
assert p.tolist() == [0.75, 0.75]
