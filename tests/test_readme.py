import re
import shutil

import pytest

from tests.command import REPOSITORY, findings, torchlint
from tests.linting import failure_of

README = (REPOSITORY / "README.md").read_text(encoding="utf-8")


@pytest.fixture
def examples(scratch):
    return shutil.copytree(REPOSITORY / "examples", scratch / "examples")


def test_examples_show_the_bugs_as_the_readme_does(examples):
    assert sorted(found["code"] for found in findings()) == ["TL101", "TL102", "TL201", "TL202", "TL301", "TL401"]
    assert re.search(r"```text\n(.*?)```", README, re.DOTALL).group(1) in torchlint("examples").out


def test_safe_fixes_repair_the_examples(examples):
    assert "requires grad" in failure_of((examples / "export.py").read_text())
    assert torchlint("--fix").status == 0
    assert [failure_of(file.read_text()) for file in examples.glob("*.py")] == [None] * 5


def test_ci_runs_the_readmes_test_command():
    assert re.search(r".*pytest.*", README).group() in (REPOSITORY / ".ci/run").read_text()


@pytest.mark.parametrize("page", [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
