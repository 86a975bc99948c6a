"""When a finding about devices or pickling is an error, when it is left unsaid, and some look-alikes."""

import pytest

from tests.linting import check, failure_of, lint, severities, snippet

RAMP = """
    class Ramp(nn.Module):
        def forward(self, x):
            return x + torch.arange(3).cuda()
"""
ASKING = """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    class Ramp(nn.Module):
        def forward(self, x):
            return x + torch.arange(3).to(device)
"""
SWITCHED = """
    class Ramp(nn.Module):
        def forward(self, x):
            return x.cuda() if self.use_cuda else x
"""
PLAIN = "class Flat(nn.Module):\n    pass"
PLACED = "def place(x, device):\n    return x.to(device)\n"
SHIFT = """
class Shift(nn.Module):
    def forward(self, x):
        return x + torch.ones(3)
"""
SKIP = """
    class Skip(nn.Module):
        def __init__(self):
            super().__init__()
            self.skip = lambda x: x
"""
TRAIN = "def main(model):\n    model.train()\n    torch.save({}, 'f')\nif __name__ == '__main__':\n    main(None)"


@pytest.mark.parametrize(
    ("test", "severity"),
    [
        ("self.mode == 'noisy'", "warning"),
        ("self.mode", "warning"),
        ("self.mode.is_noisy", "warning"),
        ("mask is None", "error"),
        ("self.training", "error"),
    ],
)
@pytest.mark.parametrize("made", ["x + torch.ones(3)", "self.noisy(x)"])
def test_a_branch_on_a_setting(test, severity, made):
    helper = "def noisy(self, x): return x + torch.ones(3)" if "noisy" in made else ""
    code = f"""
        class Noise(nn.Module):
            def __init__(self, mode, device):
                super().__init__()
                self.mode = mode
            {helper}
            def forward(self, x, mask=None):
                if {test}:
                    x = {made}
                return x
    """
    assert severities(code, "TL202") == [severity]


@pytest.mark.parametrize(("others", "severity"), [({}, "warning"), ({"use.py": "net.shift(x, True)"}, "error")])
def test_a_switch_that_no_file_sets(project, others, severity):
    code = """
        class Attend(nn.Module):
            def shift(self, x, masked=False):
                if masked:
                    x = x * torch.ones(3)
                return x
            def forward(self, x):
                return self.shift(x).to(x.device)
    """
    assert severities(code, "TL202", project(others) / "attend.py") == [severity]


@pytest.mark.parametrize(
    ("use", "others", "severity"),
    [
        ("Shift()(torch.ones(3))", {}, "warning"),
        ("Shift()(torch.ones(3))", {"user.py": "from brain import Shift"}, "error"),
        ("net = Shift().to(device)", {}, "error"),
        ("class Server:\n    def __init__(self, device):\n        self.net = Shift()", {}, "warning"),
        ("class Net(nn.Module):\n    def __init__(self, device):\n        self.net = Shift()", {}, "error"),
        ("class Net(nn.Module):\n    def __init__(self):\n        self.net = Shift()", {}, "error"),
        ("def build(device):\n    return Shift()", {}, "error"),
        ("def build():\n    return Shift()", {}, "error"),
        ("def run(device, trainer):\n    trainer.fit(Shift())", {}, "error"),
    ],
)
def test_a_module_that_its_only_user_never_moves(project, use, others, severity):
    code = f"import torch\nfrom torch import nn\nfrom placing import place\n{SHIFT}{use}"
    assert severities(code, "TL202", project({"placing.py": PLACED, **others}) / "brain.py") == [severity]


@pytest.mark.parametrize(("source", "severity"), [("layers", "error"), ("twin", "warning")])
def test_a_namesake_is_no_use(project, source, severity):
    code = PLACED + SHIFT
    files = {
        "layers.py": code,
        "twin.py": SHIFT,
        "main.py": f"from layers import place\nfrom {source} import Shift\nplace()",
    }
    assert severities(code, "TL202", project(files) / "layers.py") == [severity]


@pytest.mark.parametrize(("package", "severity"), [("ops", "error"), ("transform", "warning")])
def test_a_refused_device_among_transforms(project, package, severity):
    code = "def origin(cell):\n    return torch.Tensor([0], device=cell.device)"
    assert severities(code, "TL201", project({f"{package}/__init__.py": ""}) / package / "cells.py") == [severity]


