"""The public interface is frozen. A change to `public_names.txt` may only add to it."""

import inspect
import re
import subprocess
import sys
import typing
from enum import Enum
from pathlib import Path

from tests.command import REPOSITORY
from torchlint import api, testing

PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in (api, testing) for name in module.__all__}
REFERENCE = (REPOSITORY / "docs/api.md").read_text(encoding="utf-8")


def members(cls):
    """Each public member that the class itself declares: a function, or an attribute's type."""
    if issubclass(cls, Enum):
        return {member.name: member.value for member in cls}
    found = inspect.get_annotations(cls, eval_str=True)
    for name, member in vars(cls).items():
        if isinstance(member, property):
            found[name] = typing.get_type_hints(member.fget)["return"]
        elif inspect.isroutine(member) and name not in found:
            found[name] = getattr(member, "__func__", member)
    return {name: member for name, member in found.items() if name[0] != "_" or name == "__or__"}


def entries():
    for name, thing in PUBLIC.items():
        yield name, thing
        if inspect.isclass(thing):
            yield from ((f"{name}.{member}", kind) for member, kind in members(thing).items())


def spelled(thing):
    if inspect.isfunction(thing):
        text = str(inspect.signature(thing, eval_str=True))
    else:
        text = f": {inspect.formatannotation(thing)}"
    text = re.sub(r"Optional\[(.*)\]$", r"\1 | None", text)  # As newer Pythons print it.
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Z])", lambda path: "cst." * path[0].startswith("libcst"), text)


def test_names_and_signatures():
    lines = [name if name in PUBLIC and inspect.isclass(thing) else name + spelled(thing) for name, thing in entries()]
    assert lines == Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert len(PUBLIC) <= 25
    for module in (api, testing):
        assert sorted(name for name in vars(module) if name[0] != "_") == sorted(module.__all__)


def test_no_internal_type_can_be_reached():
    def types_in(hint):
        yield hint
        for argument in hint if isinstance(hint, list) else typing.get_args(hint):
            yield from types_in(argument)

    for name, thing in entries():
        hints = (
            typing.get_type_hints(thing).values() if inspect.isfunction(thing) else getattr(thing, "__mro__", [thing])
        )
        for kind in (kind for hint in hints for kind in types_in(hint) if inspect.isclass(kind)):
            assert not kind.__module__.startswith("torchlint") or kind in PUBLIC.values(), name


def test_objects_have_no_public_attribute_beyond_those():
    objects = []

    class Collecting(api.Rule):
        code = "T1"

        def visit_Call(self, node):
            edit = self.edit.delete(node)
            objects.extend((self.model, self.edit, edit, api.Fix.safe("", edit), api.attributes("a")))
            objects.extend((self.model.call_to(node, "len"), self.model.value(node), self.model.uses(node)))
            assert {name for name in vars(self) if name[0] != "_"} <= {"model", "edit", "metadata"}

    testing.lint(Collecting, "len(a)")
    assert objects
    for found in objects:
        assert {name for name in vars(found) if name[0] != "_"} <= members(type(found)).keys()


def test_the_reference_has_each_name_with_its_parameters():
    for name, thing in entries():
        short = name.rpartition(".")[2]
        if inspect.isfunction(thing) and short != "__or__":
            parameters = inspect.signature(thing).parameters.values()
            bare = [item.replace(annotation=item.empty) for item in parameters if item.name not in ("self", "cls")]
            assert f"`{short}{inspect.Signature(bare)}`" in REFERENCE
        elif short != "__or__":
            assert f"`{short}`" in REFERENCE


def test_importing_them_needs_neither_torch_nor_pytest():
    script = "import sys, torchlint.api, torchlint.testing; print({'torch', 'pytest'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
