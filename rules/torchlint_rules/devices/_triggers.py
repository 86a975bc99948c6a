"""Nearly every model makes and moves tensors. These pick the functions where it may go wrong."""

import re
from collections.abc import Iterator

from torchlint.api import Section, tensors, triggers

_FACTORIES = triggers.last_parts(tensors.FACTORIES)
_PLACERS = _FACTORIES | tensors.LIKE_FACTORIES | tensors.NEW_FACTORIES.keys() | {"cuda", "to"}
_HAS_DEVICE = re.compile(r"\bdevice\s*=(?!\s*None)|(?:^|,)\s*\*\*")
_IS_MOVED = re.compile(r"\s*\.(?:to\([^()]*device|type_as\(|cuda\()")
_IS_REGISTERED = re.compile(r"(?:Parameter|register_buffer)\(")
_DEVICE_ARGUMENT = re.compile(
    r"(?:device\s*[=(](?!=)(?:\s*type\s*=)?|\.to\s*\((?!\s*\w+\s*=)|\.type\s*\()[\s(]*(\"|\w*)(\.)?"
)
_ASSIGNMENT = re.compile(r"\n[ \t]*([\w ,]+)(?::[^=\n]*)?=(?!=)(?![^\n]*\.(?:device|dtype)\b)")


def may_pin(section: Section) -> bool:
    """Whether a device may be spelled out, or come from a variable that is neither an input nor a tensor's."""
    if _PLACERS.isdisjoint(section.words) or not section.may_serve_forward:
        return False
    if not section.name or "cuda" in section.words or section.has_alias_of(_PLACERS):
        return True
    arguments = _DEVICE_ARGUMENT.findall(section.code)
    given = {word for word, _ in arguments} - {"", "torch", "None", "self"}
    if any(word[:1] == '"' or word[:1].isdigit() for word in given):
        return True
    if given and ("import" in section.words or "*" in section.file.imported or given & section.file.outer_words):
        return True
    variables = given & {word for word, attribute in arguments if not attribute}
    if not variables:
        return False
    is_assigned = not variables.isdisjoint(re.findall(r"\w+", " ".join(_ASSIGNMENT.findall(section.code))))
    return is_assigned or (_is_helper(section) and bool(tensors.QUOTED_DEVICE.search(section.outline.text)))


def may_omit_device(section: Section) -> bool:
    return section.may_serve_forward and (
        _has_any(section, _on_the_cpu(section)) or _may_sample(section) or _may_relay_none(section)
    )


def may_store_tensor(section: Section) -> bool:
    if section.name == "forward" or not _may_serve_a_method(section):
        return False
    is_trainable = not section.words.isdisjoint(("requires_grad", "requires_grad_"))
    unregistered = (call for call in _on_the_cpu(section) if not _IS_REGISTERED.search(call.before))
    return _has_any(section, iter([True]) if is_trainable else unregistered)


def _may_serve_a_method(section: Section) -> bool:
    is_plain_function = section.is_function and not section.lines[0].indent and "class" not in section.words
    return not is_plain_function or section.name in section.file.named_by_methods


def _may_sample(section: Section) -> bool:
    return not section.words.isdisjoint(("sample", "rsample")) and "distributions" in section.outline.code


def _may_relay_none(section: Section) -> bool:
    """Whether a helper places a new tensor by a variable that a call may leave at its default, None."""
    if "None" not in section.words or _FACTORIES.isdisjoint(section.words) or not _is_helper(section):
        return False
    variables = {word for word, attribute in _DEVICE_ARGUMENT.findall(section.code) if word and not attribute}
    optional = [word for word in variables if re.search(rf"[(,]\s*{word}\s*(?::[^=]*)?=\s*None\b", section.code)]
    if _has_inner_function(section):
        return bool(optional)
    return any(
        not re.search(rf"\b{word}\s*=(?!\s*None)", call.arguments) for word in optional for call in _calls_to(section)
    )


def _calls_to(helper: Section) -> Iterator[triggers.Call]:
    for part in helper.file.parts:
        if part.name != "__init__" and part is not helper:
            yield from triggers.calls(part, frozenset([helper.name]))


def _is_helper(section: Section) -> bool:
    return (section.name != "forward" or _has_inner_function(section)) and section.name in section.file.named_by_forward


def _has_inner_function(section: Section) -> bool:
    return section.code.count("def ") > 1


def _has_any(section: Section, calls: Iterator[object]) -> bool:
    if _FACTORIES.isdisjoint(section.words):
        return False
    return not section.name or section.has_alias_of(_FACTORIES) or next(calls, None) is not None


def _on_the_cpu(section: Section) -> Iterator[triggers.Call]:
    for call in triggers.calls(section, _FACTORIES):
        is_torchs = call.owner is not None or call.name != "range"
        if is_torchs and not _HAS_DEVICE.search(call.arguments) and not _IS_MOVED.match(call.after):
            yield call
