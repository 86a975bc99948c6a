"""Score torchlint on labelled code: SETS are `repositories`, `held-out` and `corpus`, and by default all three.

Run it from the repository's root: `python -m scripts.accuracy`.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import click

from scripts import corpus, figures
from scripts.clones import checked_out
from scripts.linting import severities
from scripts.verdicts import GONE, HELD_OUT, PINNED, REPOSITORIES, Pointer, Verdicts, read_verdicts, write_verdicts
from scripts.wheels import STORE, unpacked

SETS = {"repositories": REPOSITORIES, "held-out": HELD_OUT, "corpus": PINNED}


def measured(sample: Verdicts, folder_of: Callable[[str], Path], *arguments: str) -> Verdicts:
    """The sample with today's severities. Only its own files are linted, and findings without a verdict are ignored."""
    found: dict[Pointer, str] = {}
    for source in sorted({pointer.source for pointer in sample}):
        paths = sorted({pointer.path for pointer in sample if pointer.source == source})
        found |= severities(source, folder_of(source), "--select", "ALL", *arguments, "--", *paths)
    return {pointer: label._replace(severity=found.get(pointer, GONE)) for pointer, label in sample.items()}


def lost_bugs(verdicts: Verdicts) -> Iterator[str]:
    """Each real finding that is not reported. Where its rule still reports that file, it may have been a duplicate."""
    reported = {
        (pointer.source, pointer.path, pointer.code) for pointer, label in verdicts.items() if label.severity != GONE
    }
    for pointer, label in figures.with_severity(verdicts, GONE).items():
        if label.verdict == "real":
            remains = (pointer.source, pointer.path, pointer.code) in reported
            yield f"Real, but gone: {pointer}{' (the rule still reports this file)' * remains}: {label.reason}"


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(list(SETS)), metavar="[SETS]...")
@click.option(
    "--clones",
    type=click.Path(file_okay=False, path_type=Path),
    default=STORE / "clones",
    help="A folder of clones named owner+name. Those that it lacks are cloned into it.",
)
@click.option("--update", is_flag=True, help="Store the severities in corpus/, and write the figures into the docs.")
def main(sets: tuple[str, ...], clones: Path, update: bool) -> None:
    for name in sets or SETS:
        verdicts = read_verdicts(SETS[name])
        if name == "repositories":
            verdicts = measured(verdicts, lambda source: checked_out(source, clones))
        elif name == "held-out":
            verdicts = measured(verdicts, unpacked, "--isolated")
        else:
            verdicts = corpus.measured(verdicts, corpus.pinned())
        click.echo(f"\n{figures.rule_table(verdicts)}\n\n{figures.summary_table({name: verdicts})}\n")
        click.echo("\n".join(lost_bugs(verdicts)) or "No real finding has gone.")
        if update:
            write_verdicts(SETS[name], corpus.without_gone(verdicts) if name == "corpus" else verdicts)
            figures.write_pages()


if __name__ == "__main__":
    main()
