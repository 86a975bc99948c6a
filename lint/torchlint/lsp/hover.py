"""What a hover says about rules, in a format that the editor can show."""

import re
from collections.abc import Sequence

from lsprotocol import types

from torchlint.config.selection import RuleInfo
from torchlint.reporters.manual import page

_CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```\n?", re.MULTILINE | re.DOTALL)
_MARKUP = re.compile(r"^#+ |(`[^`]*`)|\*\*", re.MULTILINE)


def describe(rules: Sequence[RuleInfo], formats: Sequence[types.MarkupKind] | None) -> types.MarkupContent:
    """`formats` are the client's, with its favourite first."""
    text = page(rules[0]) if len(rules) == 1 else "".join(f"- **{rule.code}** {rule.summary}\n" for rule in rules)
    if formats and formats[0] == types.MarkupKind.PlainText:
        return types.MarkupContent(types.MarkupKind.PlainText, _without_markup(text))
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def _without_markup(markdown: str) -> str:
    """Backticks stay, as they do in messages."""
    parts = _CODE_BLOCK.split(markdown)
    parts[::2] = [_MARKUP.sub(r"\1", prose) for prose in parts[::2]]
    parts[1::2] = [re.sub(r"(?m)^(?=.)", "    ", code) for code in parts[1::2]]
    return "".join(parts)
