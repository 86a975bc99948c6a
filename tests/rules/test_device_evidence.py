"""What the rest of a project shows about devices, and the findings that it rules out."""

import pytest

from tests.linting import check, fix, lint, severities, snippet

RAMP = """
    class Ramp(nn.Module):
        def forward(self, x):
            return x + torch.arange(3).cuda()
"""
FIXED = "def main(model, x):\n    model.cuda()\n    model.eval()\n    return model(x.cuda())\n"
FEEDS = "def run(model, x):\n    model.eval()\n    return model(x.cuda())\n"
WRAPS = "def main(build, wrap):\n    model = build()\n    model.eval()\n    return wrap(model.cuda())\n"
OPEN = "def main(model, args):\n    model.to(args.device)\n    model.eval()\n"
SWITCHED = "def main(model, args):\n    if args.use_gpu:\n        model.cuda()\n    model.eval()\n"
ASKS = "def main(model):\n    if torch.cuda.is_available():\n        model.cuda()\n    model.eval()\n"


@pytest.mark.parametrize(
    ("programs", "is_reported"),
    [
        ([], True),
        ([FIXED], False),
        ([FIXED, FEEDS, OPEN], False),
        ([WRAPS], False),
        ([FEEDS], True),
        ([SWITCHED], True),
        ([FIXED, OPEN], True),
        ([FIXED, ASKS], True),
        ([f"import pytest\n{FIXED}"], True),
    ],
)
def test_a_project_for_the_gpu_alone(project, programs, is_reported):
    root = project({f"program{index}.py": code for index, code in enumerate(programs)})
    assert severities(RAMP, "TL201", root / "ramp.py") == ["warning"] * is_reported


def test_a_choice_in_a_project_for_the_gpu_is_one_among_gpus(project):
    code = "def shift(x, device):\n    return x.to(device) + torch.ones(3).cuda()"
    assert severities(code, "TL201") == ["error"]
    assert severities(code, "TL201", project({"train.py": FIXED}) / "shift.py") == ["warning"]


@pytest.mark.parametrize(
    ("use", "mark"),
    [
        ("kernels.gather(x, out)", ""),
        ("torch.distributed.all_reduce(out)", ""),
        ("torch.add(x, 1, out=out)", "# expect: TL201"),
        ("out = kernels.scaled(out)", "# expect: TL201"),
    ],
)
def test_what_only_a_gpu_can_take(use, mark):
    code = f"""
        import kernels
        import torch
        class Gather(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                out = torch.cuda.FloatTensor(3).zero_()  {mark}
                {use}
                return out
        class Net(torch.nn.Module):
            def forward(self, x):
                return Gather.apply(x)
    """
    check(code, "TL201")


@pytest.mark.parametrize(
    ("path", "package", "is_reported"),
    [
        ("lib/ops.py", "lib", True),
        ("lib/datasets/ops.py", "lib/datasets", False),
        ("lib/data_utils.py", "lib", False),
        ("lib/testing/helpers/ops.py", "lib", False),
        ("tests/shapes/utils.py", "tests", False),
        ("data/lib/ops.py", "data/lib", True),
        ("test/ops.py", "lib", True),
    ],
)
def test_packages_that_work_on_the_cpu(project, path, package, is_reported):
    code = "def pad(x: torch.Tensor):\n    return torch.cat([x, torch.zeros(2)])"
    root = project({f"{package}/__init__.py": "", path: code})
    assert severities(code, "TL202", root / path) == ["warning"] * is_reported


def test_a_data_pipeline_that_follows_a_device(project):
    code = "def pad(x: torch.Tensor):\n    return torch.cat([x.new_ones(1), x, torch.zeros(2)])  # expect: TL202"
    check(code, "TL202", project({}) / "data.py")


@pytest.mark.parametrize(("extra", "mark"), [("", ""), (" + image.new_ones(1)", "# expect: TL202")])
def test_a_plain_object_that_keeps_tensors_on_the_cpu(extra, mark):
    code = f"""
        class Tracker:
            def start(self):
                self.mean = torch.tensor([0.4, 0.5])  {mark}
            def centre(self, image: torch.Tensor):
                return image - self.mean{extra}
    """
    check(code, "TL202")


