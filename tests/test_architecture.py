"""What the page on architecture teaches is true."""

import re

import pytest

from tests.command import REPOSITORY
from tests.linting import failure_of, model_of, run_rule, snippet
from torchlint.authoring import selectors

PAGE = (REPOSITORY / "docs/architecture.md").read_text(encoding="utf-8")
BUG = """
    from torch.utils.data import DataLoader, DistributedSampler
    def sampling(data):
        return {"sampler": DistributedSampler(data, 1, 0), "shuffle": True}
    options = sampling([1])
    DataLoader([1], shuffle=options["shuffle"], sampler=options["sampler"])
"""


def findings_in(code):
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL).group(1), namespace)
    return run_rule(namespace["ShuffleWithSampler"], selectors.Search(model_of(code)))


def test_the_example_rule_finds_and_repairs_its_bug():
    source = snippet(BUG)
    (finding,) = findings_in(source)
    assert "ValueError" in failure_of(source)
    for edit in reversed(finding.fix.edits):
        source = source[: edit.span.start] + edit.content + source[edit.span.end :]
    assert failure_of(source) is None


def test_the_example_rule_spares_a_sampler_that_may_be_none():
    assert findings_in(BUG.replace("(data, 1, 0)", "(data, 1, 0) if len(data) > 1 else None")) == []


@pytest.mark.parametrize(
    ("part", "questions"), re.findall(r"^\|[^|]*\| `(\w+)` \|[^|]*\|([^|]*)\|$", PAGE, re.MULTILINE)
)
def test_the_models_parts_have_the_listed_questions(part, questions):
    found = getattr(model_of(""), part)
    assert [name for name in re.findall(r"`(\w+)`", questions) if not hasattr(found, name)] == []
