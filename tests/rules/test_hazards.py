"""Safe means safe: whatever worked before a safe fix works after it, wherever it is deployed.

Every `keep_` and `bad_` case that a safe fix rewrites meets every hazard in `tests/hazards.py`, and every rule that can
offer a safe fix must have such a case.
"""

import ast
import inspect
import io
import re
import tokenize
from functools import cache
from pathlib import Path

import pytest

import torchlint.edits
from tests.case_files import ALL_CODES, case_files, read, safely_fixed
from tests.hazards import HAZARDS, UNCHANGED, harms, outcomes
from tests.linting import IMPORTS, lint
from torchlint import registry


@cache
def safe_codes(case):
    user, _, options = read(case)
    return {found.code for found in lint(user, ALL_CODES, **options) if found.is_fixable(unsafe_fixes=False)}


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        found = [case for case in case_files("bad", "keep") if safe_codes(case)]
        metafunc.parametrize("case", found, ids=[f"{case.parent.name}/{case.stem}" for case in found])


def test_what_worked_under_a_hazard_still_does(case):
    user, witness, options = read(case)
    fixed = safely_fixed(user, options)
    found = harms(outcomes(user, witness), outcomes(fixed, witness), repairs_a_bug=case.name.startswith("bad_"))
    assert not found, fixed + "".join(f"\n{call}, {hazard}: {harm}" for (call, hazard), harm in found.items())


def test_comments_are_kept(case):
    user, _, options = read(case)
    for source in (user, with_a_comment_in_every_bracket(user)):
        fixed = safely_fixed(source, options)
        assert comments(source) <= comments(fixed), fixed


def test_no_import_is_left_unused(case):
    user, _, options = read(case)
    fixed = safely_fixed(user, options)
    assert unused_imports(fixed) <= unused_imports(user), fixed


def test_every_rule_with_a_safe_fix_has_a_case_of_it():
    exercised = {code for case in case_files("bad", "keep") for code in safe_codes(case)}
    able = {code for code, rule in registry.rules().items() if can_offer_a_safe_fix(rule)}
    assert exercised <= able, "`can_offer_a_safe_fix` overlooks these"
    assert able <= exercised, "add a `keep_` case that the rule's safe fix rewrites"


PLACES = f"""{IMPORTS}
class Places(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor, step: torch.Tensor):
        return x + self.project(torch.ones(x.size(0), 4, DEVICE)) * step
"""


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            "",
            "device=self.project.weight.device",
            {"quantised", "offloaded", "parametrised", "with its layers wrapped"},
        ),
        ("device='cuda'", "device=self.project.weight.device", {"under weight_norm or spectral_norm"}),
        ("", "device=next(self.parameters()).device", {"scripted"}),
        ("", "device=step.device", {"given a number for a tensor"}),
        ("device='cuda'", "device=step.device", {"given a scalar on the CPU"}),
        ("device='cuda'", "device='cpu'", {"on the accelerator"}),
        ("", "device=x.device", set()),
        ("device='cuda'", "device=x.device", set()),
    ],
)
def test_the_hazards_catch_a_harmful_fix(before, after, expected):
    witness = "Places()(torch.ones(2, 4), torch.ones(2, 1))"
    old, new = (outcomes(PLACES.replace("DEVICE", device), witness) for device in (before, after))
    caught = {hazard for _, hazard in harms(old, new)}
    assert expected <= caught <= HAZARDS.keys() - {UNCHANGED}
    assert bool(caught) == bool(expected)


def tokens(source):
    return list(tokenize.generate_tokens(io.StringIO(source).readline))


def comments(source):
    return {token.string for token in tokens(source) if token.type == tokenize.COMMENT}


def with_a_comment_in_every_bracket(source):
    lines = source.split("\n")
    strings = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.JoinedStr)]
    formatted = {row for node in strings for row in range(node.lineno, node.end_lineno + 1)}
    for token in reversed(tokens(source)):
        row, column = token.end
        if token.type == tokenize.OP and token.string in "([{" and row not in formatted:
            line = lines[row - 1]
            lines[row - 1] = f"{line[:column]}  # at {row}:{column}\n{' ' * column}{line[column:]}"
    return "\n".join(lines)


def unused_imports(source):
    nodes = list(ast.walk(ast.parse(source)))
    imported = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    # Files import torch itself for its side effects too, so that import may stay.
    return imported - {"torch"} - {node.id for node in nodes if isinstance(node, ast.Name)}


def can_offer_a_safe_fix(rule):
    """Whether `Fix.safe` is written in the rule's file, or in a builder of fixes that it calls, however indirectly."""
    file = Path(inspect.getfile(rule))
    builders = [*Path(torchlint.edits.__file__).parent.rglob("*.py"), *file.parent.glob("_*.py")]
    pending, seen = [(file, parsed(file))], set()
    while pending:
        home, code = pending.pop()
        text = ast.unparse(code)
        if re.search(r"\bFix\.safe\b|\bApplicability\.SAFE\b", text):
            return True
        called = set(re.findall(r"(\w+)\(", text))
        for builder in builders:
            for function in functions(builder):
                is_visible = builder == home or not function.name.startswith("_")
                if is_visible and function.name in called and function not in seen:
                    seen.add(function)
                    pending.append((builder, function))
    return False


@cache
def parsed(file):
    return ast.parse(file.read_text(encoding="utf-8"))


@cache
def functions(file):
    """Those that give a fix."""
    found = (node for node in ast.walk(parsed(file)) if isinstance(node, ast.FunctionDef))
    return [node for node in found if node.returns and re.search(r"\bFix\b", ast.unparse(node.returns))]
