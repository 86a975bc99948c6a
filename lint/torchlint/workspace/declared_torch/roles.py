"""What a requirement is for, which decides how much it says about the torch that the code runs on."""

from collections.abc import Iterator
from enum import Enum, auto

from torchlint.workspace.declared_torch.folder import is_for_development
from torchlint.workspace.declared_torch.ranges import TorchRange


class Role(Enum):
    DEPENDENCY = auto()
    """Of the package itself."""
    EXTRA = auto()
    ENVIRONMENT = auto()
    """The project's main list of what to install."""
    VARIANT = auto()
    """Another such list, as for one kind of hardware."""
    DEVELOPMENT = auto()
    LOCK = auto()


Requirements = Iterator[tuple[Role, list[TorchRange]]]


def unless_for_development(role: Role, name: str) -> Role:
    return Role.DEVELOPMENT if is_for_development(name) else role
