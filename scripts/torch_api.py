"""Check the table of torch's API against the installed torch, whichever release that is.

Run it as `python -m scripts.torch_api`. It prints each disagreement, and each definition that torch marks deprecated
and that has no row. Versions, replacements and fixes are for a maintainer to write.
"""

import argparse
import ast
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from scripts import torch_api_trials as trials
from torchlint.knowledge.torch_api import PINNED_TORCH, TABLE, Fact, Status, facts

_DECORATOR = re.compile(r"@[\w.]*deprecated\(")
# Modules that only forward to the ones that define things, and that nothing else imports.
_FORWARDING = ("torch.quantization", "torch.quantization.quantize_fx")


def marked_deprecated() -> list[str]:
    """The public definitions that have a `deprecated` decorator. A class stands for its `__init__`."""
    root = Path(torch.__file__).parent
    found = []
    for file in sorted(root.rglob("*.py")):
        module = ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        if "._" not in module and _DECORATOR.search(text := file.read_text(encoding="utf-8")):
            found += _decorated(ast.parse(text), module)
    return [name for name in found if "._" not in name]


def _decorated(scope: ast.AST, path: str) -> Iterator[str]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            decorators = [f"@{ast.unparse(each)}" for each in node.decorator_list]
            if any(map(_DECORATOR.match, decorators)) and not any(each.endswith("overload") for each in decorators):
                yield path if node.name == "__init__" else f"{path}.{node.name}"
        if isinstance(node, ast.ClassDef):
            yield from _decorated(node, f"{path}.{node.name}")
        elif isinstance(node, ast.If | ast.Try):
            yield from _decorated(node, path)


def without_row(table: list[Fact]) -> list[str]:
    known = {path for fact in table for path in fact.paths}
    return [name for name in marked_deprecated() if name not in known]


def other_paths(fact: Fact) -> str:
    """The module that defines it, the packages above that one, and the forwarding modules, where they have it."""
    if fact.status != Status.WARNS.value or fact.package != "torch" or fact.is_method or fact.is_about_calls:
        return fact.also
    if (fact.deprecated_in or PINNED_TORCH) > PINNED_TORCH:
        return fact.also
    thing, name = trials.resolve(fact.symbol), fact.symbol.rpartition(".")[2]
    parts = (getattr(thing, "__module__", None) or "torch").split(".")
    homes = [*(".".join(parts[:end]) for end in range(1, len(parts) + 1)), *_FORWARDING]
    paths = {f"{home}.{name}" for home in homes if vars(importlib.import_module(home)).get(name) is thing}
    return " ".join(sorted(path for path in paths - {fact.symbol} if "._" not in path))


def losses() -> Iterator[Fact]:
    for module in (torch.nn, torch.nn.functional):
        for name, thing in sorted(vars(module).items()):
            is_current = not hasattr(thing, "__deprecated__") and name[0] != "_"
            if is_current and (inspect.isfunction(thing) or (inspect.isclass(thing) and name.endswith("Loss"))):
                parameters = inspect.signature(thing).parameters.values()
                names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
                if "size_average" in names:
                    yield Fact(
                        f"{module.__name__}.{name}",
                        "given size_average reduce",
                        Status.WARNS.value,
                        since="1.0",
                        fix="@reduction",
                        parameters=" ".join(names),
                        note="Pass `reduction` instead",
                    )


def updated(table: list[Fact]) -> list[Fact]:
    kept = [fact._replace(also=other_paths(fact)) for fact in table if fact.fix != "@reduction"]
    order = [status.value for status in Status]
    return sorted([*kept, *losses()], key=lambda fact: (order.index(fact.status), fact.symbol))


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="fill in `also` and the losses, on the pinned torch")
    if parser.parse_args().update:
        rows = (Fact._fields, *updated(facts()))
        TABLE.write_text("".join("\t".join(row).rstrip("\t") + "\n" for row in rows), encoding="utf-8")
        return None
    checked = list(filter(trials.can_be_run, facts()))
    with trials.torch_that_always_warns():
        problems = [f"{fact.symbol}: {problem}" for fact in checked for problem in trials.disagreements(fact)]
    if trials.INSTALLED >= PINNED_TORCH:
        problems += [f"{name}: no row" for name in without_row(facts())]
    print(f"torch {torch.__version__}: {len(checked)} rows run, {len(problems)} disagreements")
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main())
