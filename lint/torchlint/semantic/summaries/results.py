"""What a function in another file makes and hands back.

A rule starts at the rare thing, such as a lambda or a layer's construction, and searches forwards. If that stands in an
imported helper, the rule starts at the call instead, and reports there: a file's findings never lie in another file.

    make_blocks(depth)    # returns `[nn.Linear(4, 4) for _ in range(depth)]`: the `nn.Linear`, under the path (item,)
"""

from typing import NamedTuple

import libcst as cst

from torchlint.semantic.dataflow.flow import ValueFlow
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.resolve.file import ResolvedFile


class Produced(NamedTuple):
    source: Place
    """The expression that makes it, in another file."""
    start: Place
    """The call, with the path at which its result holds it: where a forward search starts."""


def produced_by(file: ResolvedFile, call: cst.Call) -> list[Produced]:
    """Empty for a call of this file's own function, whose body the rule sees anyway, and for a class."""
    callees = file.analysis(Solver).calls.callees(call).all
    if not any(callee.gives_result and not file.tree.has(callee.function) for callee in callees):
        return []

    def is_back_here(place: Place) -> bool:
        return place.previous is not None and file.tree.has(place.node)

    sources = file.analysis(ValueFlow).sources(call, into_containers=True, skip=is_back_here)
    return [Produced(source, Place(call, source.within)) for source in sources if not file.tree.has(source.node)]
