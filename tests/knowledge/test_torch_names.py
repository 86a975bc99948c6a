"""The table of names has all that the installed torch has, and its reader understands torch's files."""

import importlib
import inspect

import pytest
import torch

from scripts.torch_names.sources import Release, native_signatures
from torchlint.knowledge.aliases import star_exports
from torchlint.knowledge.torch_names import MODULE, TENSOR, is_module, members

OWNERS = {TENSOR: torch.Tensor, MODULE: torch.nn.Module}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("namespace", [*star_exports(), *OWNERS])
def test_every_name_and_keyword_is_listed(namespace):
    owner, known = OWNERS.get(namespace) or importlib.import_module(namespace), members(namespace)
    for name in (name for name in dir(owner) if name[0] != "_"):
        keywords = known[name].keywords
        thing = inspect.getattr_static(owner, name, None)
        function = thing.__init__ if inspect.isclass(thing) else thing
        if keywords is not None and inspect.isfunction(function):
            parameters = list(inspect.signature(function).parameters.values())[inspect.isclass(thing) :]
            named = {
                found.name for found in parameters if found.kind in (found.POSITIONAL_OR_KEYWORD, found.KEYWORD_ONLY)
            }
            assert {word for word in named - {"self", *keywords} if word[0] != "_"} == set(), name


def test_native_functions_take_the_keywords_of_their_operators():
    for name, member in members("torch").items():
        if member.is_native and hasattr(torch, name):
            schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
            overloads = [{argument.name for argument in schema.arguments} - {"self", "layout"} for schema in schemas]
            assert not overloads or any(keywords <= set(member.keywords) for keywords in overloads), name


def test_a_function_is_no_module():
    assert is_module("torch.linalg")
    assert not is_module("torch.linalg.solve_triangular")
    assert "Module" not in members("torch")


def test_signatures_are_read_from_the_library():
    library = b"\0sum(Tensor input, IntArrayRef[1]? dim=[0, 1], *, Tensor out=None)|deprecated\0see (the manual)\0"
    assert native_signatures(library) == {"sum": {"input", "x", "a", "x1", "dim", "axis", "out"}}


def test_names_are_followed_through_imports_and_bases():
    files = {
        "torch/__init__.py": b"from .layers import *\nif windows:\n    def only_there(**options): ...",
        "torch/layers.py": b"__all__ = ['B']\nclass A:\n    def __init__(self, width): ...\nclass B(A): ...",
    }
    found = Release(files, b"").namespaces()["torch"]
    assert set(found) == {"B", "only_there"}
    assert found["B"].keywords == {"width"}
    assert found["only_there"].takes_any_keyword
