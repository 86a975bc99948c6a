import libcst as cst

from torchlint.authoring import Rule, SemanticModel, Severity, selectors
from torchlint_rules.torch_api._unknown import Kind, Unknown
from torchlint_rules.torch_api._unknown_excuses import Excuses, is_setting
from torchlint_rules.torch_api._unknown_fixes import Guess, correction, guess
from torchlint_rules.torch_api._unknown_methods import UnknownMethods
from torchlint_rules.torch_api._unknown_paths import USUAL_IMPORTS, UnknownPaths


def _by_word(model: SemanticModel) -> dict[cst.Name, Unknown]:
    if model.tree.identifiers.isdisjoint(USUAL_IMPORTS):
        return {}
    return {unknown.word: unknown for unknown in (*UnknownPaths(model).find(), *UnknownMethods(model).find())}


class UnknownTorchName(Rule):
    """A name, import or keyword that no release of torch has.

    ## Why it matters

    Python looks a name up only when the line runs, so a slip on a path that tests don't take waits for a user:

    ```text
    AttributeError: module 'torch.nn' has no attribute 'Layernorm'
    TypeError: save() got an unexpected keyword argument 'save_on_each_node'
    ModuleNotFoundError: No module named 'torch.linalg.solve_triangular'; 'torch.linalg' is not a package
    ```

    The rule checks the members of torch's modules, the keywords of its functions, layers and methods, and typos of a
    tensor's methods, against [a table of its releases](../torch-versions.md#the-table-of-names). It also reports
    `from torch import dist`, which gives the distance function, where `torch.distributed` is meant.

    Two forms raise nothing, and are warnings. An import in a `try` that can never succeed leaves its feature off. And
    `torch.backends.cudnn.determinstic = True` makes a new attribute, which torch never reads.

    ## Example

    ```python
    self.norm = nn.Layernorm(width)
    ```

    Use instead:

    ```python
    self.norm = nn.LayerNorm(width)
    ```

    ## Not reported

    - What any release from 1.0 on has. One that has since been removed is TL701, and `torch.Tensor(data, device=...)`
      is TL201.
    - Code under a check of torch's version or features, or with a handler for the failure. An import in a `try` is
      reported only if it is a near miss or names no module, and the handler imports nothing in its place.
    - What the project patches onto torch, and what plug-ins add, such as `torch.npu`, or code under a test for one.
    - Private names, `torch.ops` and other modules that compute their names, and functions that take `**kwargs`.
      `torch.load` is checked unless it is given a `pickle_module`, which gets the keywords that are left.
    - NumPy's keywords, such as `axis=`, where torch accepts them.
    - Annotations that are never evaluated.
    - All but near misses, if the project needs a newer torch than the table knows.

    ## Fix safety

    The fix writes the nearest name, or takes the name from the module that has it. It is unsafe, because it is a guess
    at what was meant. There is none unless the guess is close.
    """

    code = "TL710"
    help = "Look it up in torch's documentation"
    starts_from = selectors.Selector((cst.Name,), lambda search: search.model.analysis(_by_word))

    def visit_Name(self, node: cst.Name) -> None:
        unknown = self.model.analysis(_by_word).get(node)
        if unknown is None:
            return
        meant, excuses = guess(unknown), self.model.analysis(Excuses)
        is_stored = excuses.is_stored(node)
        if (is_stored and not (meant and is_setting(unknown))) or excuses.has_one(unknown, is_near_miss=bool(meant)):
            return
        is_silent = is_stored or excuses.is_attempted(node)
        outcome = "this sets nothing" if is_stored else "this import never succeeds" if is_silent else "this raises"
        self.report(
            node,
            f"{_fault(unknown)}, so {'using it as one raises' if unknown.uses else outcome}{_hint(unknown, meant)}",
            meant and correction(self.model, self.edit, unknown, meant),
            *(self.related(use, "It is used as a module here") for use in unknown.uses[:1]),
            severity=Severity.WARNING if is_silent else Severity.ERROR,
            help=f"Write `from {unknown.owner} import {node.value}`" if unknown.kind is Kind.NOT_A_MODULE else None,
        )


def _fault(unknown: Unknown) -> str:
    if unknown.kind is Kind.KEYWORD:
        return f"`{unknown.owner}` takes no `{unknown.word.value}` in any release of torch since 1.0"
    if unknown.kind is Kind.NOT_A_MODULE:
        return f"`{unknown.path}` is not a module"
    if unknown.kind is Kind.FUNCTION_AS_MODULE:
        return f"`{unknown.path}` is a function and not a module"
    return f"`{unknown.path}` is in no release of torch since 1.0"


def _hint(unknown: Unknown, meant: Guess | None) -> str:
    if meant is None:
        return ""
    is_beside = meant.owner == unknown.owner and not unknown.uses
    return f"; did you mean `{meant.name if is_beside else f'{meant.owner}.{meant.name}'}`?"
