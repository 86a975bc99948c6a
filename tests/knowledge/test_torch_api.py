"""Holds the table of torch's API against the installed torch by calling things: `hasattr` is true of removed stubs."""

import re
import warnings

import pytest
import torch
from torch.testing._internal.distributed.fake_pg import FakeStore

from scripts import torch_api as script
from tests.knowledge.api_examples import EXAMPLES, PRELUDE, loss_example
from tests.linting import fix, lint
from torchlint.fixes.recipes import RECIPES
from torchlint.knowledge.torch_api import NEWEST_TORCH, Status, facts

CODES = {"removed": "TL701", "warns": "TL702", "private": "TL704", "discouraged": "TL707"}
ANNOUNCEMENT = re.compile(r"(?i)deprecat|renamed|remove|upcoming release|copy construct|please")
REMOVAL = re.compile(r"(?i)removed|deprecated|no module|cannot import|no attribute|verbose|callable|bool")
RUNNABLE = [fact for fact in facts() if fact.package == "torch" and fact.status in CODES]


def rows(accepts):
    chosen = list(filter(accepts, RUNNABLE))
    return pytest.mark.parametrize("fact", chosen, ids=[fact.symbol for fact in chosen])


@pytest.fixture(scope="module", autouse=True)
def _torch_that_always_warns():
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(False)
    torch.distributed.destroy_process_group()


def example(fact):
    """The program, and for a removed API the one that gives its old result. By default it passes no arguments."""
    module, _, name = fact.symbol.rpartition(".")
    if fact.fix == "@reduction":
        code = loss_example(fact.symbol)
    elif fact.is_method:
        code = f"r = A.{name}()"
    else:
        code = f"import {fact.symbol}" if fact.when == "module" else f"from {module} import {name}\nr = {name}()"
    code = EXAMPLES.get(fact.symbol, code)
    return [f"{PRELUDE}{each}\n" for each in (code if isinstance(code, tuple) else (code, code))]


def run(program):
    """Its `r` or its error, and its warnings of deprecation."""
    variables = {"__name__": "example"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(program, variables)
        except Exception as error:
            variables["r"] = error
    # torch's own modules use TorchScript while they are imported.
    messages = [str(each.message) for each in caught if "torch.jit" in program or "torch.jit" not in str(each.message)]
    return variables.get("r"), [message for message in messages if ANNOUNCEMENT.search(message)]


@rows(lambda fact: True)
def test_the_status_is_what_torch_does(fact):
    result, announcements = run(example(fact)[0])
    if fact.status == "removed":
        assert isinstance(result, ImportError | AttributeError | RuntimeError | TypeError)
        assert REMOVAL.search(str(result))
    elif fact.status == "warns" or fact.symbol.startswith("torch.jit."):
        assert announcements, result
    else:
        assert not isinstance(result, Exception)
        assert not announcements


@rows(lambda fact: not fact.fix)
def test_it_is_reported_without_a_fix(fact):
    found = lint(example(fact)[0], CODES[fact.status])
    assert any(fact.symbol.rpartition(".")[2] in each.message for each in found)
    assert not any(each.fix for each in found)
    assert fact.replacement or fact.note


@rows(lambda fact: fact.fix)
def test_the_fix_keeps_the_result(fact):
    before, reference = example(fact)
    # The oldest target that can take the fix picks this row among several for one symbol.
    target = tuple(map(int, fact.since.split(".")))
    after = fix(before, CODES[fact.status], target_torch=target)
    assert after != before
    assert not lint(after, CODES[fact.status], target_torch=target), after
    (wanted, _), (result, announcements) = run(reference), run(after)
    assert not isinstance(wanted, Exception)
    assert not isinstance(result, Exception), after
    if not any(other.symbol == fact.replacement for other in RUNNABLE):
        assert not announcements, after
    if isinstance(wanted, str | dict):
        assert result == wanted
    else:
        torch.testing.assert_close(result, wanted, rtol=1e-5, atol=1e-5)


@rows(lambda fact: fact.replacement)
def test_the_replacement_exists(fact):
    assert script.resolve(fact.replacement) is not None


def test_every_public_definition_marked_deprecated_has_a_row():
    assert len(script.marked_deprecated()) > 50
    assert script.without_row(facts()) == []


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_the_script_has_nothing_to_add():
    assert torch.__version__.startswith("{}.{}.".format(*NEWEST_TORCH))
    assert script.updated(facts()) == facts()


def test_the_cells_are_well_formed():
    for fact in facts():
        assert all(re.fullmatch(r"(\d+\.\d+)?", cell) for cell in (fact.deprecated, fact.removed, fact.since)), fact
        assert fact.note or Status(fact.status) is not Status.EXCLUDED, fact
    assert {fact.fix[1:] for fact in facts() if fact.fix.startswith("@")} == RECIPES.keys()
    assert EXAMPLES.keys() <= {fact.symbol for fact in facts()}
