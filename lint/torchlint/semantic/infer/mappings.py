"""What a dict holds under each key."""

from collections.abc import Iterable

import libcst as cst

from torchlint.semantic.infer.values import UNKNOWN, AbstractValue, Container
from torchlint.syntax import nodes


def key_of(index: cst.CSTNode) -> str | None:
    """A spelling that is equal for equal keys: a string's in quotes, or a variable's name."""
    if isinstance(index, cst.Subscript):
        only = index.slice[0].slice
        return key_of(only.value) if len(index.slice) == 1 and isinstance(only, cst.Index) else None
    text = nodes.string_value(index)
    return nodes.dotted(index) if text is None else repr(text)


def may_be_equal(first: str | None, second: str | None) -> bool:
    return first == second or not (_is_string(first) and _is_string(second))


def mapping_of(entries: Iterable[tuple[str | None, AbstractValue]]) -> AbstractValue:
    """An entry whose key is None, such as `**other`, may replace those before it."""
    listed = list(entries) or [(None, UNKNOWN)]
    last_unknown = max((index for index, (key, _) in enumerate(listed) if key is None), default=0)
    keys = tuple(key if index >= last_unknown else None for index, (key, _) in enumerate(listed))
    items = tuple(values for _, values in listed)
    return AbstractValue.of(Container(items, is_mapping=True, keys=keys))


def looked_up(mapping: Container, key: str | None) -> AbstractValue:
    """A trail goes on through an unknown key only if every entry would do."""
    if key and key in mapping.keys:
        return mapping.items[mapping.keys.index(key)]
    items = mapping.any_item
    if not items.is_followed:
        return items
    is_alike = all(each.tensor and each.tensor.device_kind.is_host for each in mapping.items)
    if is_alike and (not mapping.keys or any(may_be_equal(key, each) for each in mapping.keys)):
        return items
    return AbstractValue(each for each in items if not AbstractValue.of(each).is_followed) or UNKNOWN


def _is_string(key: str | None) -> bool:
    return key is not None and key[0] in "'\""
