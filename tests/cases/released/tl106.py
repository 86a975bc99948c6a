"""Refusing special names repairs pickle and copy, but a batch that is probed for `pin_memory` still fails."""
class Batch:
    def __init__(self, data):
        self.data = data

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self.data[name]
# --- witness ---
import copy
assert copy.deepcopy(Batch({"ids": [1]})).ids == [1]
assert not hasattr(Batch({}), "pin_memory")
