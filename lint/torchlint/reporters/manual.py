"""The rules' manual in Markdown, for `torchlint rule` and for the pages under docs/rules."""

from torchlint.config.selection import RuleInfo


def page(rule: RuleInfo) -> str:
    facts = f"Severity: {rule.severity}. " + ("Off unless selected." if rule.opt_in else "On by default.")
    if rule.aliases:
        facts += f" Also answers to TorchFix's {', '.join(rule.aliases)}."
    if rule.plugin:
        facts += f" From the plugin {rule.plugin}."
    return "\n\n".join(filter(None, (f"# {rule.name} ({rule.code})", rule.summary, facts, rule.page))) + "\n"
