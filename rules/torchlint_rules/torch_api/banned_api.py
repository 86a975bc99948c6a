from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import Rule, Severity, selectors
from torchlint.semantic.index.scopes import FROM_IMPORTS, imported_module
from torchlint.syntax import nodes
from torchlint_rules.torch_api._bans import Ban, Bans


class BannedApi(Rule):
    """A use of a name that the project's settings forbid.

    ## What it does

    Reports each use of a name in the table `banned-api`, through any import or alias, with the message given there.
    Without the table it reports nothing.

    | Key | Bans |
    |---|---|
    | `"torch.load"`, `"acme.io.Reader"`, `"print"` | A library's name, one of the project's own, or a builtin |
    | `"apex"`, `"torch.cuda"` | A module, and all that is in it |
    | `"Tensor.cuda"` | A method or attribute of what is known to be a tensor |
    | `"torch.nn.Module.cuda"` | The same, of an object that is known to be of that class or a subclass |

    An import is reported only if the file has no other use of what is banned. The project's own module or package may
    still use its own names.

    ## Why it matters

    A team may have reasons that no linter knows of: its code must also run on other accelerators, or it has a wrapper
    of its own.

    ## Example

    With these settings:

    ```toml
    [tool.torchlint.banned-api]
    "torch.cuda.synchronize" = "Use `torch.accelerator.synchronize`"
    ```

    ```python
    torch.cuda.synchronize()
    ```

    Use instead:

    ```python
    torch.accelerator.synchronize()
    ```
    """

    code = "TL711"
    severity = Severity.WARNING
    starts_from = selectors.nodes_of(cst.Module).when(lambda model: model.options.banned_api)

    def visit_Module(self, node: cst.Module) -> None:
        if not self.model.options.banned_api:
            return
        bans = Bans(self.model)
        uses = dict(filter(None, map(bans.on_name, filter(self.model.scopes.is_read, self.tree.nodes(cst.Name)))))
        uses = {**dict(bans.on_members()), **uses}
        for place, ban in uses.items():
            self._report(place, ban)
        used = set(uses.values())
        for place, imported in self._imports():
            if (unused := bans.on_import(imported)) and unused not in used:
                self._report(place, unused)

    def _imports(self) -> Iterator[tuple[cst.CSTNode, str]]:
        """Each with what it imports, as `module:name`."""
        for alias in self.tree.nodes(cst.ImportAlias):
            statement, name = self.tree.parent(alias), nodes.dotted(alias.name)
            yield (
                alias.name,
                f"{imported_module(statement)}:{name}" if isinstance(statement, FROM_IMPORTS) else f"{name}:",
            )
        for star in self.tree.nodes(cst.ImportStar):
            if isinstance(statement := self.tree.parent(star), FROM_IMPORTS):
                yield statement, f"{imported_module(statement)}:"

    def _report(self, place: cst.CSTNode, ban: Ban) -> None:
        self.report(place, f"`{ban.name}` is banned: {ban.message}" if ban.message else f"`{ban.name}` is banned")