@pytest.mark.parametrize(
    ("other", "count", "plain", "is_reported"),
    [(RAMP, 4, 0, False), (RAMP, 3, 0, True), (RAMP, 4, 13, True), (SWITCHED, 4, 0, True), (ASKING, 4, 0, True)],
)
def test_models_that_fix_the_gpu_by_habit(project, other, count, plain, is_reported):
    files = {f"model{index}.py": other if index < count else PLAIN for index in range(count + plain)}
    assert severities(RAMP, "TL201", project(files) / "ramp.py") == ["warning"] * is_reported


def test_models_that_ask_for_a_gpu_by_habit(project):
    path = project({f"model{index}.py": ASKING for index in range(4)}) / "ramp.py"
    told = f"{ASKING}        def place(self, x, device):\n            return x.to(device)"
    assert severities(ASKING, "TL201", path) == []
    assert severities(told, "TL201", path) == severities(RAMP, "TL201", path) == ["warning"]


def test_a_bare_cuda_follows_the_gpu_that_was_set():
    code = "def shift(x, device):\n    torch.cuda.set_device(device) if device else None\n"
    code += "def add(x, device):\n    return x.to(device) + torch.ones(3).cuda()"
    assert severities(code, "TL201") == ["warning"]


@pytest.mark.parametrize("name", ["'cuda:{}'.format(index)", "'cuda:%d' % index", "'cuda:' + str(index)"])
def test_an_index_is_no_choice_of_device(name):
    code = f"""
        def train(model, loader, index):
            device = torch.device({name})
            model.to(device)
            for x in loader:
                model(x.cuda())
    """
    check(code, "TL201")


@pytest.mark.parametrize(
    ("body", "mark"),
    [
        ("out = torch.zeros(2, 3); out[0] = self.fc(x)[0]; return out", ""),
        ("return self.fc(x).cpu()", ""),
        ("return self.fc(x)", "# expect: TL202"),
    ],
)
def test_a_module_that_answers_on_the_cpu(project, body, mark):
    net = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(3, 3)
            def forward(self, x):
                {body}
    """
    code = f"""
        import torch
        from net import Net
        class Detector:
            def __init__(self, device):
                self.net = Net().to(device)
            def detect(self, x):
                scale = torch.ones(3)  {mark}
                return self.net(x).data[0, :] * scale
    """
    check(code, "TL202", project({"net.py": net}) / "detector.py")


@pytest.mark.parametrize(
    ("store", "mark"), [("context = x[step]", ""), ("if step: context = x[step]", "# expect: TL202")]
)
def test_a_placeholder_that_every_round_replaces(store, mark):
    code = f"""
        class Decode(nn.Module):
            def forward(self, x):
                context = torch.zeros(3)  {mark}
                for step in range(x.size(0)):
                    {store}
                return torch.cat([x[0], context])
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("target", "mark"), [("self.grid[0]", ""), ("size, self.grid[0]", ""), ("size, grid", "# expect: TL203")]
)
def test_a_list_whose_items_forward_replaces(target, mark):
    code = f"""
        class Detect(nn.Module):
            def __init__(self):
                super().__init__()
                self.grid = [torch.zeros(1)] * 2  {mark}
            def forward(self, x):
                if self.grid[0].shape != x.shape:
                    {target} = make_grid(x)
                return x.sigmoid() + self.grid[0]
    """
    check(code, "TL203")


def test_a_wrapper_of_the_models_own_layer():
    code = """
        class Rule(nn.Module):
            def __init__(self, layer):
                super().__init__()
                self.layer = layer
            def forward(self, x):
                return self.layer(x)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(3, 3)
            def learn(self, x: torch.Tensor):
                rule = Rule(self.fc)
                return rule(x)
    """
    check(code, "TL205")


def test_what_one_setting_keeps_and_another_reads():
    code = """
        class Observer:
            def __init__(self, is_exact):
                self.is_exact = is_exact
            def update(self, x: torch.Tensor):
                if self.is_exact:
                    self.seen = torch.maximum(self.seen, x.to(x.device))
                else:
                    self.seen = torch.rand(3)
        def observe(x: torch.Tensor, is_exact):
            observer = Observer(is_exact)
            observer.update(x)
            observer.update(x)
    """
    check(code, "TL202")


def test_a_function_of_one_tensor_mixes_nothing():
    code = """
        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(3, 3)
            def scores(self, x, lengths):
                scores = self.fc(x)
                return (scores, lengths) if self.with_lengths else scores
            def predict(self, x):
                return F.softmax(self.scores(x, torch.tensor([1, 2])), dim=1)
    """
    check(code, "TL202")


