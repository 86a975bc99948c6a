"""`torchlint.testing.probe` runs in the caller's process, on the caller's model."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from torchlint.testing import probe

EAGER_CHECKS = "pickle,device,registration,eval,gradients,batch,half,state-dict,finite"


def report_of(*arguments):
    with pytest.raises(AssertionError) as raised:
        probe(*arguments)
    return str(raised.value)


def marked_place(module, source):
    [row] = [row for row, line in enumerate(source.splitlines(), 1) if line.endswith("# here")]
    return f"{module.__file__}:{row}: "


def test_the_default_checks_are_the_commands():
    passed = dict.fromkeys(["pickle", "device", "registration", "eval"], "passed")
    assert probe(nn.Linear(4, 4), {"input": torch.randn(3, 4)}) == passed


def test_an_inconclusive_check_raises_nothing():
    assert probe(nn.ReLU(), (torch.ones(2, 2),), ["gradients"]) == {"gradients": "inconclusive"}


@pytest.mark.parametrize(
    ("check", "lines"),
    [
        ("gradients", {"forward": "return self.linear(x).detach()  # here"}),
        ("gradients", {"init": "self.spare = nn.Sequential(nn.Linear(4, 4))  # here"}),
        ("device", {"init": "self.mask = torch.ones(4)  # here", "forward": "return x * self.mask"}),
        ("state-dict", {"init": "self.keys = torch.randn(4)  # here", "forward": "return x * self.keys"}),
        ("state-dict", {"init": "self.more = [nn.Linear(4, 4)]  # here", "forward": "return self.more[0](x)"}),
    ],
)
def test_a_model_that_was_built_beforehand_is_blamed_at_the_line(load_source, model_source, check, lines):
    module = load_source(source := model_source(**lines))
    with torch.no_grad():
        assert f"{check} (failed)\n  {marked_place(module, source)}" in report_of(*module.make(), check)


def test_a_function_that_builds_the_model_tells_state_dict_more(load_source, model_source):
    source = model_source(init="keys = torch.randn(4)\nself.keys = keys  # here", forward="return x * self.keys")
    module = load_source(source)
    model, inputs = module.make()
    assert probe(model, inputs, "state-dict") == {"state-dict": "inconclusive"}
    assert marked_place(module, source) in report_of(module.Model, inputs, "state-dict")


def random_states():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


def test_the_model_the_inputs_and_the_random_state_are_left_alone(load_source, model_source):
    init = """\
self.norm, self.frozen, self.lazy = nn.BatchNorm1d(4), nn.BatchNorm1d(4).eval(), nn.LazyLinear(4)
self.tied = nn.Linear(4, 4)
self.tied.weight = self.linear.weight
self.run = lambda x: self.tied(self.norm(x))
self.seen, self.generator = [], torch.Generator()"""
    forward = """\
self.seen.append(torch.rand((), generator=self.generator))
self.last = self.lazy(self.frozen(self.run(x.mul_(2))))
return self.last"""
    model, (x,) = load_source(model_source(init=init, forward=forward)).make()
    gradient = model.linear.weight.grad = torch.ones(4, 4)
    tensors = {name: tensor for name, tensor in model.state_dict(keep_vars=True).items() if "lazy" not in name}

    def state():
        held = model.state_dict(keep_vars=True)
        return (
            {name: (id(held[name]), held[name].data_ptr(), held[name].dtype, held[name].tolist()) for name in tensors},
            [(type(module), module.training, list(vars(module))) for module in model.modules()],
            (list(model.seen), model.generator.get_state().tolist(), x.tolist(), random_states()),
        )

    before = state()
    assert "did not finish" not in report_of(model, (x,), f"{EAGER_CHECKS},trace")
    assert state() == before
    assert model.linear.weight.grad is gradient and gradient.eq(1).all() and model.norm.weight.grad is None
    assert model.lazy.has_uninitialized_params() and model(x).shape == (3, 4)


def test_a_graph_of_the_callers_stays_valid():
    model, x = nn.Linear(4, 4), torch.ones(3, 4, requires_grad=True)
    loss = model(x).sum()
    probe(model, (x,), EAGER_CHECKS)
    assert x.grad is None
    loss.backward()
    assert x.grad[0].allclose(model.weight.sum(0))


def test_no_meta_tensor_stays_in_a_global_cache(load_source, model_source):
    forward = """\
global LAST
if LAST is None:
    LAST = x.new_ones(4)
return x * LAST * BY_SIZE.setdefault(4, x.new_ones(4))"""
    model, inputs = load_source(model_source("LAST, BY_SIZE = None, {}", forward=forward)).make()
    assert probe(model, inputs, "device") == {"device": "passed"}
    assert model(*inputs).equal(inputs[0])


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_model_stays_on_its_device():
    model = torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
    x = torch.randn(3, 4)
    expected = model(x)
    probe(model, (x,), EAGER_CHECKS)
    assert model.training and model(x).equal(expected)


def test_a_forward_pass_that_raises_fails_the_test():
    with pytest.raises(AssertionError, match="the forward pass on the example inputs raised") as raised:
        probe(nn.Linear(4, 4), (torch.ones(3),), "device")
    assert isinstance(raised.value.__cause__, RuntimeError)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((nn.ReLU(), torch.ones(2)), TypeError, r"not Tensor; write `\(x,\)`"),
        ((None, ()), TypeError, "must be a torch.nn.Module"),
        ((nn.ReLU(), (), ["gradient"]), ValueError, "did you mean `gradients`"),
        ((nn.ReLU(), (), []), ValueError, "name at least one"),
    ],
)
def test_wrong_calls(arguments, error, message):
    with pytest.raises(error, match=message):
        probe(*arguments)
