"""TL415, TL416, TL417 and TL420: each form that is reported, its look-alikes, and the text of the fixes."""

import textwrap

import pytest

from tests.linting import check, fix, lint, snippet

HEADERS = {
    "TL415": "def f(x: torch.Tensor, generator: torch.Generator | None = None):",
    "TL416": "def f(model: nn.Module, m):",
    "TL417": "def f(x, n):",
    "TL420": "def f(x, p):",
}


def function(code, body):
    return snippet(f"{HEADERS[code]}\n{textwrap.indent(body, '    ')}")


@pytest.mark.parametrize(
    ("code", "before", "after"),
    [
        ("TL415", "torch.randperm(3)", "torch.randperm(3, generator=generator)"),
        ("TL415", "x.normal_(0, 1)", "x.normal_(0, 1, generator=generator)"),
        ("TL415", "x.multinomial(1)", "x.multinomial(1, generator=generator)"),
        ("TL415", "torch.randn_like(x)", None),
        ("TL415", "nn.init.normal_(x)", None),
        ("TL415", "vae.encode(x).latent_dist.sample()", "vae.encode(x).latent_dist.sample(generator=generator)"),
        ("TL415", "if not isinstance(generator, list):\n    torch.rand_like(x)", None),
        ("TL416", "nn.init.normal_(nn.Conv2d(1, 1, 1))", "nn.init.normal_(nn.Conv2d(1, 1, 1).weight)"),
        ("TL416", "nn.init.xavier_uniform(tensor=model)", None),
        ("TL416", "fc = nn.Linear(1, 1)\nnn.init.zeros_(fc)\nnn.init.normal_(fc.weight)", None),
        (
            "TL416",
            "if isinstance(m, nn.Linear):\n    nn.init.eye_(m)",
            "if isinstance(m, nn.Linear):\n    nn.init.eye_(m.weight)",
        ),
        ("TL417", "torch.tensor(1, requires_grad=True)", "torch.tensor(1.0, requires_grad=True)"),
        ("TL417", "torch.tensor([1, 2]).requires_grad_()", "torch.tensor([1.0, 2.0]).requires_grad_()"),
        ("TL417", "w = torch.arange(4)\nw.requires_grad = True", "w = torch.arange(4.0)\nw.requires_grad = True"),
        ("TL417", "nn.Parameter(torch.full((n,), 1))", "nn.Parameter(torch.full((n,), 1.0))"),
        (
            "TL417",
            "nn.Parameter(torch.tensor([[0, 1]] * 2))",
            "nn.Parameter(torch.tensor([[0, 1]] * 2, dtype=torch.get_default_dtype()))",
        ),
        (
            "TL417",
            "nn.Parameter(torch.tensor([1] * n))",
            "nn.Parameter(torch.tensor([1] * n, dtype=torch.get_default_dtype()))",
        ),
        ("TL417", "nn.Parameter(torch.zeros(2, dtype=torch.long))", None),
        ("TL417", "torch.randint(3, (2,), requires_grad=True)", None),
        ("TL417", "torch.autograd.Variable(torch.LongTensor(2), requires_grad=True)", None),
        ("TL420", "return torch.randn(3) < 0.1", "return torch.rand(3) < 0.1"),
        ("TL420", "return 1 - p > torch.randn_like(x)", "return 1 - p > torch.rand_like(x)"),
        ("TL420", "u = torch.randn(1).item()\nreturn u >= p", "u = torch.rand(1).item()\nreturn u >= p"),
    ],
)
def test_reported_once_and_fixed(code, before, after):
    source = function(code, before)
    assert [found.code for found in lint(source, code)] == [code]
    assert fix(source, code) == function(code, after or before)
    assert fix(source, code, unsafe=False) == source


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("TL415", "torch.rand(2, generator=generator), torch.rand(2, **options), torch.zeros(2)"),
        ("TL415", "# A generator crashes here.\ntorch.randperm(3)"),
        ("TL415", "torch.utils.data.random_split(x, [1], generator)"),
        ("TL415", "return torch.rand(2, generator=generator) if generator else torch.rand(2)"),
        ("TL415", "if generator is not None:\n    return x\nreturn torch.rand(2)"),
        ("TL415", "if not isinstance(generator, torch.Generator):\n    torch.rand(2)"),
        ("TL415", "several = generator and [generator]\nif several is None:\n    torch.rand(2)"),
        ("TL415", "torch.manual_seed(generator.initial_seed())\ntorch.rand(2)"),
        ("TL415", "generator.manual_seed(int(torch.randint(9, ())))"),
        ("TL416", "nn.init.zeros_(m), nn.init.zeros_(model.weight), nn.init.zeros_(model.token)"),
        ("TL416", "if isinstance(m, (nn.Linear, nn.Parameter)):\n    nn.init.zeros_(m)"),
        ("TL416", "if isinstance(m, nn.Linear):\n    m = m.weight\n    nn.init.zeros_(m)"),
        ("TL417", "nn.Parameter(torch.tensor(n)), nn.Parameter(torch.tensor(1 / 2)), nn.Parameter(torch.Tensor([1]))"),
        ("TL417", "nn.Parameter(torch.tensor(1, dtype=x.dtype)), nn.Parameter(torch.tensor(2 * n))"),
        ("TL417", "nn.Parameter(torch.arange(3), False), torch.tensor(1, requires_grad=n)"),
        ("TL417", "torch.arange(3).requires_grad_(False), nn.Parameter(torch.tensor([1, 2]) / 2)"),
        ("TL417", "rows = [1]\nrows.append(0.5)\nnn.Parameter(torch.tensor(rows))"),
        ("TL420", "return torch.randn(3) > 0, torch.randn(3) < 2, torch.randn(3) < -p, torch.rand(3) < p"),
        ("TL420", "return torch.randn(3).abs() < p, torch.randn(3) < torch.randn(3)"),
    ],
)
def test_quiet(code, body):
    assert not lint(function(code, body), code)


def test_a_parameter_is_a_generator_by_its_annotation_or_its_use():
    check(
        """
        def annotated(rng: "torch.Generator"):
            return torch.rand(2)  # expect: TL415
        def used(generator):
            return torch.rand(2, generator=generator) + torch.rand(2)  # expect: TL415
        def for_one_purpose(mask_generator: torch.Generator):
            return torch.rand(2, generator=mask_generator) + torch.rand(2)
        def of_numpy(generator: numpy.random.Generator):
            return torch.rand(2)
        def network(generator, discriminator):
            return train(generator=generator, noise=torch.randn(2))
        """,
        "TL415",
    )


def test_a_helper_counts_if_it_would_draw():
    check(
        """
        def pick(scores, generator=None, mode="draw"):
            if mode == "draw":
                return torch.multinomial(scores, 1, generator=generator)
            return scores.argmax()
        def best(scores, generator=None):
            return pick(scores, generator=generator, mode="best")
        def decode(scores, generator: torch.Generator | None):
            pick(scores)  # expect: TL415
            return pick(scores, mode="best"), best(scores), pick(scores, generator)
        """,
        "TL415",
    )


def test_a_list_of_generators_is_not_given_to_torch():
    source = snippet("def f(generator: list[torch.Generator]):\n    return torch.rand(2)")
    assert lint(source, "TL415")
    assert fix(source, "TL415") == source


def test_an_integer_that_is_only_a_default_is_a_warning():
    (found,) = lint(snippet("def f(start=1):\n    return nn.Parameter(torch.tensor(start))"), "TL417")
    assert found.severity == "warning"


def test_any_mask_will_do_in_a_test():
    check("def test_masking():\n    mask = torch.randn(3) > 0.5", "TL420")
