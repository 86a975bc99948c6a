"""An object and its *parts*: what its `__init__` stores, and what its constructor is given.

    model = nn.Sequential(Block())    # holds a `Block`, and all that `Block.__init__` stores, in any file

This is a may analysis. At its limit, the parts that lie deepest are left out.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.semantic.dataflow.flow import ValueFlow
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import method_of


def holds_instance(file: ResolvedFile, node: cst.BaseExpression, cls: Class) -> bool:
    """Whether it may be an instance of `cls`, or have one among its parts."""
    families = (made.cls.mro for made in instances_within(file, Place(node)) if made.cls)
    return any(ancestor.name == cls.name for family in families for ancestor in family)


def instances_within(file: ResolvedFile, start: Place) -> Iterator[Instance]:
    """What it may be, and then its parts."""
    search = file.analysis(ValueFlow).backward(start, callers=True, wrappers=True)
    for place in search:
        home = file.file_of(place.node)
        for made in (
            () if place.path else home.analysis(Solver).of(place.node, place.frame).flattened().of_kind(Instance)
        ):
            yield made
            for part in _parts_of(home, made):
                search.add(Place(part))


def _parts_of(file: ResolvedFile, made: Instance) -> Iterator[cst.BaseExpression]:
    yield from (argument.value for argument in made.site.args) if made.site else ()
    for ancestor in made.cls.mro if made.cls else ():
        if "__init__" in ancestor.members and (initialiser := method_of(file, ancestor, "__init__")):
            scope = file.file_of(initialiser.function).scopes.inside(initialiser.function)
            stores = (store for name, stores in scope.bindings.items() if "." in name for store in stores)
            yield from (store.assigned for store in stores if store.assigned)
