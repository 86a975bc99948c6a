"""The nodes that a plugin's rule starts from."""

from __future__ import annotations

import libcst as cst

from torchlint import selectors
from torchlint.api._files import Files
from torchlint.api._model import Model
from torchlint.api._names import attribute_names, qualified_names


class Selector:
    """A set of nodes, for `Rule.starts_from`. Join two with `|`."""

    def __init__(self, selector: selectors.Selector) -> None:
        self._selector = selector

    def __or__(self, other: Selector) -> Selector:
        return Selector(self._selector | other._selector)


def calls_to(*names: str) -> Selector:
    """The calls that `Model.call_to` recognises by these qualified names."""
    candidates = selectors.calls_named(qualified_names(names))

    def find(search: selectors.Search) -> list[cst.CSTNode]:
        model = Model(Files(search.model))
        return [call for call in candidates.find(search) if model.call_to(call, *names)]

    return Selector(selectors.Selector((cst.Call,), find))


def method_calls(*names: str) -> Selector:
    """Each `anything.name(...)`, as a `Call`."""
    return Selector(selectors.method_calls(attribute_names(names)))


def attributes(*names: str) -> Selector:
    """Each `anything.name`, as an `Attribute`."""
    return Selector(selectors.attributes(attribute_names(names)))
