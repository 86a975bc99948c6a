"""The attribute that it recurses on is set by torch's initialiser."""
from torch.utils.data import Subset

class Split(Subset):
    def __getattr__(self, name):  # expect: TL102
        return getattr(self.dataset, name)
# --- witness ---
import pickle
assert pickle.loads(pickle.dumps(Split([7], [0])))[0] == 7
