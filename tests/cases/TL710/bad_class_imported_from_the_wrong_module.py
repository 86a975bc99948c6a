from torch import Module  # expect: TL710

class Block(Module):
    pass
# --- witness ---
assert Block().training
