"""TL2 on branches that a tensor on the CPU doesn't take, each beside the nearest form that is a bug."""

import pytest

from tests.linting import check, lint, snippet

TL202, TL203, TL206 = (f"# expect: TL20{digit}" for digit in (2, 3, 6))


@pytest.mark.parametrize(("argument", "mark"), [("self.scale", ""), ("0.5", TL202)])
def test_a_helper_converts_only_what_is_no_tensor(argument, mark):
    code = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = nn.Parameter(torch.ones(3))
            def noise(self, sigma):
                if not isinstance(sigma, torch.Tensor):
                    sigma = torch.tensor([sigma])  {mark}
                return sigma.log()
            def forward(self, x):
                return x * self.noise({argument})
    """
    check(code, "TL202")


@pytest.mark.parametrize(("test", "mark"), [("device is not None", ""), ("device is None", TL203)])
def test_a_table_stays_behind_only_when_no_device_is_asked_for(test, mark):
    code = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = torch.arange(3)  {mark}
            def placed(self, device):
                return torch.arange(3, device=device)
            def forward(self, x, device: torch.device = None):
                return x + (self.placed(device) if {test} else self.table)
    """
    check(code, "TL203")


@pytest.mark.parametrize(("more", "mark"), [("pass", ""), ("rows.append(x)", TL202)])
def test_what_one_statement_appends_is_all_alike(more, mark):
    code = f"""
        class Net(nn.Module):
            def forward(self, x, tidy):
                grid = torch.ones(3, 3)  {mark}
                rows = []
                for i in range(3):
                    rows.append(self.pick(grid[i], x))
                {more}
                return torch.stack(rows)
            def pick(self, row, x):
                if self.training:
                    return row
                return x * 2
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("test", "mark"),
    [
        ("not torch.is_tensor(x)", ""),
        ("scipy.sparse.issparse(x)", ""),
        ("isinstance(x, torch.Tensor)", TL206),
        ("not isinstance(x, list)", TL206),
    ],
)
def test_numpy_is_given_what_is_no_tensor(test, mark):
    code = f"""
        import numpy as np, scipy.sparse, torch
        from torch import nn
        class Net(nn.Module):
            def forward(self, x: torch.Tensor):
                if {test}:
                    return np.array(x)  {mark}
        def place(net, device):
            return net.to(device)
    """
    check(code, "TL206")


def test_a_tensor_is_followed_past_others_that_take_its_device():
    code = f"""
        def blocks(mask: torch.Tensor):
            steps = torch.cumsum(torch.ones_like(mask, device=mask.device) / 4, dim=1)
            return torch.floor(torch.where(mask != 0.0, 1.0, -9.0) + steps) * mask
        class Net(nn.Module):
            def forward(self, x, mask: torch.Tensor = None):
                ids = blocks(mask if mask is not None else torch.ones(x.shape[:-1]))  {TL202}
                return x.sum(-1) * ids
    """
    check(code, "TL202")


@pytest.mark.parametrize(("use", "severity"), [("model(x.cuda())", "error"), ("other(x.cuda())", "warning")])
def test_a_fixed_gpu_is_an_error_only_where_it_meets_the_choice(use, severity):
    code = f"def run(model, other, x, device):\n    model.to(device)\n    return {use}"
    assert [found.severity for found in lint(snippet(code), "TL201")] == [severity]


@pytest.mark.parametrize(
    ("result", "severity"), [("grid.numpy()", "error"), ("grid.numpy() if plain else 0", "warning")]
)
def test_a_branch_for_numpy_may_be_for_the_cpu(result, severity):
    code = f"def make(device, plain):\n    grid = torch.arange(3, device=device)\n    return {result}"
    assert [found.severity for found in lint(snippet(code), "TL206")] == [severity]
