"""dict.get hands pickle None for its hooks; callers rely on None for ordinary missing keys."""
class Options(dict):
    __getattr__ = dict.get

    def __init__(self, origin="cli", **values):
        super().__init__(**values)
        self.origin = origin
# --- witness ---
obj = Options("file", seed=1)
import copy, pickle
for clone in (pickle.loads(pickle.dumps(obj)), copy.copy(obj), copy.deepcopy(obj)):
    assert type(clone) is type(obj) and clone.seed == 1 and clone.origin == "file" and clone.unset is None
