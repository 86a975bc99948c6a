import torch

def make_repeatable():
    torch.backends.cudnn.determinstic = True  # expect: TL710
# --- witness ---
make_repeatable()
assert torch.backends.cudnn.deterministic
