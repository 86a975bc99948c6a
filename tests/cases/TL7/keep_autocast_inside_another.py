# rewritten: yes
import torch
a = torch.eye(2)
with torch.autocast("cpu", torch.float16), torch.cpu.amp.autocast():
    r = a @ a
# --- witness ---
assert r.dtype == torch.bfloat16
