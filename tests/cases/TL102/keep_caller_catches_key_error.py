"""The caller relies on the KeyError, so translating it is not a safe fix."""
# rewritten: no
class Settings(dict):
    def __getattr__(self, name):
        return self[name]

def seed_of(settings):
    try:
        return settings.seed
    except KeyError:
        return 0
# --- witness ---
assert seed_of(Settings()) == 0 and seed_of(Settings(seed=3)) == 3