@pytest.mark.parametrize(("lengths", "mark"), [("lengths.to(x.device)", ""), ("lengths", "# expect: TL202")])
def test_lengths_that_are_moved_for_another_use(lengths, mark):
    code = f"""
        def rotation(steps, lengths):
            return torch.arange(steps)[:, None] + lengths[None]  {mark}
        class Align(nn.Module):
            def forward(self, x, lengths: torch.Tensor):
                return x / {lengths}, rotation(3, lengths)
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("value", "mark"),
    [("torch.tensor([1])", ""), ("torch.ones(1)", ""), ("torch.tensor([1, 2])", "# expect: TL202")],
)
def test_a_store_takes_one_element_from_the_cpu(value, mark):
    code = f"""
        class Fill(nn.Module):
            def forward(self, x: torch.Tensor):
                x[x == 0] = {value}  {mark}
    """
    check(code, "TL202")


def test_a_proxy_is_on_no_device():
    code = """
        class Shift(nn.Module):
            def forward(self, ids: torch.Tensor):
                if is_torch_fx_proxy(ids):
                    return torch.cat([torch.zeros(2), ids])
                return ids.roll(1)
    """
    check(code, "TL202")


HELPERS = """
    import numpy as np
    import torch
    def as_tensor(x):
        if isinstance(x, np.ndarray):
            return torch.from_numpy(x).float(), True
        return x, False
    def wrapped(angles):
        angles, _ = as_tensor(angles)
        return angles % 6
    def start(context=None):
        if context is None:
            context = torch.zeros(2, 3)
        return context + 1
"""


@pytest.mark.parametrize(
    ("call", "mark"),
    [("wrapped(batch['rois'][:, 6])", ""), ("start(batch['context'])", ""), ("start()", "# expect: TL202")],
)
def test_a_helpers_branch_for_other_callers(project, call, mark):
    code = f"""
        import torch
        from helpers import start, wrapped
        class Head(torch.nn.Module):
            def forward(self, x: torch.Tensor, batch):
                return x + {call}  {mark}
    """
    check(code, "TL202", project({"helpers.py": HELPERS}) / "head.py")


@pytest.mark.parametrize(("move", "mark"), [(".to(device)", ""), ("", "# expect: TL203")])
def test_the_field_of_an_object_that_moves(move, mark):
    methods = "def to(self, device): self.weights = self.weights.to(device); return self" if move else ""
    code = f"""
        class Schedule:
            def __init__(self):
                self.weights = torch.ones(3)
            {methods}
        class Net(nn.Module):
            def __init__(self, device):
                super().__init__()
                self.schedule = Schedule(){move}
                self.ratio = torch.log(self.schedule.weights)  {mark}
            def forward(self, x: torch.Tensor):
                return x * self.ratio
    """
    check(code, "TL203")


@pytest.mark.parametrize(("result", "severity"), [("x + self.pad", "error"), ("x", "warning")])
def test_an_untrained_tensor_hurts_only_if_it_is_read(result, severity):
    code = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.pad = torch.randn(3, requires_grad=True)
            def forward(self, x):
                return {result}
    """
    assert severities(code, "TL203") == [severity]
    assert severities(f"import pytest\n{snippet(code)}", "TL203") == []


@pytest.mark.parametrize(("method", "mark"), [("to_cuda", ""), ("__init__", "# expect: TL206")])
def test_a_field_that_a_method_may_never_move(method, mark):
    code = f"""
        class Whitener:
            def {method}(self):
                self.mean = torch.zeros(3).cuda()
            def apply(self, x):
                return (torch.from_numpy(x) - self.mean).numpy()  {mark}
    """
    check(code, "TL206")


