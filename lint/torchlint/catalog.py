"""The rules as plain records. All but the engine learn about rules here, so that they need not import them."""

from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from torchlint import plugins, registry
from torchlint.config.selection import NOT_ANALYSED, STALE_ENTRY, UNUSED_SUPPRESSION, Catalog, RuleInfo

OUR_FAULT = "This is a fault in torchlint; please report it"

_NOT_ANALYSED_PAGE = """A file, or a notebook cell, that torchlint could not analyse.

## What it does

Reports a file that cannot be read, decoded or parsed, that is larger than `max-file-size`, or whose code is nested
too deeply, with the cause and its position. The other files, and the other cells of a notebook, are still linted.

## Why it matters

No other rule has seen this code, so silence would look like a clean result.

It is an error for a file that Python or Jupyter would refuse too. It is a warning for a notebook cell, which is often
a blank for the reader to fill in, and for a file that was only skipped: too large, too deep or not readable.

## Example

```python
print "Python 2"
```

Repair the file, or leave it out with `extend-exclude`. `select` does not turn this rule off; `ignore` and
`per-file-ignores` do.
"""

_UNUSED_SUPPRESSION_PAGE = """A suppression comment that suppresses nothing.

## What it does

Reports each rule in a `# torchlint: ignore[...]`, `# torchlint: file-ignore[...]` or `# noqa: TL...` comment that is
on and finds nothing there, each rule that does not exist, and `# torchlint:` comments that it cannot read. It leaves
alone a bare `# noqa`, other tools' codes, those of plugins that aren't loaded, and rules that are off in this run.

## Why it matters

A stale comment hides the next real bug in that statement, and a misspelt one never worked.

## Example

```python
same = label == "neg"  # torchlint: ignore[TL401]
```

Use instead:

```python
same = label == "neg"
```

## Fix safety

The fix removes the unused codes, and the comment with the last of them. It is unsafe if a reason would be lost too.
A misspelt comment gets no fix.
"""

_STALE_ENTRY_PAGE = """An entry in the baseline that matches no finding.

## What it does

Reports, at its line in the baseline, each entry whose finding has been repaired or whose file is gone. It leaves alone
the entries of rules that are off, of files outside this run, and of files that could not be analysed whole.

## Why it matters

The entry would accept the same bug if it came back.

## Example

```json
{"path": "data.py", "code": "TL401", "scope": "label", "source": "label is 'neg'"}
```

Once `data.py` says `label == 'neg'`, remove the entry with `torchlint --prune-baseline`.
"""


def catalog() -> Catalog:
    """With the plugins' rules. Raises `RegistryError` and `PluginError`."""
    return _catalog_with(plugins.loaded())


def catalog_without_plugins() -> Catalog:
    return Catalog(describe_rules(), is_partial=True)


def blame(codes: Iterable[str]) -> str:
    """A sentence on whose fault it is that one of these rules has failed."""
    names = sorted({catalog().rules[code].plugin for code in codes} - {""})
    return f"This is a fault in the plugin {' or '.join(names)}" if names else OUR_FAULT


def worker_death(ending: object) -> str:
    """Why a file was not analysed. Nothing shows whose code the process was running."""
    cause = f"the process that analysed this file died ({ending})"
    return f"{cause}; a plugin may be at fault: {', '.join(names)}" if (names := plugins.names()) else cause


@lru_cache(maxsize=1)
def _catalog_with(loaded: plugins.Loaded) -> Catalog:
    by_name = {rule.name: rule for rule in describe_rules()}
    for rule in loaded.checked().described:
        if (other := by_name.setdefault(rule.name, rule)) is not rule or rule.name == "all":
            owner = "every rule" if other is rule else other.code
            cause = f"{rule.code} is named `{rule.name}`, which already means {owner}: rename its class"
            raise plugins.PluginError(rule.plugin, cause)
    return Catalog([*describe_rules(), *loaded.described])


@cache
def describe_rules() -> list[RuleInfo]:
    """Every built-in rule, in order. Raises `RegistryError`."""
    found = filter(None, (_read_rule(file) for file in registry.source_files() if not file.name.startswith("_")))
    return [
        _info(NOT_ANALYSED, "not-analysed", _NOT_ANALYSED_PAGE, "error", False),
        _info(UNUSED_SUPPRESSION, "unused-suppression", _UNUSED_SUPPRESSION_PAGE, "warning", True),
        _info(STALE_ENTRY, "stale-baseline-entry", _STALE_ENTRY_PAGE, "warning", True),
        *sorted(found),
    ]


def _read_rule(file: Path) -> RuleInfo | None:
    if (rule := registry.declaration_in(file)) is None:
        return None
    return _info(rule.code, file.stem.replace("_", "-"), rule.docstring, rule.severity, rule.opt_in, *rule.aliases)


def _info(code: str, name: str, docstring: str, severity: str, opt_in: bool, *aliases: str) -> RuleInfo:
    summary, _, page = docstring.partition("\n")
    return RuleInfo(code, name, summary, page.strip(), severity, opt_in, aliases)
