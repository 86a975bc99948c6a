from torch import Tensor, dist  # expect: TL710

def averaged(total: Tensor):
    return total / dist.get_world_size() if dist.is_initialized() else total
# --- witness ---
assert averaged(Tensor([2.0])) == 2
