"""Checks the names that a plugin asks for. One that can match nothing would turn its rule off without a word."""

import builtins


def qualified_names(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names or (None,):
        if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
            raise ValueError(f"expected a name such as 'torch.load', not {name!r}")
        owner, _, last = name.rpartition(".")
        if owner in ("torch.Tensor", "Tensor"):
            raise ValueError(f"a tensor's methods have no qualified name: for {name!r}, use {_as_method(last)}")
        if not owner and not hasattr(builtins, name):
            raise ValueError(
                f"{name!r} is no builtin: put its module first, as in 'torch.load' or 'builtins.print', "
                f"or for a method use {_as_method(name)}"
            )
    return names


def attribute_names(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names or (None,):
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"expected a name such as 'cuda', not {name!r}")
    return names


def _as_method(name: str) -> str:
    return f"`method_calls({name!r})` or `self.model.method_call(node, {name!r})`"
