"""The KeyError comes out of a comprehension."""
class Table:
    def __init__(self, rows):
        self.rows = rows

    def __getattr__(self, name):  # expect: TL102
        return [row[name] for row in self.rows]
# --- witness ---
import copy
assert copy.deepcopy(Table([{"a": 1}])).a == [1]