@pytest.mark.parametrize(("method", "mark"), [("__call__", ""), ("apply", "# expect: TL202")])
def test_a_callable_that_masks_a_sample_with_an_array(method, mark):
    code = f"""
        class Erase:
            def {method}(self, image):
                mask = torch.from_numpy(self.draw(image.size(1)))  {mark}
                return image * mask.expand_as(image)
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({"train.py": TRAIN.format("model.state_dict()")}, False),
        ({"train.py": TRAIN.format("model.state_dict()"), "setup.py": "setup()"}, True),
        ({"train.py": TRAIN.format("model.state_dict()"), "export.py": TRAIN.format("model")}, True),
        ({"train.py": TRAIN.format("{'all': model, 'weights': model.state_dict()}")}, True),
        ({"examples/train.py": TRAIN.format("model.state_dict()")}, True),
    ],
)
def test_an_application_that_saves_only_weights(project, files, is_reported):
    assert severities(SKIP, "TL103", project(files) / "skip.py") == ["warning"] * is_reported


def test_an_application_still_sends_its_datasets_to_workers(project):
    path = project({"train.py": TRAIN.format("model.state_dict()")}) / "rows.py"
    assert severities(SKIP.replace("nn.Module", "torch.utils.data.Dataset"), "TL103", path) == ["warning"]


def test_an_arm_that_its_branch_rules_out():
    code = """
        class Pool(nn.Module):
            def __init__(self, config):
                super().__init__()
                if config.pooling:
                    self.pool = nn.ReLU() if config.pooling else lambda x: x
    """
    check(code, "TL103")


@pytest.mark.parametrize("test", ["inspect.isfunction(given)", "callable(given)", "not isinstance(given, nn.Module)"])
def test_a_factory_that_a_test_of_its_type_has_called(test):
    code = f"""
        import inspect
        import pickle
        from torch import nn
        def layer(given):
            if {test}:
                return given()
            return given
        class Block(nn.Module):
            def __init__(self, activation=lambda: nn.ReLU()):
                super().__init__()
                self.activation = layer(activation)
    """
    check(code, "TL103")
    assert failure_of(snippet(code) + "Block().activation.training\n") is None


@pytest.mark.parametrize(("load", "mark"), [("importlib.import_module", ""), ("connect", "# expect: TL102")])
def test_a_stand_in_for_a_module(load, mark):
    code = f"""
        import importlib
        class Lazy:
            def __init__(self, name):
                self.name = name
                self.loaded = None
            def load(self):
                self.loaded = {load}(self.name)
            def __getattr__(self, name):  {mark}
                if self.loaded is None:
                    self.load()
                return getattr(self.loaded, name)
    """
    check(code, "TL102")


@pytest.mark.parametrize(("imported", "is_reported"), [("helper", False), ("helper, Options", True)])
def test_an_unused_class_that_fails_only_on_an_old_python(project, imported, is_reported):
    code = "def helper(): ...\nclass Options(dict):\n    __getattr__ = dict.get"
    root = project({"tools.py": code, "main.py": f"from tools import {imported}\nhelper()"})
    assert severities(code, "TL102", root / "tools.py") == ["warning"] * is_reported


@pytest.mark.parametrize(("move", "severity"), [("pass", "warning"), ("model.to(device)", "error")])
def test_a_project_that_trains_on_the_cpu(project, move, severity):
    train = f"from net import Shift\ndef train(model, x, device):\n    {move}\n    model(x).backward()"
    code = f"import torch\nfrom torch import nn\nfrom placing import place\n{SHIFT}"
    assert severities(code, "TL202", project({"placing.py": PLACED, "train.py": train}) / "net.py") == [severity]


@pytest.mark.parametrize(("script", "severity"), [("main.py", "warning"), ("examples/main.py", "error")])
def test_a_program_that_needs_a_gpu_anyway(project, script, severity):
    main = "if __name__ == '__main__':\n    teacher.cuda()\n    model.to(args.device)"
    code = "def shift(x, device):\n    return x.to(device) + torch.ones(3).cuda()"
    assert severities(code, "TL201", project({script: main}) / "shift.py") == [severity]


@pytest.mark.parametrize(("labels", "mark"), [("torch.ones(3)", ""), ("3", "# expect: TL206")])
def test_unseen_code_that_is_also_given_a_tensor_on_the_cpu(labels, mark):
    code = f"""
        import torch
        from sklearn.utils import shuffle
        def score(features, device):
            features, labels = shuffle(features.to(device), {labels})
            return labels.numpy()  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(("step", "mark"), [("x['size'] // x['groups']", ""), ("self.gain", "# expect: TL202")])
