"""The class leaves the lambda out of its state."""
import functools
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = functools.partial(torch.clamp, min=0)
        self.log = lambda text: None

    def __getstate__(self):
        return {**self.__dict__, "log": print}
# --- witness ---
import pickle
assert pickle.loads(pickle.dumps(Net())).act(torch.tensor(-1)) == 0
