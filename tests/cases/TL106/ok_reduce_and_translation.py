"""The constructor rebuilds it, and a missing name raises the right error."""
class Batch:
    def __init__(self, data):
        self.data = data

    def __reduce__(self):
        return Batch, (self.data,)

    def __getattr__(self, name):
        try:
            return self.data[name]
        except KeyError:
            raise AttributeError(name) from None
# --- witness ---
import copy
assert copy.deepcopy(Batch({"ids": [1]})).ids == [1] and not hasattr(Batch({}), "absent")
