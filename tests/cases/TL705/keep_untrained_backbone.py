"""torchvision is not installed, so the witness supplies a builder that takes both spellings."""
# rewritten: yes
# options: target_torch=(2, 4)
def backbone():
    from torchvision import models

    return models.resnet18(pretrained=False)
# --- witness ---
import sys
from types import SimpleNamespace

def resnet18(*, weights=None, pretrained=False):
    return "trained" if weights or pretrained else "untrained"

sys.modules["torchvision"] = SimpleNamespace(models=SimpleNamespace(resnet18=resnet18))
assert backbone() == "untrained"