def test_a_safe_fix_keeps_the_numbers_that_a_working_path_draws():
    code = snippet("""
        class Jitter(nn.Module):
            def forward(self, x, is_careful):
                noise = torch.randn(x.size(1))
                if is_careful:
                    return x + noise.to(x.device)
                return x - noise
    """)
    assert fix(code, "TL202", unsafe=False) == code.replace("x - noise", "x - noise.to(x.device)")


def test_a_device_is_not_replaced_by_itself():
    code = snippet("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self._build()
            def _build(self):
                device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
                self.gain = nn.Parameter(torch.empty(3, device=device))
    """)
    assert fix(code, "TL201") == code.replace(", device=device", "")


def test_a_plain_object_keeps_its_move():
    code = snippet("""
        class Table:
            def cuda(self):
                pass
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = Table()
                self.table.cuda()
    """)
    assert lint(code, "TL201")
    assert fix(code, "TL201") == code


@pytest.mark.parametrize(("test", "mark"), [("not torch.cuda.is_available()", ""), ("x.ndim", "# expect: TL201")])
def test_the_cpu_where_there_is_nothing_else(test, mark):
    code = f"""
        class Mask(nn.Module):
            def forward(self, x: torch.Tensor):
                if {test}:
                    device = "cpu"
                device = torch.device(device)
                return x + torch.ones(3).to(device)  {mark}
    """
    check(code, "TL201")


@pytest.mark.parametrize(("parameter", "expected"), [("fill", ["warning"]), ("fill=None", [])])
def test_an_input_that_may_be_a_number(parameter, expected):
    code = f"""
        class Pad(nn.Module):
            def forward(self, x, {parameter}):
                return x.to(x.device), torch.ones(3) * fill
    """
    assert severities(code, "TL202") == expected


@pytest.mark.parametrize(("package", "severity"), [("layers", "error"), ("transforms", "warning"), ("data", "warning")])
def test_a_module_that_may_only_transform_samples(project, package, severity):
    code = RAMP.replace("torch.arange(3).cuda()", "torch.arange(3) + torch.ones(3, device=x.device)")
    assert severities(code, "TL202", project({f"{package}/__init__.py": ""}) / package / "ramp.py") == [severity]


def test_a_list_that_a_tensor_repeats_is_on_no_device():
    code = """
        def owners(ends: torch.Tensor):
            parts = [torch.tensor([i] * (n - ends[i - 1])) if i else torch.tensor([i] * n) for i, n in enumerate(ends)]
            return torch.cat(parts).to(ends.device)
    """
    check(code, "TL202")


def test_placeholders_among_several_results():
    code = """
        class Losses(nn.Module):
            def forward(self, x: torch.Tensor, is_plain):
                if is_plain:
                    return x.sum(), torch.tensor(0.0)
                return x.sum(), x.mean()
    """
    check(code, "TL202")


def test_a_script_that_leaves_another_files_objects_on_the_cpu(project):
    library = """
        class Store:
            def __init__(self, device):
                self.rows = torch.ones(3).to(device)
            def total(self):
                return self.rows * 2
    """
    script = "import torch\nfrom library import Store\nprint(Store(options.where).total().numpy())"
    check(script, "TL206", project({"library.py": library}) / "plot.py")


@pytest.mark.parametrize(
    ("importer", "severity"),
    [
        ("from layers import Ramp, shift\nRamp()", "error"),
        ("from layers import shift\nshift(1, 2)", "warning"),
        ("def shift(x): ...\nshift(1)", "error"),
        ("print()", "error"),
    ],
)
@pytest.mark.parametrize(("made", "code"), [("torch.arange(3)", "TL202"), ("torch.arange(3).cuda()", "TL201")])
def test_a_class_that_the_project_never_names(project, importer, severity, made, code):
    layers = f"""
        def shift(x, device):
            return x.to(device)
        class Ramp(nn.Module):
            def __init__(self, device):
                super().__init__()
                self.device = device
            def forward(self, x):
                return x.to(self.device) + {made}
    """
    assert severities(layers, code, project({"train.py": importer}) / "layers.py") == [severity]


def test_a_move_to_what_an_argument_became():
    code = """
        def neighbours(points: torch.Tensor):
            points = points.clamp(min=-2, max=2)
            return points - torch.tensor([1, 0]).to(points)
        def demonstrate():
            return neighbours(torch.rand(3, 2))
    """
    check(code, "TL202")


@pytest.mark.parametrize(("move", "mark"), [("grid.to(x.device)", ""), ("pass", "# expect: TL202")])
def test_an_object_that_moves_its_fields_in_place(move, mark):
    code = f"""
        from dataclasses import dataclass
        import torch
        @dataclass
        class Grid:
            values: torch.Tensor
            def to(self, device):
                self.values = self.values.to(device)
        def fuse(x: torch.Tensor):
            grid = Grid(torch.ones(3))  {mark}
            {move}
            return grid.values + x
    """
    check(code, "TL202")


@pytest.mark.parametrize(("test", "mark"), [("task == 'sign'", ""), ("batch.sum() > 0", "# expect: TL202")])
def test_a_list_that_one_arm_fills_in_every_round(test, mark):
    code = f"""
        def predict(batches, task, device):
            found = []
            for batch in batches:
                if {test}:
                    found.append(torch.ones(3))  {mark}
                else:
                    found.append(batch.to(device))
            return torch.cat(found)
    """
    check(code, "TL202")


def test_a_container_of_data_that_can_be_moved(project):
    code = """
        class Graph:
            def to(self, device): ...
            def numbered(self, kinds: torch.Tensor):
                return kinds + torch.arange(3)  # expect: TL202
    """
    check(code, "TL202", project({}) / "data.py")


def test_a_helper_whose_caller_alone_follows_a_device():
    code = """
        def _noised(points):
            return points + torch.randn(3)
        def diffuse(points: torch.Tensor):
            return torch.ones(1, device=points.device), _noised(points)
    """
    assert severities(code, "TL202") == ["warning"]


@pytest.mark.parametrize("convert", ["torch.from_numpy", "torch.tensor"])
def test_what_is_being_converted_lends_no_device(convert):
    code = snippet(f"""
        def overlap(first, second):
            if not is_tensor(first):
                first = {convert}(first).cuda()
            if not is_tensor(second):
                second = {convert}(second).cuda()
            return (first * second).view(first.size(0), -1), (first + second).float()
    """)
    assert lint(code, "TL201")
    assert "(first).to(first.device)" not in fix(code, "TL201")


def test_a_tensor_that_is_joined_to_its_own_copies():
    code = """
        def repeated(mask, count, device):
            if not isinstance(mask, torch.Tensor):
                if isinstance(mask, list):
                    mask = torch.from_numpy(stacked(mask))
            return torch.cat([mask] * count)
    """
    check(code, "TL202")


@pytest.mark.parametrize(("holder", "is_dropped"), [("nn.ModuleList", True), ("", False)])
def test_layers_in_a_plain_list_keep_their_move(holder, is_dropped):
    code = snippet(f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.heads = {holder}([nn.Linear(3, 3).cuda() for _ in range(2)])
    """)
    assert ("cuda" not in fix(code, "TL201")) == is_dropped


def test_a_logger_is_no_tensor():
    code = snippet("""
        def score(loader, network, logger):
            for inputs, targets in loader:
                targets = targets.cuda()
                logger.log(F.cross_entropy(network(inputs), targets))
    """)
    assert "logger.device" not in fix(code, "TL201")


@pytest.mark.parametrize(("refill", "mark"), [("[row.to(device) for row in rows]", ""), ("[]", "# expect: TL202")])
def test_a_list_that_another_method_fills_from_elsewhere(refill, mark):
    code = f"""
        class Memory(nn.Module):
            def reset(self):
                self.rows = [torch.zeros(3)]  {mark}
            def load(self, rows: list[torch.Tensor], device):
                self.rows = {refill}
            def forward(self, x: torch.Tensor):
                return x + self.rows[0]
    """
    check(code, "TL202")
