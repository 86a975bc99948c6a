"""TL104."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, fix, lint, snippet


def loop(kept, test="loss < lowest", before="pass", then="pass", after="return best", header="for epoch in range(9)"):
    return (
        f"{IMPORTS}import copy\ndef fit(self, model, models):\n    best = {{}}\n    {header}:\n        {before}\n"
        f"        loss = run(model)\n        if {test}:\n{textwrap.indent(kept, ' ' * 12)}\n"
        f"        {then}\n    {after}\n"
    )


def callback(kept):
    body = textwrap.indent(kept, " " * 12)
    return f"{IMPORTS}class Stopper:\n    def step(self, model, loss):\n        if loss < self.lowest:\n{body}\n"


KEEP = "best = model.state_dict()"


@pytest.mark.parametrize(
    ("value", "repaired"),
    [
        ("model.state_dict()", "copy.deepcopy(model.state_dict())"),
        ("model.module.state_dict().copy()", "copy.deepcopy(model.module.state_dict())"),
        ("dict(model.state_dict())", "copy.deepcopy(model.state_dict())"),
        ("dict(model.state_dict().items())", "copy.deepcopy(model.state_dict())"),
        ("copy.copy(model.state_dict())", "copy.deepcopy(model.state_dict())"),
        ("dict(  # Why.\n    model.state_dict())", "copy.deepcopy(dict(  # Why.\n    model.state_dict()))"),
        (
            "dict(epoch=epoch, weights=model.state_dict())",
            "dict(epoch=epoch, weights=copy.deepcopy(model.state_dict()))",
        ),
        ("loss, model.state_dict()", "loss, copy.deepcopy(model.state_dict())"),
        (
            "{k: v.detach() for k, v in model.state_dict().items()}",
            "copy.deepcopy({k: v.detach() for k, v in model.state_dict().items()})",
        ),
    ],
)
def test_shared_state_is_copied(value, repaired):
    source = loop(f"best = {value}")
    assert fix(source, "TL104", unsafe=False) == source
    assert fix(source, "TL104") == loop(f"best = {repaired}")


@pytest.mark.parametrize(
    "source",
    [
        loop(KEEP, header="while True", then="if done(): break"),
        loop(KEEP, test="lowest is None or lowest >= loss"),
        loop(KEEP, test="epoch > 2 and loss < lowest"),
        loop("lowest, best = loss, model.state_dict()"),
        loop("best['weights'] = model.state_dict()"),
        loop("best = state", before="state = model.state_dict()"),
        loop(KEEP, before="model = model.to(device)"),
        loop(KEEP, then="elif stale(): model.load_state_dict(best); break", after="pass"),
        loop(f"{KEEP}\ntorch.save(best, 'a')"),
        loop("continue", test="loss >= lowest", then=KEEP),
        loop("self.weights = model.state_dict()", after="model.load_state_dict(self.weights)"),
        callback("self.best_weights = model.state_dict()\nreturn True"),
        callback("self.lowest = loss\nself.weights = model.state_dict()"),
        callback("self.waited += 1").replace("+= 1", "+= 1\n        else:\n            self.best = model.state_dict()"),
    ],
)
def test_state_that_is_read_after_more_training_is_reported(source):
    assert len(lint(source, "TL104")) == 1
    assert not lint(fix(source, "TL104"), "TL104")


@pytest.mark.parametrize(
    "source",
    [
        loop("best = copy.deepcopy(model.state_dict())"),
        loop("best = {k: v.clone() for k, v in model.state_dict().items()}"),
        loop("best = {k: v.cpu() for k, v in model.state_dict().items()}"),
        loop(f"{KEEP}\nfor key in best:\n    best[key] = best[key].clone()"),
        loop("state = model.state_dict()\nbest = copy.deepcopy(state)"),
        loop(f"{KEEP}\ntorch.save(best, 'a')", after="pass"),
        loop(f"{KEEP}\nother.load_state_dict(best)", after="pass"),
        loop(KEEP, then="if loss < lowest: torch.save(best, 'a')", after="pass"),
        loop(KEEP, before="best = None", then="if best: torch.save(best, 'a')", after="pass"),
        loop(KEEP, after="best = torch.load('a'); return best"),
        loop(f"{KEEP}\nbreak"),
        loop(f"{KEEP}\nreturn best"),
        loop(KEEP, before="model = build(); model = model.to(device)"),
        loop(KEEP, before="model = copy.deepcopy(model)"),
        loop(KEEP, header="for model in models"),
        loop("best = models[epoch].state_dict()"),
        loop(KEEP, test="epoch >= 8"),
        loop(KEEP, test="loss == 0"),
        loop(KEEP, header="for epoch, batches in enumerate(folds)", test="epoch >= 8"),
        loop(KEEP, before="if shards > most: raise ValueError", test="loss == 0"),
        loop("best = plan.state_dict()").replace("best = {}", "plan = torch.optim.lr_scheduler.StepLR(model, 1)"),
        callback("self.state = model.state_dict()"),
        callback("self.best = model.state_dict()\ntorch.save(self.best, 'a')"),
        callback("model = build()\nself.best = model.state_dict()"),
    ],
)
def test_state_that_stays_right_is_not_reported(source):
    assert not lint(source, "TL104")


def test_a_message_stays_on_one_line():
    (found,) = lint(loop("best[\n    'model'\n] = model.state_dict()"), "TL104")
    assert found.message.startswith("`best['model']` shares")


def test_epochs_within_folds():
    check(
        """
        for fold in folds:
            model = build()
            for epoch in range(9):
                if run(model) < lowest:
                    best = model.state_dict()  # expect: TL104
            model.load_state_dict(best)
        """,
        "TL104",
    )


def test_fix_imports_copy_unless_the_name_is_taken():
    source = loop(KEEP).replace("import copy\n", "")
    assert fix(source, "TL104").startswith("import copy\nimport torch\n")
    assert "= deepcopy(model.state_dict())" in fix(f"from copy import deepcopy\n{source}", "TL104")
    assert lint(snippet(f"from copy import copy\n{source}"), "TL104")[0].fix is None
