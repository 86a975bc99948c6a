"""TL204: fill values that float16 can't hold."""

import textwrap

import pytest

from tests.linting import check, fix, lint, snippet


def forward(body):
    header = "NEG = -1e9\nclass Net(nn.Module):\n    def forward(self, x, mask):\n"
    return snippet(header + textwrap.indent(body, " " * 8))


@pytest.mark.parametrize("fill", ["-1e9", "-65505", "-2**32 + 1", "float('-1e20')", "NEG", "value=-1e5"])
def test_fill_value(fill):
    assert "torch.finfo(x.dtype).min)" in fix(forward(f"x.masked_fill_(mask, {fill})"), "TL204")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.full_like(x, 1e9)", "torch.full_like(x, torch.finfo(x.dtype).max)"),
        ("x.view(-1).masked_fill(mask, -1e9)", "x.view(-1).masked_fill(mask, torch.finfo(x.dtype).min)"),
        ("x.new_full((2,), -1e9, dtype=mask.dtype)", "x.new_full((2,), torch.finfo(mask.dtype).min, dtype=mask.dtype)"),
        ("torch.where(x > 0, x, 0).masked_fill(mask, -1e9)", None),
        ("(x @ x).masked_fill(mask, -1e9)", None),
        ("x.float().to(mask.dtype).masked_fill(mask, -1e9)", None),
    ],
)
def test_fix(before, after):
    assert lint(forward(before), "TL204")
    assert fix(forward(before), "TL204") == forward(after or before)


@pytest.mark.parametrize(
    "body",
    [
        "x.masked_fill(mask, -1e4)",
        "x.masked_fill(mask, float('-inf'))",
        "x.masked_fill(mask, -9.0**9**9)",
        "x.float().masked_fill(mask, -1e9)",
        "x = x.to(torch.float32) / 2\nx.view(-1).masked_fill(mask, -1e9)",
        "torch.zeros(2).to(x.device).masked_fill(mask, -1e9)",
        "torch.full_like(x, -1e9, dtype=torch.float32)",
        "def wide():\n    return torch.where(mask, x.float(), 0)\nwide().masked_fill(mask, -1e9)",
        "torch.full_like(x, 100000)",
        "x.masked_fill(mask, -1e4 if x.dtype == torch.half else -1e9)",
        "if x.dtype != torch.half:\n    x.masked_fill(mask, -1e9)",
    ],
)
def test_look_alike(body):
    assert not lint(forward(body), "TL204")


def test_only_a_module_runs_in_half_precision():
    check("def rank(x, mask):\n    return x.masked_fill(mask, -1e9)", "TL204")
