"""TL101 to TL103 and TL301: when a finding is an error, and working code that a safe fix must leave working."""

import pytest

from tests.linting import failure_of, fix, lint, snippet


def offered(source, code, **options):
    (found,) = lint(snippet(source), code, **options)
    return found.fix and ("safe" if found.fix.is_safe else "unsafe")


def scripted(body):
    return f"""
import math, torch
from typing import List
@torch.jit.script
def act(x, n: float = 2.0):
    {body}
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act = act
"""


@pytest.mark.parametrize(
    "result",
    [
        "x * torch.sqrt(n)",
        "x * torch.pow(2, 3)",
        "x * torch.floor(x.size(0) / 2)",
        "x * torch.sum([1, 2])",
        "x * torch.lgamma(2.5)",
        "math.tanh(x)",
        "sum(x)",
        "round(x)",
        "x.to(6)",
        "x * (x.dtype == 6)",
        "torch.sigmoid(self=x)",
        "x * isinstance([1], List[int])",
    ],
)
def test_a_body_that_works_only_as_torchscript_stays_scripted(result):
    source = scripted(f"return {result}")
    assert offered(source, "TL101", target_torch=(2, 0)) is None
    plain = source.replace("@torch.jit.script\n", "")
    script = f"{plain}x = torch.rand(2, 2)\nexpected = torch.jit.script(act)(x)\n"
    assert failure_of(f"{script}try: assert act(x).equal(expected)\nexcept Exception: pass\nelse: 1 / 0") is None


@pytest.mark.parametrize("result", ["x * math.sqrt(2 / math.pi)", "torch.pow(2, x) * n", "torch.cat([x, x], 0)"])
def test_a_body_that_is_plain_python_is_safely_unscripted(result):
    assert offered(scripted(f"return {result}"), "TL101") == "safe"


@pytest.mark.parametrize(
    ("body", "below", "expected"),
    [
        ("return x.shape", "", None),
        ("return x * torch.tensor(n)", "", "unsafe"),
        ("assert x.dim() == 1; return x", "try: Net().act(y)\nexcept torch.jit.Error: pass", "unsafe"),
    ],
)
def test_callers_may_rely_on_torchscripts_types_and_errors(body, below, expected):
    assert offered(scripted(body) + below, "TL101") == expected


@pytest.mark.parametrize(("target", "expected"), [((1, 7), None), (None, "unsafe"), ((1, 8), "safe")])
def test_script_if_tracing_needs_torch_1_8(target, expected):
    assert offered(scripted("return x if x.sum() > 0 else -x"), "TL101", target_torch=target) == expected


OPTIONS = "class Options(dict):\n    __getattr__ = dict.__getitem__\n"


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        ("try: o.a['b']\nexcept KeyError: pass", "unsafe"),
        ("try: o.a.b()\nexcept (ValueError, LookupError): pass", "unsafe"),
        ("try: read(o)\nexcept KeyError: pass", "unsafe"),
        ("try: getattr(o, names[0])\nexcept KeyError: pass", "unsafe"),
        ("with contextlib.suppress(KeyError): print(o.a)", "unsafe"),
        ("MISSING = (KeyError, IndexError)\ntry: o.a\nexcept MISSING: pass", "unsafe"),
        ("    def __getitem__(self, key): return getattr(self, key)", "unsafe"),
        ("try: o.a\nexcept (KeyError, AttributeError): pass", "safe"),
        ("try: int(o['a'].pop('b'))\nexcept KeyError: pass", "safe"),
        ("if not o.a: raise KeyError('a')", "safe"),
    ],
)
def test_key_error_is_safely_translated_only_if_nobody_waits_for_it(caller, expected):
    assert offered(OPTIONS + caller, "TL102") == expected


def wrapper(inner):
    return (
        f"class Wrapper:\n    def __init__(self, given):\n        self.inner = {inner}\n"
        "    def __getattr__(self, name):\n        return getattr(self.inner, name)\n"
    )


