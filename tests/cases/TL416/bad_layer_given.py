from torch import nn

class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.decoder = nn.Linear(2, 2)

    def reset(self):
        nn.init.zeros_(self.decoder)  # expect: TL416
# --- witness ---
head = Head()
head.reset()
assert not head.decoder.weight.any()
