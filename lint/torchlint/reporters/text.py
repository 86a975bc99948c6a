"""The reports for people: `full`, `concise`, `--statistics`, and the summary under them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from torchlint.engine.results import Diagnostic
from torchlint.reporters.report import FileReport, Report, location
from torchlint.reporters.snippet import Snippet
from torchlint.reporters.terminal import SEVERITY_COLOURS, Paint, count, printable

Found = tuple[FileReport, Diagnostic]


def full(report: Report) -> str:
    """Warnings first, each once with the places that repeat it. Errors last, where the terminal stops."""
    warnings: dict[tuple[str, str, str], list[Found]] = defaultdict(list)
    errors = []
    for file, diagnostic in report.findings():
        if diagnostic.severity == "error":
            errors.append([(file, diagnostic)])
        else:
            warnings[diagnostic.code, diagnostic.message, diagnostic.help].append((file, diagnostic))
    paint = Paint(report.colour)
    groups = (*warnings.values(), *errors)
    return "".join(
        f"{line}\n" for first, *rest in groups for line in (*_full(*first, paint), *_repeats(rest, paint), "")
    )


def _full(file: FileReport, diagnostic: Diagnostic, paint: Paint) -> Iterator[str]:
    snippet = Snippet(diagnostic, paint)
    yield f"{_label(file, diagnostic, paint)} {paint(printable(diagnostic.message))}"
    yield f"{snippet.margin}{paint('-->', 'blue')} {printable(location(file.path, diagnostic.place))}"
    yield from snippet.draw()
    for note in diagnostic.related:
        if note.path is not None:
            yield f"{paint('note', 'green')}: {printable(f'{location(note.path, note.place)}: {note.message}')}"
    if diagnostic.help:
        yield f"{paint('help', 'cyan')}: {printable(diagnostic.help)}"
    if (fix := diagnostic.fix) and (fix.message != diagnostic.help or not fix.is_safe):
        yield f"{paint('fix' if fix.is_safe else 'unsafe fix', 'cyan')}: {printable(fix.message)}"


def _repeats(repeats: Sequence[Found], paint: Paint) -> Iterator[str]:
    if repeats:
        yield f"{paint('also', 'cyan')} in {count(len(repeats), 'more place')}:"
    for file, diagnostic in repeats:
        yield f"  {printable(location(file.path, diagnostic.place))}{_fix_mark(file, diagnostic, paint)}"


def concise(report: Report) -> str:
    paint = Paint(report.colour)
    return "".join(
        f"{paint(printable(location(file.path, one.place)))}: {_label(file, one, paint)} {printable(one.message)}\n"
        for file, one in report.findings()
    )


def _label(file: FileReport, diagnostic: Diagnostic, paint: Paint) -> str:
    colour = SEVERITY_COLOURS[diagnostic.severity]
    return f"{paint(diagnostic.code, colour)}{_fix_mark(file, diagnostic, paint)} {paint(diagnostic.severity, colour)}:"


def _fix_mark(file: FileReport, diagnostic: Diagnostic, paint: Paint) -> str:
    return f" [{paint('*', 'cyan')}]" if diagnostic.is_fixable(file.unsafe_fixes) else ""


def statistics(report: Report, *, as_json: bool) -> str:
    by_rule = defaultdict(list)
    for file, diagnostic in report.findings():
        by_rule[diagnostic.code, diagnostic.name].append(diagnostic.is_fixable(file.unsafe_fixes))
    rules = sorted(by_rule.items(), key=lambda item: (-len(item[1]), item[0]))
    if as_json:
        rows = [
            {"code": code, "name": name, "count": len(fixable), "fixable": all(fixable), "fixable_count": sum(fixable)}
            for (code, name), fixable in rules
        ]
        return json.dumps(rows, indent=2) + "\n"
    paint, digits = Paint(report.colour), len(str(len(rules[0][1]))) if rules else 0
    return "".join(
        f"{len(fixable):>{digits}}\t{paint(code, 'red')}\t[{_mark(fixable)}] {name}\n"
        for (code, name), fixable in rules
    )


def _mark(fixable: list[bool]) -> str:
    return "*" if all(fixable) else "-" if any(fixable) else " "


def summary(report: Report, fixed: int, baselined: int) -> str:
    findings = list(report.findings())
    left = len(findings)
    fixable = sum(diagnostic.is_fixable(file.unsafe_fixes) for file, diagnostic in findings)
    hidden = sum(diagnostic.fix is not None for _, diagnostic in findings) - fixable
    severities = Counter(diagnostic.severity for _, diagnostic in findings)
    tally = " and ".join(count(number, severity) for severity, number in sorted(severities.items()))
    if fixed:
        lines = [f"Found {count(fixed + left, 'problem')} ({fixed} fixed, {left} remaining{tally and ': '}{tally})."]
    else:
        lines = [f"Found {tally}." if left else "All checks passed!"]
    if baselined:
        lines[0] += f" The baseline hides {baselined}{' more' if fixed or left else ''}."
    if fixable:
        more = f" ({hidden} more with `--fix --unsafe-fixes`)" if hidden else ""
        lines.append(f"[{Paint(report.colour)('*', 'cyan')}] {fixable} fixable with `--fix`{more}.")
    elif hidden:
        lines.append(f"{hidden} fixable with `--fix --unsafe-fixes`.")
    return "".join(f"{line}\n" for line in lines)