@pytest.mark.parametrize(
    ("inner", "expected"), [("given", "unsafe"), ("torch.ones(1)", "unsafe"), ("[]", "safe"), ("nn.ReLU()", "safe")]
)
def test_a_wrapper_is_safely_repaired_only_if_its_deep_copies_fail(inner, expected):
    assert offered(wrapper(inner), "TL102") == expected


BATCH = """import copy, pickle, torch
class Batch:
    def __init__(self): self.data = {}
    def __getattr__(self, name): return self.data[name]
class Samples(torch.utils.data.Dataset):
    def __getitem__(self, index): return Batch()
class Holder:
    def __init__(self): self.parts = [Batch()]
"""


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        (BATCH, "warning"),
        (BATCH + "pickle.dumps(Batch())", "error"),
        (BATCH + "batch = Batch()\ntorch.save({'last': batch}, 'f')", "error"),
        (BATCH + "def keep(batch): return copy.copy(batch)\nkeep(Batch())", "error"),
        (BATCH + "copy.deepcopy(Holder())", "error"),
        (BATCH + "copy.copy(Holder())", "warning"),
        (BATCH + "torch.save(Batch().data, 'f')", "warning"),
        (BATCH + "torch.utils.data.DataLoader(Samples(), num_workers=2)", "error"),
        (BATCH + "torch.utils.data.DataLoader(Samples())", "warning"),
        (f"import copy\n{OPTIONS}copy.deepcopy(Options())", "error"),
        (f"import copy\n{wrapper('given')}copy.deepcopy(Wrapper(x))", "warning"),
    ],
)
def test_a_proxy_is_an_error_only_when_a_copy_is_seen_to_fail(source, severity):
    assert [found.severity for found in lint(source, "TL102")] == [severity]


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("for m in Net().modules():\n    if isinstance(m, nn.Linear): m.reset_parameters()", "safe"),
        ("for m in Net().modules():\n    m.register_forward_hook(print)", "unsafe"),
        ("Net().apply(lambda m: m.register_forward_hook(print))", "unsafe"),
        ("    def name(self): return self.act.__name__", "unsafe"),
        ("    def is_layer(self): return isinstance(self.act, nn.Module)", "unsafe"),
        ("net = Net()\nnet.act = nn.ReLU()", "safe"),
        ("net = Net()\nnet.act = torch.relu", None),
        ("setattr(Net(), 'act', torch.relu)", None),
        ("Net().act(x=1)", None),
    ],
)
def test_identity_is_safe_only_where_a_module_serves_as_the_function_did(rest, expected):
    net = "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.act = lambda x: x\n"
    is_identity = "Identity" in fix(snippet(net + rest), "TL103")
    assert (offered(net + rest, "TL103") if is_identity else None) == expected


def student(preparation):
    return f"""
def stop(layer):
    for weight in layer.parameters(recurse=False):
        weight.requires_grad = False
class Student(nn.Module):
    def __init__(self):
        super().__init__()
        teacher = nn.Linear(2, 2)
        {preparation}
        self.target = torch.jit.trace(lambda x: teacher(x).relu(), torch.ones(2))
"""


@pytest.mark.parametrize(
    "freezing",
    [
        "teacher.apply(stop)",
        "teacher.apply(lambda layer: layer.requires_grad_(False))",
        "[setattr(weight, 'requires_grad', False) for weight in teacher.parameters()]",
        "list(map(stop, teacher.modules()))",
    ],
)
def test_a_trace_of_a_frozen_model_gains_no_checkpoint_keys(freezing):
    source = fix(snippet(student(freezing)), "TL301", unsafe=False)
    assert failure_of(source + "assert not Student().state_dict()") is None


def test_a_trace_is_safely_repaired_only_if_it_surely_fails_unnoticed():
    untouched = student("teacher.eval()").partition("False\n")[2]
    assert offered(untouched, "TL301") == "safe"
    assert offered(untouched.replace("teacher.eval()", "prepare(teacher)"), "TL301") == "unsafe"
    attempt = "net = nn.Linear(2, 2)\ntry:\n    torch.jit.trace(lambda x: net(x), y)\nexcept RuntimeError:\n    pass"
    assert offered(attempt, "TL301") == "unsafe"
    assert not lint(snippet(student("teacher.apply(stop)")), "TL301")
