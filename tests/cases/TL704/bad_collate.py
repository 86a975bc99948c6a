import torch
def batch(items):
    from torch.utils.data._utils.collate import default_collate  # expect: TL704
    return default_collate(items)
# --- witness ---
import sys
# As if a release had moved the private module.
sys.modules["torch.utils.data._utils.collate"] = None
assert batch([1, 2]).tolist() == [1, 2]
