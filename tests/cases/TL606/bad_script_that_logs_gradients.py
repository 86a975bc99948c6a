"""The gradient is read after the step, so it must be cleared before the next backward pass."""
import torch

weight = torch.zeros(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=1.0)
norms = []
for _ in range(3):
    weight.sum().backward()
    optimizer.step()  # expect: TL606
    norms.append(weight.grad.norm().item())
# --- witness ---
assert norms == [1, 1, 1], "the gradients added up"
