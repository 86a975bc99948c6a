"""`getattr` on the wrapped object raises AttributeError by itself."""
class Wrapper:
    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __reduce__(self):
        return Wrapper, (self.wrapped,)

    def __getattr__(self, name):
        return getattr(self.wrapped, name)
# --- witness ---
import copy
assert copy.deepcopy(Wrapper([4, 5])).index(5) == 1 and not hasattr(Wrapper([]), "absent")
