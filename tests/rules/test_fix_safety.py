"""Fixes of TL5 and TL6 that are withheld, or marked unsafe, because working code could depend on what they change."""

import textwrap

import pytest

from tests.linting import fix, lint, snippet


def offered(source, code):
    """The weakest mode that rewrites the one finding."""
    source = snippet(source)
    assert len(lint(source, code)) == 1
    return "safe" if fix(source, code, unsafe=False) != source else "unsafe" if fix(source, code) != source else None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("loss.backward()\ntotal += loss", "safe"),
        ("total += loss\nloss.backward()", "safe"),
        ("if now:\n    loss.backward()\n    total += loss", "safe"),
        ("if now:\n    other.scale(loss).backward()\nelse:\n    loss.backward()\ntotal += loss", "safe"),
        ("if now:\n    loss.backward()\ntotal += loss", "unsafe"),
        ("total += loss\nif not now:\n    continue\nloss.backward()", "unsafe"),
        ("total += loss\nif now:\n    break\nloss.backward()", "unsafe"),
        ("total += loss\nother(total)\nloss.backward()", "unsafe"),
        ("if torch.is_tensor(loss):\n    loss.backward()\ntotal += loss", None),
    ],
)
def test_a_total_is_safely_detached_only_if_its_graph_is_always_spent(body, expected):
    head = "def f(model, data, now, other):\n    total = 0\n    for x in data:\n        loss = model(x)\n"
    assert offered(f"{head}{textwrap.indent(body, ' ' * 8)}\n    return total", "TL602") == expected


WEIGHTS = "[nn.Parameter(torch.ones(1)) for _ in range(n)]"


@pytest.mark.parametrize(
    ("container", "use", "expected"),
    [
        (WEIGHTS, "sum(self.parts[1:])", "unsafe"),
        (WEIGHTS, "torch.stack(self.parts)", None),
        (WEIGHTS, "parts = self.parts; torch.cat(parts[1:])", None),
        ("[nn.Linear(1, 1)]", "parts = self.parts; parts.reverse()", None),
        ("{str(i): nn.Linear(1, 1) for i in range(n)}", "pass", "unsafe"),
        ("{str(scale): nn.Linear(1, 1) for scale in (0.5, 1.0)}", "pass", None),
        ("{f'rate{rate}': nn.Linear(1, 1)}", "pass", None),
    ],
)
def test_a_container_is_replaced_only_if_torchs_would_serve(container, use, expected):
    source = f"""
        class Net(nn.Module):
            def __init__(self, n, rate=0.5):
                super().__init__()
                self.parts = {container}

            def forward(self):
                {use}
    """
    assert offered(source, "TL501") == expected


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("def train(self, mode):\n        super().train(mode)", "safe"),
        ("def train(self, mode=True):\n        pass", "safe"),
        ("def train(self, data):\n        self.size = len(data)", None),
        ("def train(self, verbose=False):\n        self.learn(verbose)", None),
    ],
)
def test_train_safely_returns_self_only_if_it_is_plainly_an_override(method, expected):
    assert offered(f"class Net(nn.Module):\n    {method}", "TL508") == expected


def test_a_base_is_not_initialised_again_after_its_subclass_has_done_it():
    source = """
        class Base(nn.Module):
            def __init__(self):
                self.size = 1

            def forward(self, x):
                return x

        class Net(Base):
            def __init__(self):
                nn.Module.__init__(self)
                self.fc = nn.Linear(1, 1)
                super().__init__()
    """
    assert not lint(snippet(source), "TL509")
    assert lint(snippet(source.replace("nn.Module.__init__(self)", "pass")), "TL509")
