"""What was meant by a name that torch lacks, and the edits that write it."""

import sys
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, Fix, SemanticModel
from torchlint.edits.editor import Editor
from torchlint.knowledge.aliases import star_exports
from torchlint.knowledge.torch_names import TENSOR, is_module, members
from torchlint.syntax import nodes
from torchlint_rules._spelling import nearest
from torchlint_rules.torch_api._unknown import Kind, Unknown

# What other array libraries, and torch's other functions, call the same thing.
_SYNONYMS = {
    "astype": "to",
    "axis": "dim",
    "shape": "size",
    "learning_rate": "lr",
    "epsilon": "eps",
    "use_bias": "bias",
}
_USUAL_MODULES = ("torch", "torch.nn", "torch.nn.functional", "torch.distributed", "torch.optim", "torch.utils.data")
_NEAR, _SURE = 0.75, 0.85


class Guess(NamedTuple):
    owner: str
    name: str
    is_sure: bool
    """Whether it is close enough for a fix."""


def guess(unknown: Unknown) -> Guess | None:
    word, owner = unknown.word.value, unknown.owner
    if unknown.kind is Kind.FUNCTION_AS_MODULE:
        homes = (home for home in _USUAL_MODULES[1:] if all(use.attr.value in members(home) for use in unknown.uses))
        module, _, name = next(homes, "").rpartition(".")
        return Guess(module, name, True) if name else None
    if unknown.kind is Kind.KEYWORD and _SYNONYMS.get(word) in unknown.known:
        return Guess(owner, _SYNONYMS[word], True)
    if unknown.kind is Kind.METHOD and word in _SYNONYMS:
        return Guess(owner, _SYNONYMS[word], False)
    near = nearest(word, unknown.known, _NEAR)
    is_same_word = near is not None and near.lower() == word.lower()
    if unknown.kind is Kind.NAME and not is_same_word:
        homes = (home for home in (*_USUAL_MODULES, *star_exports()) if word in star_exports()[home] and home != owner)
        # torch's modules import `math` and its kin, but are not their home.
        if word not in sys.stdlib_module_names and (home := next(homes, None)):
            return Guess(home, word, nearest(word, unknown.known, _SURE) is None)
        if owner == "torch" and word in members(TENSOR) and not is_module(f"torch.{word}"):
            return Guess(TENSOR, word, False)
    # `Conv4d` is no slip for `Conv3d`, nor `rint` for `int`.
    if near is None or _digits(near) != _digits(word) or word[1:] == near:
        return None
    return Guess(owner, near, nearest(word, [near], _SURE) is not None)


def correction(model: SemanticModel, edit: Editor, unknown: Unknown, meant: Guess) -> Fix | None:
    word, user = unknown.word, model.tree.parent(unknown.word)
    if not meant.is_sure:
        return None
    if isinstance(user, cst.ImportAlias):
        return _of_import(model, edit, unknown, user, meant)
    if meant.owner != unknown.owner or unknown.kind is Kind.FUNCTION_AS_MODULE:
        path = f"{meant.owner}.{meant.name}"
        if not isinstance(user, cst.Attribute) or not model.scopes.is_read(user):
            return None
        if not (spelling := edit.imports.respell(user, path)):
            return None
        edits = [edit.replace(user, spelling.text), *spelling.edits]
        return Fix.unsafe(f"Write `{spelling.text}`", *edits, *edit.imports.left_unused_by(edits, user))
    call = model.tree.parent(user) if isinstance(user, cst.Arg) else None
    if isinstance(call, cst.Call) and CallSite(call).find(meant.name):
        return None
    importer = model.tree.enclosing(word, cst.ImportAlias)
    if importer and not importer.asname:
        return None  # Its uses spell the path out again.
    return Fix.unsafe(f"Write `{meant.name}`", edit.replace(word, meant.name))


def _of_import(
    model: SemanticModel, edit: Editor, unknown: Unknown, alias: cst.ImportAlias, meant: Guess
) -> Fix | None:
    """For a name in `from module import name`."""
    statement, binding = model.tree.parent(alias), model.scopes.binding_at(alias)
    module, siblings = getattr(statement, "module", None), getattr(statement, "names", ())
    if binding is None or module is None:
        return None
    edits = []
    if meant.owner != unknown.owner:
        if len(siblings) > 1:
            return None
        edits.append(edit.replace(module, meant.owner))
    if alias.asname or meant.name == unknown.word.value:
        edits.append(edit.replace(alias.name, meant.name))
    elif unknown.kind is Kind.FUNCTION_AS_MODULE or model.tree.mentions(meant.name):
        edits.append(edit.replace(alias.name, f"{meant.name} as {nodes.dotted(alias.name)}"))
    else:
        edits += (edit.replace(name, meant.name) for name in (alias.name, *model.variables.uses(binding)))
    return Fix.unsafe(f"Import `{meant.owner}.{meant.name}`", *edits)


def _digits(name: str) -> list[str]:
    return list(filter(str.isdigit, name))
