"""Decides which of a project's requirements on torch counts."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator

from torchlint.workspace.declared_torch.conda import in_conda_files
from torchlint.workspace.declared_torch.folder import Folder
from torchlint.workspace.declared_torch.inline import in_script
from torchlint.workspace.declared_torch.locks import in_locks
from torchlint.workspace.declared_torch.manifests import in_pipfile, in_pixi_toml, in_pyproject, in_setup_cfg
from torchlint.workspace.declared_torch.pip_lists import in_lists
from torchlint.workspace.declared_torch.ranges import TorchRange, covering
from torchlint.workspace.declared_torch.roles import Requirements, Role


class DeclaredTorch:
    """The nearest folder with a lower bound decides. The search ends at the top of a git repository.

    `on_read` hears of each file and folder that is consulted.
    """

    def __init__(self, on_read: Callable[[str], None] = lambda path: None) -> None:
        self._on_read = on_read
        self._by_folder: dict[str, TorchRange] = {}

    def for_file(self, path: str) -> TorchRange:
        """What a script says of itself comes first."""
        own = TorchRange()
        if path.endswith(".py"):
            self._on_read(path)
            own = in_script(path)
        return own if own.oldest else own.narrowed(self.for_folder(os.path.dirname(path)))

    def for_folder(self, folder: str) -> TorchRange:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._search(Folder(folder, self._on_read))
        return self._by_folder[folder]

    def _search(self, folder: Folder) -> TorchRange:
        allowed = TorchRange()
        for alternatives in _by_rank(folder) if folder.names else ():
            if (allowed := allowed.narrowed(covering(alternatives))).oldest:
                return allowed
        parent = os.path.dirname(folder.path)
        is_top = parent == folder.path or ".git" in folder.names
        return allowed if is_top else allowed.narrowed(self.for_folder(parent))


def _by_rank(folder: Folder) -> Iterator[list[TorchRange]]:
    """From the most to the least binding. Files are read only when their turn comes."""
    found: defaultdict[Role, list[TorchRange]] = defaultdict(list)

    def read(*readers: Callable[[Folder], Requirements]) -> None:
        for reader in readers:
            for role, ranges in reader(folder):
                found[role] += ranges

    read(in_pyproject, in_setup_cfg)
    if "setup.py" in folder.names:
        from torchlint.workspace.declared_torch.setup_script import in_setup_script

        read(in_setup_script)
    yield found[Role.DEPENDENCY]
    read(in_lists, in_pipfile, in_pixi_toml, in_conda_files)
    # What only some people install doesn't raise the bound of a torch that everyone must have.
    yield found[Role.ENVIRONMENT] + ([] if found[Role.DEPENDENCY] else found[Role.EXTRA])
    yield found[Role.VARIANT]
    if not (found[Role.DEPENDENCY] or found[Role.ENVIRONMENT] or found[Role.EXTRA]):
        yield found[Role.DEVELOPMENT]
    read(in_locks)
    yield found[Role.LOCK]
