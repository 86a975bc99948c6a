import torch
def reset(model, free=True):
    model.zero_grad(set_to_none=False)
# --- witness ---
layer = torch.nn.Linear(1, 1)
layer(torch.ones(1)).backward()
reset(layer)
assert layer.weight.grad is None
