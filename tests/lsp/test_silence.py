"""The server skips what it knows to be silent, and must still report what a fresh run does."""

import ast
from functools import partial

import pytest

from tests.case_files import case_files, read
from tests.command import write
from torchlint import registry
from torchlint.config.options import LintOptions
from torchlint.engine import dispatch
from torchlint.engine.linting import lint
from torchlint.lsp.project import EditorProject
from torchlint.lsp.silence import Silence
from torchlint.lsp.stamps import OpenFile, identity
from torchlint.source.documents import Cell, Document
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Recorder

pytestmark = pytest.mark.usefixtures("scratch")

ELSEWHERE = "\n\ndef elsewhere():\n    return {}\n"
CODE = """import torch
from torch import nn
from helpers import ramp


def make(n):
    return torch.ones(n).cuda()


def between():
    pass


class Net(nn.Module):
    def forward(self, x):
        return x + ramp(3) + self.layers[0](x)

    def __init__(self):
        super().__init__()
        self.layers = build()


def spacer():
    pass


def build():
    return nn.ModuleList([nn.Linear(2, 2)])
"""


class Session:
    def __init__(self, path, **options):
        self.path, self.options = str(path), LintOptions(frozenset(registry.rules()), **options)
        self.project = EditorProject(())
        self.silence = Silence(self.project)

    def lint(self, text):
        self.project.renew({})
        self.recorder = Recorder(self.project)
        screen = partial(self.silence.screen, self.recorder)
        return lint(Document([Cell(None, text)]), self.path, self.options, self.recorder, screen)

    def settle(self, text):
        for number in range(2):
            self.lint(text + ELSEWHERE.format(number))

    def check(self, text):
        text += ELSEWHERE.format(1)
        fresh = lint(Document([Cell(None, text)]), self.path, self.options, Recorder(DiskProject()))
        assert self.lint(text) == fresh
        return [found.code for found in fresh.diagnostics]


def with_each_body_emptied(text):
    lines = text.splitlines(keepends=True)
    for function in ast.walk(ast.parse(text)):
        if isinstance(function, ast.FunctionDef) and (first := function.body[0]).lineno > function.lineno:
            start = min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
            yield "".join([*lines[:start], " " * first.col_offset + "pass\n", *lines[function.end_lineno :]])


def check_each_body(path, text, **options):
    for emptied in with_each_body_emptied(text):
        session = Session(path, **options)
        for before, after in ((emptied, text), (text, emptied)):
            session.settle(before)
            session.check(after)


@pytest.mark.parametrize("case", case_files("bad")[::4], ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_filling_or_emptying_any_body_gives_what_a_fresh_run_does(case, scratch):
    text, _, options = read(case)
    check_each_body(scratch / "case.py", text, **options)


@pytest.fixture
def session(scratch):
    write({"helpers.py": "def ramp(n):\n    return n\n"})
    session = Session(scratch / "net.py")
    session.settle(CODE)
    return session


def test_a_class_that_an_edit_cannot_affect_is_not_checked_again(session, monkeypatch):
    shown, visit = set(), dispatch._visit
    monkeypatch.setattr(dispatch, "_visit", lambda rule, nodes: shown.add(rule.code) or visit(rule, nodes))
    session.lint(CODE + ELSEWHERE.format(2))
    assert "TL410" in shown
    assert shown.isdisjoint({"TL501", "TL510"})


def test_an_edit_to_a_helper_brings_a_finding_in_a_silent_class(session):
    assert "TL501" in session.check(CODE.replace("nn.ModuleList(", "list("))


def test_a_change_to_an_imported_file_ends_the_silence(session):
    assert "TL202" not in session.check(CODE)
    write({"helpers.py": "import torch\ndef ramp(n):\n    return torch.arange(n)\n"})
    assert "TL202" in session.check(CODE)


def test_a_lint_depends_on_the_files_that_its_silent_parts_read(session, scratch):
    session.lint(CODE + ELSEWHERE.format(2))
    assert str(scratch / "helpers.py") in session.project.dependencies(session.path, session.recorder.inputs)


def test_statements_are_kept_though_an_import_leads_back_to_the_buffer(scratch):
    path, project, statements = str(scratch / "net.py"), EditorProject(()), []
    for revision in range(2):
        text = CODE + ELSEWHERE.format(revision)
        project.renew({identity(path): OpenFile(text, revision)}, edited=path)
        statements.append(project.trees.linted(path, text).module.body[0])
        assert project.tree(path).is_of(text)
        project.trees.trim()
    assert statements[0] is statements[1]
