"""Write the table of what torch's modules and datasets take and have, from the installed torch."""

import ast
import inspect
import textwrap
from pathlib import Path
from pkgutil import resolve_name

from torch import jit, nn

from torchlint.knowledge.layer_members import DATASETS

TABLE = Path(__file__).parent.parent / "lint/torchlint/knowledge/layer_members.txt"
REGISTRARS = ("register_buffer", "register_parameter", "add_module", "__setattr__")


def own_attributes(cls):
    """What its body defines or declares, and what its methods store or register."""
    found = {*vars(cls), *inspect.get_annotations(cls)}
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                found.add(node.attr)
            case ast.Call(func=ast.Attribute(attr=method), args=[ast.Constant(value=name), *_]) if method in REGISTRARS:
                found.add(name)
    return {name for name in found if not name.startswith("__")}


def parameters(cls):
    taken = list(inspect.signature(cls.__init__).parameters.values())[1:]
    return [found.name for found in taken if found.kind is found.POSITIONAL_OR_KEYWORD]


def ancestors(cls):
    return [ancestor for ancestor in cls.__mro__ if ancestor.__module__.startswith("torch.")]


def members(cls):
    return set().union(*map(own_attributes, ancestors(cls)))


def row(name, cls, attributes):
    return f"{name}\t{' '.join(parameters(cls))}\t{' '.join(sorted(attributes))}\n"


def table():
    public = (found for found in vars(nn.modules).values() if isinstance(found, type))
    classes = {ancestor for cls in public for ancestor in ancestors(cls) if issubclass(ancestor, nn.Module)}
    common, lines = own_attributes(nn.Module), []
    for cls in sorted(classes, key=lambda cls: cls.__name__):
        lines.append(row(cls.__name__, cls, common if cls is nn.Module else members(cls) - common))
    # An instance hands every other name on to its compiled form.
    lines.append(row("torch.jit.ScriptModule", jit.ScriptModule, members(jit.RecursiveScriptModule) - common))
    for name in sorted(DATASETS):
        cls = resolve_name(name)
        lines.append(row(name, cls, members(cls)))
    return "".join(lines)


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8")
