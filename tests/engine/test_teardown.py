"""A run seldom collects garbage, so a cycle that holds a tree keeps it for thousands of files."""

import gc
import weakref

from scripts.no_project import NoProject
from tests.case_files import ALL_CODES, case_files, read
from torchlint.config.options import LintOptions
from torchlint.engine.dispatch import run_rules
from torchlint.engine.stack import on_deep_stack
from torchlint.syntax.tree import SyntaxTree

OF_RARE_CODE = ("TL102", "TL106", "TL3", "TL804")
"""The analyses of proxies, traces and wrapped checkpoints have cycles, but few files need them."""


def test_counting_references_frees_the_tree_of_a_file_without_findings():
    options, kept = LintOptions(frozenset(ALL_CODES.split(","))), []

    def lint(case):
        tree = SyntaxTree(read(case)[0])
        is_clean = not run_rules(tree, "model.py", options, NoProject())
        tree.forget_derived()
        return weakref.ref(tree), is_clean

    gc.disable()
    try:
        for case in (case for case in case_files("ok") if not case.parent.name.startswith(OF_RARE_CODE)):
            tree, is_clean = on_deep_stack(lambda case=case: lint(case))
            kept += [f"{case.parent.name}/{case.stem}"] if is_clean and tree() else []
    finally:
        gc.enable()
    assert kept == []
