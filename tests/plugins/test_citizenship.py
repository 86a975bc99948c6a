"""A plugin's rule works wherever a built-in one does."""

import json

import pytest

from tests.command import BUG, call, findings, found, notebook, read, torchlint, write
from tests.plugins.samples import FIXING_PLUGIN, NET, PLUGIN, REPORTED
from torchlint.workspace import pool

WITH_PLUGIN = ("--plugin", "rules.py")


@pytest.fixture(autouse=True)
def _project(scratch):
    write({"rules.py": PLUGIN, "net.py": NET})


@pytest.mark.parametrize("word", ["ACME001", "acme001", "ACME", "ACME0", "no-print-in-forward", "ALL"])
def test_selecting_and_ignoring(word):
    assert found(*WITH_PLUGIN, "--select", word) == REPORTED
    assert found(*WITH_PLUGIN, "--ignore", word) == []


def test_the_more_precise_word_wins_and_letters_match_whole():
    write({"more.py": PLUGIN.replace("ACME001", "ACMEX001").replace("NoPrint", "Print")})
    both = (*WITH_PLUGIN, "--plugin", "more.py")
    assert found(*both, "--select", "ACME00", "--ignore", "ACME") == REPORTED
    assert found(*both, "--select", "ACME") == REPORTED
    assert torchlint(*both, "--select", "ACM").status == 2


def test_an_opt_in_rule_and_its_severity():
    attributes = 'code = "ACME001"; opt_in = True; severity = Severity.ERROR; help = "Log it"'
    write({"rules.py": PLUGIN.replace('code = "ACME001"', attributes).replace("import Rule", "import Rule, Severity")})
    assert found(*WITH_PLUGIN) == []
    (finding,) = findings(*WITH_PLUGIN, "--extend-select", "ACME")
    assert (finding["name"], finding["severity"], finding["help"]) == ("no-print-in-forward", "error", "Log it")


@pytest.mark.parametrize(
    ("code", "comment"),
    [
        ("ACME001", "torchlint: ignore[ACME001]"),
        ("ACME001", "torchlint: file-ignore[no-print-in-forward]"),
        ("ACME001", "noqa: E501, ACME001"),
        ("H2O001", "noqa: H2O001"),
    ],
)
def test_comments_suppress_it_or_are_called_unused(code, comment):
    write({"rules.py": PLUGIN.replace("ACME001", code), "net.py": NET.replace("(x)", f"(x)  # {comment}")})
    assert found(*WITH_PLUGIN, "--extend-select", "TL002") == []
    write({"net.py": f"x = 1  # {comment}\n"})
    assert found(*WITH_PLUGIN, "--extend-select", "TL002") == ["net.py:1 TL002"]


def test_without_the_plugin_its_comments_and_baseline_entries_stay():
    write({"a.py": "x = 1  # torchlint: ignore[ACME001, LT401]\ny = 1  # noqa: ACME001\n"})
    torchlint(*WITH_PLUGIN, "--write-baseline", "baseline.json")
    assert found(*WITH_PLUGIN, "--baseline", "baseline.json") == []
    (misspelt,) = findings("--baseline", "baseline.json", "--prune-baseline", "--select", "ALL")
    assert "`LT401`; did you mean `TL401`?" in misspelt["message"]
    assert "ACME001" in read("baseline.json")


def test_settings_that_name_it_need_the_plugin_to_lint_but_not_to_clean():
    write({"torchlint.toml": 'per-file-ignores = {"tests/*" = ["ACME001"]}', "tests/net.py": NET})
    assert found(*WITH_PLUGIN) == REPORTED
    done = torchlint()
    assert (done.status, "unknown rule `ACME001`. If it is a plugin's" in done.err) == (2, True)
    assert "Removed the cache" in torchlint("clean").err


def test_fixing_scripts_and_notebooks():
    write({"rules.py": FIXING_PLUGIN, "n.ipynb": notebook(NET), "torchlint.toml": 'unfixable = ["ACME"]'})
    assert torchlint(*WITH_PLUGIN, "--fix").status == 1
    assert torchlint(*WITH_PLUGIN, "--fix", "--isolated").status == 0
    fixed = NET.replace("        print(x)\n", "")
    assert (read("net.py"), read("n.ipynb")) == (fixed, notebook(fixed))


def test_it_runs_on_stubs():
    write({"net.pyi": NET})
    assert found(*WITH_PLUGIN, "net.pyi") == ["net.pyi:5 ACME001"]


def test_its_page():
    assert torchlint("rule", *WITH_PLUGIN).out.splitlines()[-1].split()[:2] == ["ACME001", "no-print-in-forward"]
    page = torchlint("rule", "ACME001", *WITH_PLUGIN).out
    assert page.startswith("# no-print-in-forward (ACME001)\n\nA `print` that runs on every forward pass.\n")
    assert "From the plugin rules.py." in page


