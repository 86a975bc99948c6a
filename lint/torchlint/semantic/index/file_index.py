"""All that can be said of a file without reading another. It is worked out once, however many files import this one."""

import libcst as cst

from torchlint.semantic.index.cfg import ControlFlow
from torchlint.semantic.index.guards import Guards
from torchlint.semantic.index.loops import Loops
from torchlint.semantic.index.scopes import Scopes
from torchlint.semantic.index.use_def import UseDef
from torchlint.syntax.tree import SyntaxTree


class FileIndex:
    def __init__(self, tree: SyntaxTree, program_point: cst.CSTNode | None = None) -> None:
        self.scopes = Scopes(tree)
        self.cfg = ControlFlow(tree, self.scopes)
        self.variables = UseDef(tree, self.scopes, self.cfg, program_point)
        self.guards = Guards(tree, self.scopes, self.variables)
        self.loops = Loops(tree, self.cfg, self.variables, self.guards)

    def break_cycles(self) -> None:
        self.scopes.break_cycles()
        self.cfg.break_cycles()
        vars(self.variables).clear()