def test_a_result_that_is_then_moved_was_made_with_a_number(step, mark):
    code = f"""
        class Offsets(nn.Module):
            def __init__(self):
                super().__init__()
                self.gain = nn.Parameter(torch.ones(3))
            def forward(self, x):
                step = {step}
                return (torch.arange(3) * step).long().cuda()  {mark}
    """
    check(code, "TL202")


def test_a_scripted_function_in_a_tests_parameters():
    code = """
        import pytest
        import torch
        def pad(x):
            return x.repeat(2)
        @pytest.mark.parametrize("function", [pad, torch.jit.script(pad)])
        def test_pad(function): ...
    """
    check(code, "TL101")


@pytest.mark.parametrize(
    ("exports", "move", "severity"),
    [("Shift", "model.to(device)", "error"), ("Shift", "pass", "warning"), ("other", "model.to(device)", "warning")],
)
def test_a_module_that_a_package_exports(project, exports, move, severity):
    run = f"def run(model, device):\n    {move}\n    model.eval()"
    root = project({"lib/__init__.py": f"from .shift import {exports}", "run.py": run})
    assert severities(SHIFT, "TL202", root / "lib/shift.py") == [severity]


@pytest.mark.parametrize(
    ("step", "mark"),
    [
        ("kernels.decode(x.data_ptr())", ""),
        ("torch.cuda.synchronize()", ""),
        ("return x.data_ptr()", "# expect: TL201"),
    ],
)
def test_a_class_that_drives_the_gpu(step, mark):
    code = f"""
        import kernels
        import torch
        class Decoder(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.logits = torch.empty(3, device="cuda")  {mark}
            def decode(self, x):
                {step}
    """
    check(code, "TL201")


@pytest.mark.parametrize(("other", "severity"), [("y.to(device)", "error"), ("y.cuda()", "warning")])
def test_two_tensors_that_are_both_sent_to_the_gpu(other, severity):
    code = f"""
        def total(x: torch.Tensor, y: torch.Tensor, device):
            return (x.cuda() + {other}).sum(), y.to(device)
    """
    assert set(severities(code, "TL201")) == {severity}


@pytest.mark.parametrize(("kind", "is_reported"), [("Tensor", False), ("LongTensor", True)])
def test_the_default_type_takes_its_own_device(project, kind, is_reported):
    root = project({"train.py": "torch.set_default_tensor_type('torch.cuda.FloatTensor')"})
    code = f"def priors(sizes, x):\n    return torch.{kind}(sizes, device=x.device)"
    assert severities(code, "TL201", root / "priors.py") == ["error"] * is_reported


@pytest.mark.parametrize(("use", "mark"), [("", ""), ("return ", "# expect: TL202")])
def test_a_method_that_is_called_for_its_effect_is_no_tensors(use, mark):
    code = f"""
        def record(totals: torch.Tensor, device):
            totals = totals.to(device)
            {use}totals[0].add(torch.ones(3))  {mark}
    """
    check(code, "TL202")


@pytest.mark.parametrize(("test", "count"), [("torch.cuda.is_available()", 0), ("self.table is not None", 1)])
def test_a_class_may_have_a_cuda_that_chooses_for_itself(test, count):
    source = f"""
        class Sampler:
            def cuda(self):
                if {test}:
                    self.place()
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.sampler = Sampler()
                self.sampler.cuda()
    """
    assert len(lint(snippet(source), "TL201")) == count


@pytest.mark.parametrize(("given", "count"), [("", 0), (", True", 1)])
def test_a_helper_makes_nothing_for_an_option_that_is_left_out(given, count, tmp_path):
    helper = """
        def mean(x, weights=None):
            if weights is not None:
                return torch.ones(2)
            return x
    """
    (tmp_path / "stats.py").write_text(snippet(helper))
    source = f"""
        from torch import nn
        from stats import mean
        class Net(nn.Module):
            def forward(self, x):
                return x + mean(x{given})
    """
    assert len(lint(snippet(source), "TL202", tmp_path / "net.py")) == count


@pytest.mark.parametrize(("move", "count"), [("", 0), (".to(x.device)", 1)])
def test_a_gradient_lies_where_the_result_did(move, count):
    source = f"""
        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return torch.from_numpy(x.cpu().numpy() * 2){move}
            @staticmethod
            def backward(ctx, grad):
                return torch.from_numpy(grad.numpy() * 2)
        def run(x):
            return Twice.apply(x.cuda())
    """
    assert len(lint(snippet(source), "TL206")) == count


