"""Neither function outlives `__init__`."""
from torch import nn

class Net(nn.Module):
    def __init__(self, widths):
        super().__init__()
        make = lambda width: nn.Linear(width, width)
        self.layers = nn.ModuleList(map(make, sorted(widths, key=lambda width: -width)))

        def reset(layer):
            layer.seen = True

        self.apply(reset)
# --- witness ---
import pickle
assert pickle.loads(pickle.dumps(Net([1, 2]))).seen
