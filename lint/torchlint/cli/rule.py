"""`torchlint rule`."""

import sys

import click

from torchlint.catalog import catalog
from torchlint.cli import console
from torchlint.cli.plugin_option import plugin_option
from torchlint.config.keys import SettingsError
from torchlint.reporters.manual import page


@click.command()
@click.argument("word", metavar="[CODE|NAME]", default="ALL")
@plugin_option
def rule(word: str) -> None:
    """Explain one rule, or list them all."""
    if (selector := catalog().selector(word)) is None:
        raise SettingsError(catalog().unknown(word))
    rules = [info for code, info in catalog().rules.items() if code in selector.codes]
    if not rules:
        console.write(sys.stdout, f"{word.upper()} is accepted for TorchFix's sake, and has no rule here.\n")
    elif len(rules) == 1:
        console.write(sys.stdout, page(rules[0]))
    else:
        code_width, name_width = max(len(info.code) for info in rules), max(len(info.name) for info in rules)
        lines = (
            f"{info.code:{code_width}}  {info.name:{name_width}}  {info.summary}{' (opt-in)' * info.opt_in}\n"
            for info in rules
        )
        console.write(sys.stdout, "".join(lines))