def test_a_table_is_not_moved_after_it_is_indexed_from_the_device():
    source = """
        class Net(nn.Module):
            def forward(self, x, index):
                table = torch.ones(9, 1)
                return x < 2 * table[index]
    """
    (found,) = lint(snippet(source), "TL202")
    assert not found.fix or all(".to(" not in edit.content for edit in found.fix.edits)


def test_a_proxy_in_a_test_is_only_a_warning():
    source = """
        import copy
        class Proxy:
            def __init__(self, inner): self.inner = inner
            def __getattr__(self, name): return self.inner[name]
        copy.deepcopy(Proxy({}))
    """
    severities = [found.severity for text in ("", "import pytest") for found in lint(snippet(source) + text, "TL102")]
    assert severities == ["error", "warning"]


@pytest.mark.parametrize(
    ("use", "severity"),
    [
        ("Shift()(torch.ones(3))", "warning"),
        ("Shift().to(args.device)", "error"),
        ("Shift().to('mps')", "error"),
        ("Shift()(torch.ones(3, device=device))", "error"),
    ],
)
def test_a_script_that_only_follows_its_tensors(use, severity):
    code = f"""
        class Shift(nn.Module):
            def forward(self, x: torch.Tensor):
                return x + torch.ones(3) + torch.ones(3, device=x.device)
        if __name__ == "__main__":
            model = {use}
            run(model)
    """
    assert severities(code, "TL202") == [severity]


@pytest.mark.parametrize(("test", "severity"), [("kind == 'random'", "warning"), ("True", "error")])
def test_a_partner_that_one_branch_sends(test, severity):
    made = f"if {test}: weights = torch.rand(3, device=device)" if test != "True" else "weights = weights.to(device)"
    code = f"""
        def pad(kind, device):
            weights = load(kind)
            {made}
            return torch.cat([weights, torch.zeros(2)])
    """
    assert severities(code, "TL202") == [severity]


@pytest.mark.parametrize(
    ("store", "read", "severity"),
    [
        ("self.mix = torch.eye(3)", "x @ self.mix", "error"),
        ("if mix is None: self.mix = torch.eye(3)", "x @ self.mix", "warning"),
        ("self.mix = [torch.eye(3)]", "x @ self.mix[0]", "warning"),
        ("self.mix = torch.eye(3, requires_grad=True)", "x @ self.mix", "error"),
        ("self.mix = torch.eye(3, requires_grad=True)", "x", "warning"),
    ],
)
def test_an_attribute_that_may_do_no_harm(store, read, severity):
    code = f"""
        class Mix(nn.Module):
            def __init__(self, mix, device):
                super().__init__()
                {store}
            def forward(self, x):
                return {read}
            def time(self):
                return self.mix.sum()
    """
    assert severities(code, "TL203") == [severity]


@pytest.mark.parametrize(
    ("test", "severity"),
    [("self.training", "error"), ("self.rate", "warning"), ("pytest.wide", "warning")],
)
def test_a_refused_device_that_may_never_be_given(test, severity):
    code = f"""
        class Drop(nn.Module):
            def __init__(self, rate):
                super().__init__()
                self.rate = rate
            def forward(self, x):
                if {test}:
                    return x * torch.FloatTensor([1], device=x.device)
    """
    assert severities(code, "TL201") == [severity]


@pytest.mark.parametrize(("given", "mark"), [("x", ""), ("", "# expect: TL202")])
def test_a_device_parameter_for_an_arm_that_the_call_rules_out(given, mark):
    code = f"""
        def mask(x=None, device=None):
            if x is None:
                return torch.ones(3, device=device)
            return torch.ones(3, device=x.device)
        class Net(nn.Module):
            def forward(self, x: torch.Tensor):
                return x + mask({given})  {mark}
    """
    check(code, "TL202")


@pytest.mark.parametrize(("conversion", "mark"), [("item", ""), ("float", "# expect: TL203")])
def test_an_argument_that_became_a_number(conversion, mark):
    code = f"""
        class Adapter(nn.Module):
            def __init__(self, alpha: torch.Tensor):
                super().__init__()
                if alpha.numel() == 1:
                    alpha = alpha.{conversion}()
                self.scale = alpha / 4  {mark}
            def forward(self, x: torch.Tensor):
                return x * self.scale
    """
    check(code, "TL203")


