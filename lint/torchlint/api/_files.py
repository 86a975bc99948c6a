"""Which file a plugin's node is in, and the names that plugins know the project's own things by."""

from pathlib import PurePath

import libcst as cst

from torchlint.semantic.model import SemanticModel
from torchlint.semantic.resolve.names import IN_FILE


class Files:
    """The linted file, and the others whose nodes a rule has been given."""

    def __init__(self, linted: SemanticModel) -> None:
        self.linted = linted
        self._models = [linted]

    def admit(self, node: cst.CSTNode) -> None:
        """For each node that the model has found, before the rule gets it."""
        if self.home_of(node) is None:
            self._models.append(self.linted.file_of(node))

    def home_of(self, node: cst.CSTNode | None) -> SemanticModel | None:
        """None for whitespace, punctuation, and a node that the rule has made itself."""
        if node is None:
            return None
        if not isinstance(node, cst.CSTNode):
            kind = type(node)
            name = f"{kind.__module__.partition('._')[0]}.{kind.__name__}"
            remedy = ": use its `.node`" if isinstance(getattr(node, "node", None), cst.CSTNode) else ""
            raise TypeError(f"expected a libcst node, not a {name}{remedy}")
        return next((model for model in self._models if model.tree.has(node)), None)

    def dotted(self, qualified: str) -> str:
        """`acme.io.load` for the model's `/project/acme/io.py::load`."""
        path, in_file, member = qualified.rpartition(IN_FILE)
        return ".".join(filter(None, (self._module_name(path), member))) if in_file else qualified

    def _module_name(self, path: str) -> str:
        """The shortest by which the linted file could import it."""
        file = PurePath(path)
        parts = (file.parent if file.stem == "__init__" else file.with_suffix("")).parts[1:] or (file.stem,)
        names = (".".join(parts[start:]) for start in reversed(range(len(parts))))
        find_module = self.linted.project.find_module
        return next((name for name in names if find_module(self.linted.path, name) == path), parts[-1])
