"""The scripts that score torchlint on labelled code, and the figures that they write."""

import subprocess

import click
import pytest

from scripts import figures, recall
from scripts.accuracy import SETS, lost_bugs, measured
from scripts.clones import checked_out, history_with
from scripts.fixed_bugs import FIXED_BUGS, MISSED, REACHES, Bug, read_bugs, write_bugs
from scripts.verdicts import GONE, Label, Pointer, read_verdicts, write_verdicts

UNCLOSED = "x = (\n"


def at(line, source="a/b@0", code="TL001", path="a.py"):
    return Pointer(source, path, 0, line, code)


def test_the_figures_are_those_of_the_verdicts():
    on_disk = {page: page.read_text(encoding="utf-8") for page in figures.PAGES}
    assert on_disk == figures.pages(), "run `python -m scripts.figures`"


@pytest.mark.parametrize("file", SETS.values(), ids=list(SETS))
def test_verdicts_are_well_formed(file, tmp_path):
    verdicts = read_verdicts(file)
    assert {label.verdict for label in verdicts.values()} <= {"real", "harmless", "false", "unread"}
    assert {label.severity for label in verdicts.values()} <= {"error", "warning", GONE}
    write_verdicts(tmp_path / "copy.tsv", verdicts)
    assert (tmp_path / "copy.tsv").read_text(encoding="utf-8") == file.read_text(encoding="utf-8")


def test_a_pasted_mistake_counts_once():
    verdicts = {at(line): Label("error", "real") for line in range(1, 10)}
    verdicts |= {at(1, "c/d@0"): Label("error", "harmless"), at(1, "e/f@0"): Label("error")}
    assert (figures.share(verdicts), figures.share_real_by_rule(verdicts)) == ("90%", "50%")


def test_a_sample_gets_its_severities_and_lost_bugs_are_named(tmp_path):
    (tmp_path / "a.py").write_text(UNCLOSED)
    (tmp_path / "json.py").write_text("raise SystemExit('the linted code was run')\n")
    real = Label("warning", "real", "why")
    sample = {at(1): real, at(5): real, at(1, path="json.py"): real, at(6): Label("error", "harmless")}
    verdicts = measured(sample, lambda _: tmp_path.resolve())
    assert [label.severity for label in verdicts.values()] == ["error", GONE, GONE, GONE]
    assert list(lost_bugs(verdicts)) == [
        "Real, but gone: TL001 a/b a.py:5 (the rule still reports this file): why",
        "Real, but gone: TL001 a/b json.py:1: why",
    ]


@pytest.fixture
def origin(tmp_path):
    (folder := tmp_path / "owner/name").mkdir(parents=True)
    return folder


@pytest.fixture
def git(origin):
    def run(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=origin, text=True).strip()

    run("init")
    return run


def test_a_clone_is_at_the_labelled_commit(tmp_path, origin, git):
    for text in ("labelled", "later"):
        (origin / "a.py").write_text(text)
        git("add", "a.py")
        git("commit", "-m", text)
    setting = (tmp_path / "clones", tmp_path.as_uri())
    clone = checked_out(f"owner/name@{git('rev-parse', 'HEAD~')}", *setting)
    assert (clone.name, (clone / "a.py").read_text()) == ("owner+name", "labelled")
    with pytest.raises(click.ClickException, match="but its verdicts are for"):
        checked_out(f"owner/name@{git('rev-parse', 'HEAD')}", *setting)
    with pytest.raises(click.ClickException, match="Could not clone owner/missing"):
        checked_out("owner/missing@0", *setting)
    assert list(clone.parent.iterdir()) == [clone]


def test_the_fixed_bugs_are_well_formed(tmp_path):
    bugs = read_bugs(FIXED_BUGS)
    assert {bug.area for bug in bugs} == set(figures.AREAS)
    assert {bug.reach for bug in bugs} == set(REACHES)
    write_bugs(tmp_path / "copy.tsv", bugs)
    assert (tmp_path / "copy.tsv").read_text(encoding="utf-8") == FIXED_BUGS.read_text(encoding="utf-8")


def test_a_bug_is_found_if_its_statement_is_reported_until_it_is_fixed(tmp_path, origin, git):
    source = "import torch\n\ndef f(mode):\n    size = 1\n    return (\n        mode is 'a')\n"
    commits = []
    for text in (source, source.replace("1", "2"), source.replace(" is ", " == ")):
        (origin / "a.py").write_text(text)
        git("add", "a.py")
        git("commit", "-m", "change")
        commits.append(git("rev-parse", "HEAD"))
    first, unrelated, fix = commits
    setting = (tmp_path / "clones", tmp_path.as_uri())
    history = history_with("owner/name", [unrelated, fix], *setting)

    bug = Bug("owner/name", fix, "a.py", "5", "models", "TL401", "plain")
    bugs = [bug, bug._replace(lines="3,4"), bug._replace(fix=unrelated, reach="hard")]
    today = [recall.measured(listed, history) for listed in bugs]
    assert [listed.found_by for listed in today] == ["TL401", MISSED, MISSED]
    assert "| Modules and tensors | 1 of 2 | 0 of 1 | 33% |" in figures.recall_table(today)

    with pytest.raises(click.ClickException, match="has no such file"):
        recall.measured(bug._replace(path="b.py"), history)
    with pytest.raises(click.ClickException, match=f"lacks {first} or its parent"):
        history_with("owner/name", [first], *setting)


def test_a_clone_with_a_work_tree_is_read_and_left_alone(tmp_path, origin, git):
    for text in ("x = (\n", "x = ()\n"):
        (origin / "a.py").write_text(text)
        git("add", "a.py")
        git("commit", "-m", "change")
    bug = Bug("owner/name", git("rev-parse", "HEAD"), "a.py", "1", "logic", "syntax", "plain")
    clone = origin.rename(tmp_path / "owner+name")
    before = {file: file.read_bytes() for file in clone.rglob("*") if file.is_file()}
    assert recall.measured(bug, history_with(bug.repository, [bug.fix], tmp_path)).found_by == "TL001"
    assert {file: file.read_bytes() for file in clone.rglob("*") if file.is_file()} == before
