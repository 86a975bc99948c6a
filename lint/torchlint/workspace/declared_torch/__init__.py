"""Reads which versions of torch a project declares. The files belong to other tools: an unreadable one is skipped."""

from torchlint.workspace.declared_torch.folder import may_declare
from torchlint.workspace.declared_torch.ranges import TorchRange
from torchlint.workspace.declared_torch.search import DeclaredTorch

__all__ = ["DeclaredTorch", "TorchRange", "may_declare"]
