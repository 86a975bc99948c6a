"""A file of activations: whoever imports this one and keeps it on a module can no longer copy the model."""
import math
import torch

@torch.jit.script
def gelu_tanh(x):
    inner = math.sqrt(2.0 / math.pi) * (x + 0.044715 * x * x * x)
    return x * (torch.tanh(inner) + 1.0) / 2.0
# --- witness ---
import copy
layer = torch.nn.TransformerEncoderLayer(4, 1, activation=gelu_tanh)
copy.deepcopy(layer)
