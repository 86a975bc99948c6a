"""Lints, fixes and runs snippets of users' code, for the tests of rules and of the semantic model."""

import os
import re
import runpy
import signal
import tempfile
import textwrap
import traceback
import warnings
from pathlib import Path

from scripts.no_project import NoProject
from torchlint.config.options import LintOptions
from torchlint.engine import dispatch, fixing, linting
from torchlint.engine.dispatch import run_rules
from torchlint.engine.stack import on_deep_stack
from torchlint.semantic.model import SemanticModel
from torchlint.source.documents import Document
from torchlint.syntax.tree import SyntaxTree
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Recorder

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
EXPECT = re.compile(r"# expect: (TL\d+)")


def snippet(code):
    """Dedented, with torch's usual imports unless it has imports of its own."""
    code = textwrap.dedent(code).strip("\n") + "\n"
    return code if re.search(r"^(import|from) ", code, re.MULTILINE) else IMPORTS + code


def _setting(codes, path, options):
    options = LintOptions(frozenset(codes.split(",")), **options)
    return (str(path), options, Recorder(DiskProject())) if path else ("model.py", options, NoProject())


def lint(source, codes, path=None, **options):
    """The diagnostics. With `path`, the files around it are the project. Selectors and facts must change nothing."""
    setting = _setting(codes, path, options)
    result = linting.lint(Document.script(source), setting[0], _with_failures(setting[1]), setting[2])
    assert not result.faults
    assert all(found.code != "TL001" for found in result.diagnostics), result.diagnostics
    by_selectors = on_deep_stack(lambda: run_rules(SyntaxTree(source), *setting))
    setting[2].fact = lambda *_: None
    by_every_node = on_deep_stack(lambda: run_rules(SyntaxTree(source), *setting, use_selectors=False))
    assert by_selectors == by_every_node
    return result.diagnostics


def _with_failures(options):
    return LintOptions(**{**vars(options), "codes": options.codes | {"TL001"}})


def fix(source, codes, path=None, unsafe=True, **options):
    outcome = fixing.fix(Document.script(source), *_setting(codes, path, options), unsafe=unsafe)
    assert not outcome.after.faults
    return outcome.document.text


def check(code, codes, path=None, **options):
    """Assert that a snippet's findings start on just the lines marked `# expect: CODE`, and return them."""
    source = snippet(code)
    found = lint(source, codes, path, **options)
    lines = enumerate(source.split("\n"), 1)
    expected = {(row, marked) for row, line in lines for marked in EXPECT.findall(line)}
    assert {(each.place.start.row, each.code) for each in found} == expected, source
    return found


def severities(code, codes, path=None):
    return [found.severity for found in lint(snippet(code), codes, path)]


def model_of(code, path=None, **options):
    return SemanticModel(SyntaxTree(snippet(code)), *_setting("", path, options))


def failure_of(program):
    """Run a program as a script and return its traceback, if any. It runs in a fork, so torch is imported once."""
    import torch

    torch.set_num_threads(1)
    torch.ones(2, device="meta") + 1  # Loads the meta kernels before the fork.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        script, log = Path(scratch, "case.py"), Path(scratch, "failure.txt")
        script.write_text(program, encoding="utf-8")
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            try:
                os.chdir(scratch)
                runpy.run_path(str(script), run_name="__main__")
            except BaseException:
                log.write_text(traceback.format_exc(limit=-8), encoding="utf-8")
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        return f"died with status {status}" if status else log.read_text(encoding="utf-8") if log.exists() else None


def run_rule(rule_type, search):
    return dispatch.check(rule_type, search.model, dispatch.select(rule_type, search))
