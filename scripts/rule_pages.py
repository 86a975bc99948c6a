"""Writes docs/rules/ from the rules' docstrings: `python scripts/rule_pages.py`."""

from pathlib import Path

from torchlint.catalog import catalog
from torchlint.config.selection import RuleInfo
from torchlint.reporters.manual import page

FOLDER = Path(__file__).parents[1] / "docs" / "rules"

_NOTICE = "<!-- Made from the rules' docstrings by scripts/rule_pages.py. -->\n\n"
_INDEX = """\
# Rules

`torchlint rule CODE` prints a rule's page. An opt-in rule runs only when it is [selected](../settings.md).

| Code | Name | Finds | Default | TorchFix |
|---|---|---|---|---|
"""


def pages() -> dict[str, str]:
    """The text of each file, by its name."""
    rules = catalog().rules.values()
    texts = {"README.md": _INDEX + "".join(map(_row, rules))} | {f"{rule.name}.md": page(rule) for rule in rules}
    return {name: _NOTICE + text for name, text in texts.items()}


def _row(rule: RuleInfo) -> str:
    default = "opt-in" if rule.opt_in else "on"
    cells = rule.code, f"[{rule.name}]({rule.name}.md)", rule.summary, default, ", ".join(rule.aliases)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def main() -> None:
    # The old pages go last, so that a rule that fails to load costs none of them.
    texts = pages()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
    for old in FOLDER.glob("*.md"):
        if old.name not in texts:
            old.unlink()


if __name__ == "__main__":
    main()
