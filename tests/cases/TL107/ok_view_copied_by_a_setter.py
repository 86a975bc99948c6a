"""A property's setter decides what is kept."""
from torch import nn

class Selection(nn.Module):
    def __init__(self, heads: dict):
        super().__init__()
        self.names = heads.keys()

    @property
    def names(self):
        return self._names

    @names.setter
    def names(self, names):
        self._names = tuple(names)
# --- witness ---
import pickle
assert pickle.loads(pickle.dumps(Selection({"depth": 1}))).names == ("depth",)