@pytest.mark.parametrize("summary", ["A `print` that runs on every forward pass.", ""])
def test_sarif_describes_it(summary):
    write({"rules.py": PLUGIN.replace("A `print` that runs on every forward pass.", summary)})
    (run,) = json.loads(torchlint(*WITH_PLUGIN, "--output-format", "sarif").out)["runs"]
    (rule,) = run["tool"]["driver"]["rules"]
    assert (rule["id"], rule["shortDescription"]["text"]) == ("ACME001", summary or "no-print-in-forward")
    assert [result["ruleId"] for result in run["results"]] == ["ACME001"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_run_it_and_fill_the_cache(monkeypatch, method):
    monkeypatch.setattr(pool, "START_METHOD", method)
    write({"a.py": BUG})
    in_workers = call(*WITH_PLUGIN, "--jobs", "2")
    assert "ACME001" in in_workers.out
    monkeypatch.setattr(pool, "run_task", None)
    assert call(*WITH_PLUGIN, "--jobs", "1") == in_workers


def test_what_it_prints_stays_out_of_the_report():
    write(
        {
            "rules.py": PLUGIN.replace("        if self", "        print('visiting')\n        if self")
            + "print('loading')"
        }
    )
    assert found(*WITH_PLUGIN, "net.py") == REPORTED
    assert torchlint(*WITH_PLUGIN, "net.py", "--no-cache").err == "loading\nvisiting\nvisiting\n"


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("self.visit_Call(node)", "RecursionError"),
        (
            "self.report(self.model.call_to(node, 'print'), '')",
            "expected a libcst node, not a torchlint.api.Call: use its `.node`",
        ),
        ("self.report(node, '', self.edit.delete(node))", "`report` takes a node, a message"),
    ],
)
def test_a_crash_is_the_plugins_and_the_other_rules_still_report(statement, cause):
    write({"rules.py": f"{PLUGIN}            {statement}\n", "net.py": NET + BUG})
    done = torchlint(*WITH_PLUGIN, "net.py")
    assert (done.status, "TL401" in done.out) == (2, True)
    assert "net.py: rule ACME001 (no-print-in-forward) crashed: " in done.err
    assert cause in done.err
    assert "(at rules.py:1" in done.err
    assert done.err.endswith("This is a fault in the plugin rules.py\n")


@pytest.mark.parametrize(("code", "fault"), [("print(", "would break the code"), ("print(x) ", "never come to an end")])
def test_a_faulty_fix_is_the_plugins_and_is_not_written(code, fault):
    write({"rules.py": FIXING_PLUGIN.replace("delete(node)", f"replace(node, {code!r})")})
    done = torchlint(*WITH_PLUGIN, "--fix", "--select", "ACME")
    assert (done.status, read("net.py")) == (2, NET)
    assert fault in done.err
    assert done.err.endswith("This is a fault in the plugin rules.py\n")


@pytest.mark.parametrize(
    "edit",
    [
        "append(node, '.detach()')",
        "append(node, '.a().b().c().d()')",
        "replace(node.args[0].value, self.model.text(node.args[0].value) * 2)",
    ],
)
def test_a_fix_that_multiplies_its_findings_or_its_text_stops_soon(edit):
    plugin = FIXING_PLUGIN.replace("delete(node)", edit).replace('self.model.call_to(node, "builtins.print") and ', "")
    write({"rules.py": plugin})
    done = torchlint(*WITH_PLUGIN, "--fix", "net.py")
    assert (done.status, read("net.py"), "fixable" in done.out) == (2, NET, False)
    assert done.err.endswith("so the file is left as it was. This is a fault in the plugin rules.py\n")


def test_safe_fixes_that_an_endless_one_holds_up_are_not_called_unsafe():
    write({"rules.py": FIXING_PLUGIN.replace("delete(node)", "replace(node, 'print(x) ')"), "net.py": NET + BUG})
    assert torchlint(*WITH_PLUGIN, "--diff", "net.py").err.endswith("Would fix 0 problems.\n")


def test_a_leave_method_that_returns_a_node():
    write({"rules.py": f"{PLUGIN.replace('visit_', 'leave_')}        return node.with_changes(args=[])\n"})
    done = torchlint(*WITH_PLUGIN, "net.py")
    assert (done.status, "the Call that `leave_Call` returns changes nothing" in done.err) == (2, True)


def test_a_worker_that_it_kills():
    write({"rules.py": f"import os\n{PLUGIN}            os._exit(3)\n"})
    assert "died (status 3); a plugin may be at fault: rules.py" in call(*WITH_PLUGIN, "--jobs", "2").out
