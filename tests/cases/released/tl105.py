# options: target_torch=(2, 4)
import torch
def read(path):
    return torch.load(
        path,
        map_location="cpu",  # no GPU here
    )
# --- witness ---
import io
seen = {}
real = torch.load
torch.load = lambda file, *args, **keywords: seen.update(keywords) or real(file, *args, **keywords)
file = io.BytesIO()
torch.save({"w": torch.ones(2)}, file)
file.seek(0)
assert read(file)["w"].sum() == 2
# Before torch 2.6 the default is False.
assert seen.get("weights_only", False)
