"""Runs on the pinned torch what `scripts/torch_api.py` runs on any."""

import re

import pytest

from scripts import torch_api as script
from scripts import torch_api_trials as trials
from scripts.torch_api_examples import EXAMPLES, PRELUDE, SCRIPTED_EXAMPLES, programs
from tests.linting import fix, lint
from torchlint.knowledge.torch_api import PINNED_TORCH, Status, facts
from torchlint_rules.torch_api._recipes import RECIPES

RUNNABLE = list(filter(trials.can_be_run, facts()))


def rows(accepts):
    chosen = list(filter(accepts, RUNNABLE))
    return pytest.mark.parametrize("fact", chosen, ids=[fact.symbol for fact in chosen])


@pytest.fixture(scope="module", autouse=True)
def _torch_that_always_warns():
    with trials.torch_that_always_warns():
        yield


@rows(lambda fact: True)
def test_the_row_agrees_with_torch(fact):
    """Its status and replacement, and the result of its fix, both eager and scripted."""
    assert list(trials.disagreements(fact)) == []


@rows(lambda fact: fact.symbol in SCRIPTED_EXAMPLES)
def test_an_example_for_torchscript_compiles(fact):
    assert trials.scripted_example(fact)


@rows(lambda fact: fact.fix_caveat == "eager")
def test_a_fix_that_torchscript_refuses_is_caught_without_its_caveat(fact, monkeypatch):
    monkeypatch.setattr(type(fact), "fix_form", property(lambda row: row.fix.removeprefix("eager ")))
    monkeypatch.setattr(type(fact), "fix_caveat", "")
    assert "under TorchScript" in " ".join(trials.disagreements(fact))


@rows(lambda fact: not fact.fix)
def test_it_is_reported_without_a_fix(fact):
    found = lint(PRELUDE + programs(fact)[0], trials.CODES[fact.status])
    assert any(fact.symbol.rpartition(".")[2] in finding.message for finding in found)
    assert not any(finding.fix for finding in found)
    assert fact.replacement or fact.note


@rows(lambda fact: fact.fix)
def test_the_fix_leaves_no_finding_and_is_safe_only_where_torch_surely_has_it(fact):
    before, code = PRELUDE + programs(fact)[0], trials.CODES[fact.status]
    assert not lint(fix(before, code, target_torch=fact.advised_from), code, target_torch=fact.advised_from)
    if fact.fix_works_from > (1, 0):
        assert fix(before, code, unsafe=False) == before


def test_every_public_definition_marked_deprecated_has_a_row():
    assert len(script.marked_deprecated()) > 50
    assert script.without_row(facts()) == []


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_the_script_has_nothing_to_add():
    assert trials.INSTALLED == PINNED_TORCH
    assert script.updated(facts()) == facts()


def test_the_cells_are_well_formed():
    for fact in facts():
        versions = (fact.deprecated, fact.withdrawn, fact.removed, fact.since, fact.fix_needs)
        assert all(re.fullmatch(r"(\d+\.\d+)?", cell) for cell in versions), fact
        assert fact.note or Status(fact.status) is not Status.EXCLUDED, fact
        assert fact.removed or Status(fact.status) is not Status.REMOVED, fact
    assert {fact.fix_form[1:] for fact in facts() if fact.fix_form.startswith("@")} == RECIPES.keys()
    assert {*EXAMPLES, *SCRIPTED_EXAMPLES} <= {fact.symbol for fact in facts()}
