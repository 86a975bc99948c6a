"""Every output holds the activations behind it."""
import torch
from torch import nn

def predict(model, batches):
    model.eval()
    outputs = []
    for x in batches:
        outputs.append(model(x))  # expect: TL611
    return outputs
# --- witness ---
assert predict(nn.Linear(2, 2), [torch.ones(2)])[0].grad_fn is None, "the graph is kept"