@pytest.mark.parametrize(("other", "mark"), [("nn.Module", ""), ("Hashable", "# expect: TL103")])
def test_a_default_that_is_called_unless_it_is_a_module(other, mark):
    code = f"""
        from collections.abc import Hashable
        from torch import nn
        def default(made):
            return made() if not isinstance(made, {other}) and callable(made) else made
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act = default(lambda: nn.ReLU())  {mark}
    """
    check(code, "TL103")
    assert bool(failure_of(snippet(code) + "import pickle\npickle.dumps(Block())")) == bool(mark)


@pytest.mark.parametrize(("kept", "count"), [("Image", 0), ("image", 1)])
def test_a_class_is_pickled_without_what_it_holds(kept, count):
    code = f"""
        class Image: ...
        class Flip(nn.Module):
            def __init__(self):
                super().__init__()
                image = Image()
                setattr({kept}, "flip", lambda x: x)
                self.kind = {kept}
    """
    assert len(severities(code, "TL103")) == count
    assert bool(failure_of(snippet(code) + "import pickle\npickle.dumps(Flip())")) == bool(count)


@pytest.mark.parametrize(("package", "found"), [("torch", ["error"]), ("torch, pytest", [])])
def test_a_test_may_expect_the_project_to_refuse_a_lambda(project, package, found):
    path = project({"store.py": "import pickle\ndef store(value):\n    return pickle.dumps(value)"}) / "run.py"
    assert severities(f"import {package}\nfrom store import store\nstore(lambda x: x)", "TL103", path) == found


BY_DILL = "import dill, torch\ndef log(value):\n    torch.save(value, 'f', pickle_module=dill)"


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({"log.py": BY_DILL}, False),
        ({"log.py": "import cloudpickle\ndef log(net, file):\n    cloudpickle.dump(net, file)\n    net.eval()"}, False),
        ({"log.py": "import cloudpickle\ndef log(settings, file):\n    cloudpickle.dump(settings, file)"}, True),
        ({"log.py": BY_DILL, "export.py": TRAIN.format("model")}, True),
        ({"test_log.py": BY_DILL.replace("def log", "def test_log")}, True),
    ],
)
def test_a_library_that_saves_by_value(project, files, is_reported):
    assert severities(SKIP, "TL103", project(files) / "skip.py") == ["warning"] * is_reported


@pytest.mark.parametrize("change", [("lambda x: x", "lambda x: self"), ("nn.Module", "torch.utils.data.Dataset")])
def test_dill_helps_no_copy_and_no_worker(project, change):
    assert severities(SKIP.replace(*change), "TL103", project({"log.py": BY_DILL}) / "skip.py") == ["warning"]


@pytest.mark.parametrize(("test", "count"), [("path.endswith('.json')", 0), ("os.name == 'nt'", 1)])
def test_a_helper_that_pickles_for_some_paths(test, count):
    code = f"""
        import collections, json, os, pickle
        def encode(value, path):
            if {test}:
                return json.dumps(value)
            else:
                return pickle.dumps(value)
        def main():
            encode(collections.defaultdict(lambda: 0), "counts.json")
    """
    assert len(severities(code, "TL103")) == count
    assert bool(failure_of(snippet(code) + "main()")) == bool(count)


@pytest.mark.parametrize(("test", "severity"), [("weights is None", "warning"), ("len(scores) > 1", "error")])
def test_a_default_that_the_sending_caller_replaces(test, severity):
    code = f"""
        def weigh(scores: torch.Tensor, weights=None):
            if {test}:
                weights = torch.ones(3)
            return weights * scores
        def fit(scores, weights, device):
            return weigh(scores.to(device), weights)
    """
    assert severities(code, "TL202") == [severity]


@pytest.mark.parametrize(("part", "mark"), [("sample['past']", ""), ("sample", "# expect: TL206")])
def test_a_record_is_no_row_of_a_tensor(part, mark):
    code = f"""
        def plot(rows, x: torch.Tensor):
            scale = torch.ones(3, device=x.device)
            sample = rows[0]
            return {part}[:, 0].squeeze().numpy(), scale  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(("early", "late", "count"), [("None", "open('f')", 0), ("open('f')", "None", 1)])
def test_a_handle_for_each_worker(early, late, count):
    code = f"""
        class Rows(torch.utils.data.Dataset):
            def __init__(self):
                self.files = {{}}
                self.files[0] = {early}
            def __getitem__(self, worker):
                self.files[worker] = {late}
    """
    assert len(severities(code, "TL107")) == count
