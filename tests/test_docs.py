"""The manual's snippets work, and its lists are complete."""

import json
import re
import shlex

import pytest
import yaml

from scripts import rule_pages
from tests.command import BUG, REPOSITORY, findings, torchlint, write
from torchlint.cli.check import check
from torchlint.config.settings import DEFAULT_EXCLUDE

pytestmark = pytest.mark.usefixtures("scratch")

PAGES = {
    name: (REPOSITORY / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for name in ("command-line", "settings", "suppression", "pre-commit", "ci", "notebooks", "files")
}


def snippets(language, *names):
    return [code for name in names or PAGES for code in re.findall(rf"```{language}\n(.*?)```", PAGES[name], re.DOTALL)]


def test_the_rule_pages_are_current():
    on_disk = {path.name: path.read_text(encoding="utf-8") for path in rule_pages.FOLDER.glob("*.md")}
    assert on_disk == rule_pages.pages(), "run `python scripts/rule_pages.py`"


def test_every_option_and_default_exclude_is_documented():
    options = [name for param in check.params for name in (*param.opts, *param.secondary_opts) if name[:2] == "--"]
    assert [option for option in options if f"`{option}" not in PAGES["command-line"]] == []
    assert [name for name in DEFAULT_EXCLUDE if f"`{name}`" not in PAGES["files"]] == []


def test_every_key_is_documented():
    write({"torchlint.toml": "qqq = 1"})
    keys = torchlint().err.partition("the keys are ")[2].strip().split(", ")
    assert re.findall(r"^\| `([a-z-]+)` \|", PAGES["settings"], re.MULTILINE) == keys


@pytest.mark.parametrize("settings", snippets("toml"))
def test_settings(settings):
    (baseline,) = snippets("json", "suppression")
    write({"pyproject.toml": settings, "torchlint-baseline.json": baseline, "src/data.py": BUG})
    assert len(findings()) == ("baseline" not in settings)


def test_suppression_comments():
    write({"a.py": "".join(snippets("python", "suppression"))})
    assert findings("--extend-select", "TL002") == []


def test_json_example():
    write({"a.py": BUG})
    (example,) = json.loads(snippets("json", "command-line")[0])
    (finding,) = findings()
    assert finding | {key: example[key] for key in ("message", "help", "filename")} == example


@pytest.mark.parametrize(
    "snippet", snippets("sh") + [yaml.dump(yaml.safe_load(job), width=200) for job in snippets("yaml", "ci")]
)
def test_commands(snippet):
    write({"src/a.py": BUG})
    commands = re.findall(r"^(?: *- (?:run: )?)?torchlint( .*)$", snippet, re.MULTILINE)
    assert {torchlint(*shlex.split(command, comments=True)).status for command in commands} in ({0}, {1}, {0, 1})


@pytest.mark.parametrize("snippet", snippets("yaml", "pre-commit"))
def test_pre_commit_configuration(snippet):
    hooks = {hook["id"]: hook for hook in yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())}
    (used,) = yaml.safe_load(snippet)["repos"][0]["hooks"]
    assert torchlint(*hooks[used["id"]]["entry"].split()[1:], *used.get("args", ())).status == 0
