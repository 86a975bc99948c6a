"""With only `tensor` refused, deepcopy would find the tensor's hook and return the bare tensor."""
class Tagged:
    def __init__(self, tensor, tag):
        self.tensor = tensor
        self.tag = tag

    def __getattr__(self, name):  # expect: TL102
        return getattr(self.tensor, name)
# --- witness ---
import copy, pickle, torch
obj = Tagged(torch.ones(2), "left")
for clone in (pickle.loads(pickle.dumps(obj)), copy.copy(obj), copy.deepcopy(obj)):
    assert type(clone) is Tagged and clone.tag == "left" and clone.sum() == 2
assert obj.__array__().tolist() == [1, 1]
