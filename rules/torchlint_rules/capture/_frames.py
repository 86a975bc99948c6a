"""What the calls that lead to a place say about its variables."""

from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding


def is_in_call_of(place: Place, variable: Binding) -> bool:
    """Whether the search came by one call into the function that has the variable."""
    frames = place.frame.chain() if place.frame else ()
    return any(frame.callee.function is variable.scope.node for frame in frames)
