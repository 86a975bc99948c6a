import torch
from torch.utils.data._utils.collate import default_collate_fn_map
# --- witness ---
assert default_collate_fn_map
