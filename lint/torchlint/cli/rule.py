"""`torchlint rule`."""

import sys

import click

from torchlint.catalog import catalog
from torchlint.cli import console
from torchlint.config.keys import SettingsError
from torchlint.reporters.manual import page


@click.command()
@click.argument("word", metavar="[CODE|NAME]", default="ALL")
def rule(word: str) -> None:
    """Explain one rule, or list them all."""
    if (selector := catalog().selector(word)) is None:
        raise SettingsError(catalog().unknown(word))
    rules = [catalog().rules[code] for code in sorted(selector.codes)]
    if not rules:
        console.write(sys.stdout, f"{word.upper()} is accepted for TorchFix's sake, and has no rule here.\n")
    elif len(rules) == 1:
        console.write(sys.stdout, page(rules[0]))
    else:
        width = max(len(one.name) for one in rules)
        lines = (f"{one.code}  {one.name:{width}}  {one.summary}{' (opt-in)' * one.opt_in}\n" for one in rules)
        console.write(sys.stdout, "".join(lines))
