"""TL101 and TL103 beyond a module's attributes: datasets, loaders, other processes, builders and tables."""

import pytest

from tests.linting import IMPORTS, failure_of, fix, lint

HEAD = (
    f"{IMPORTS}import concurrent.futures, contextlib, functools, multiprocessing as mp, pickle\n"
    "from torch.utils.data import DataLoader, Dataset\n"
)
ROWS = "class Rows(Dataset):\n    def __init__(self, f):\n        self.f = f\n"
VISION = "from torchvision import datasets, transforms as T\n"
CENTRE = "@torch.jit.script\ndef centre(x):\n    return x - x.mean()\n"


def severities(source, code="TL103"):
    return [found.severity for found in lint(f"{HEAD}{source}\n", code)]


def holder(init, base="nn.Module", below=""):
    return (
        f"class Net({base}):\n    def __init__(self, n=2):\n        super().__init__()\n        {init}\n    {below}\n"
    )


@pytest.mark.parametrize(
    "source",
    [
        "pickle.dumps({'f': lambda x: x})",
        "torch.save([functools.partial(lambda x: x, 1)], 'a.pt')",
        "def run():\n    def work(rank): ...\n    torch.multiprocessing.spawn(work, nprocs=2)",
        "with mp.Pool(2) as pool:\n    pool.map(lambda x: x, [1])",
        "pool = mp.get_context('fork').Pool(2)\npool.apply_async(abs, (lambda: 1,))",
        "with concurrent.futures.ProcessPoolExecutor() as pool:\n    pool.submit(lambda: 1)",
        "mp.get_context('spawn').Process(target=lambda: 1)",
        "mp.set_start_method('spawn')\nmp.Process(target=lambda: 1)",
        "DataLoader([1], num_workers=2, collate_fn=lambda x: x, multiprocessing_context='spawn')",
        f"{ROWS}mp.set_start_method('forkserver')\nDataLoader(Rows(lambda x: x), num_workers=2)",
        holder("self.f = lambda: 0", "object", "def save(self): pickle.dumps(self)"),
    ],
)
def test_a_function_that_is_seen_to_be_pickled_is_an_error(source):
    assert severities(source) == ["error"]


@pytest.mark.parametrize(
    "source",
    [
        "DataLoader([1], num_workers=2, collate_fn=lambda x: x)",
        "def load(n):\n    return DataLoader([1], num_workers=n, worker_init_fn=lambda worker: n)",
        f"{ROWS}DataLoader(torch.utils.data.Subset(Rows(lambda x: x), [0]), num_workers=2)",
        f"{ROWS}def read():\n    rows = Rows(lambda x: x)\n    return rows",
        f"{ROWS}class Data:\n    def setup(self):\n        self.rows = Rows(lambda x: x)",
        f"{VISION}def steps():\n    return T.Compose([T.ToTensor(), lambda x: x])",
        f"{VISION}DataLoader(datasets.MNIST('.', transform=T.Lambda(lambda x: x)), num_workers=2)",
        "import webdataset as wds\ndef read(url):\n    return wds.WebDataset(url).map(lambda x: x).batched(2)",
        VISION + holder("super().__init__('.', transform=lambda x: x)", "datasets.MNIST"),
        "class Transform: ...\n" + holder("self.f = lambda x: x", "Transform", "def __call__(self, x): ..."),
        holder("self.f = lambda x: x", "Dataset") + "DataLoader(Net(), num_workers=2)",
        holder("pass", below="def later(self): self.f = lambda x: x") + "pickle.dumps(Net())",
        holder("self.register_forward_hook(lambda *_: None)"),
        holder("self.layer = nn.TransformerEncoderLayer(2, 1, activation=lambda x: x)"),
        "class Scale:\n    def __init__(self):\n        self.f = lambda x: x\n" + holder("self.scale = Scale()"),
        "def wrap(module):\n    plain = module.forward\n    module.forward = lambda x: plain(x)\n    return module",
        holder("self.f = lambda x: x", below="def __getstate__(self): return {**self.__dict__, 'cache': None}"),
        "class WordDataset:\n    def __getitem__(self, index): ...\n" + holder("self.f = lambda x: x", "WordDataset"),
        "TABLE = {'relu': F.relu, 'square': lambda x: x * x}",
        "def pick(name):\n    if name == 'relu':\n        return nn.ReLU()\n    return lambda x: x",
    ],
)
def test_a_function_that_is_likely_to_be_pickled_is_a_warning(source):
    assert severities(source) == ["warning"]


@pytest.mark.parametrize(
    "source",
    [
        "DataLoader([1], collate_fn=lambda x: x)",
        "DataLoader([1], num_workers=0, collate_fn=lambda x: x)",
        "DataLoader([1], num_workers=2, collate_fn=lambda x: x, multiprocessing_context='fork')",
        f"{ROWS}def read():\n    return Rows(lambda x: x)\nDataLoader(read())",
        f"{ROWS}rows = Rows(lambda x: x)",
        "mp.Process(target=lambda: 1)",
        "torch.multiprocessing.start_processes(lambda rank: 1, start_method='fork')",
        "with mp.Pool(2) as pool:\n    pool.apply_async(abs, (1,), callback=lambda x: x)",
        "with mp.pool.ThreadPool(2) as pool:\n    pool.map(lambda x: x, [1])\nmp.Pool(2)",
        "import dill\ntorch.save(lambda: 1, 'a.pt', pickle_module=dill)",
        "try:\n    pickle.dumps(lambda: 1)\nexcept pickle.PicklingError:\n    pass",
        "def run():\n    global work\n    def work(rank): ...\n    torch.multiprocessing.spawn(work)",
        "def timed(f):\n    @functools.wraps(f)\n    def run(): ...\n    return run\n"
        "def work(): ...\nwork = timed(work)\npickle.dumps(work)",
        holder("pass", "Dataset", "def __getitem__(self, index): self.f = lambda x: x"),
        holder("hook = self.register_forward_hook(lambda *_: None); hook.remove()"),
        holder("self.f = lambda x: x; self.n = self.f(1); del self.f"),
        "def probe(net):\n    net.forward = lambda: 1\n    net()\n    del net.forward\n    return net",
        holder("self.f = lambda x: x", below="def __getstate__(self): return {**self.__dict__, 'f': None}"),
        holder("self.f = lambda x: x", below="def __getstate__(self): return picklable(self.__dict__)"),
        "TABLE = {'relu': nn.ReLU, 'leaky': lambda slope: nn.LeakyReLU(slope)}",
        "def run(name, x):\n    return {'relu': F.relu, 'square': lambda x: x * x}[name](x)",
        f"{VISION}def run(x):\n    return T.Lambda(lambda x: x)(x)",
    ],
)
def test_a_function_that_stays_in_its_process_is_not_reported(source):
    assert severities(source) == []


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("pickle.dumps(centre)", ["error"]),
        ("mp.Pool(2).map(functools.partial(centre), [])", ["error"]),
        ("pickle.dumps(centre(torch.ones(1)))", []),
        ("mp.pool.ThreadPool(2).map(centre, [])", []),
    ],
)
def test_a_scripted_function_that_is_pickled_itself(use, expected):
    assert severities(CENTRE + use, "TL101") == expected


def test_an_offered_activation_is_reported_again_only_where_it_is_pickled(tmp_path):
    (tmp_path / "parts.py").write_text(f"{HEAD}TABLE = {{'relu': F.relu, 'same': lambda x: x}}\n")
    source = f"{HEAD}from parts import TABLE\n{holder('self.f = TABLE[name]')}"
    assert not lint(source, "TL103", tmp_path / "model.py")
    assert len(lint(f"{source}pickle.dumps(Net())\n", "TL103", tmp_path / "model.py")) == 1


@pytest.mark.parametrize(("use", "count"), [("DataLoader([], num_workers=2, collate_fn=f)", 0), ("pickle.dumps(f)", 1)])
def test_a_test_file_has_only_the_failures_that_are_seen(use, count, tmp_path):
    assert (
        len(lint(f"{HEAD}def test_f():\n    f = lambda x: x\n    {use}\n", "TL103", tmp_path / "test_data.py")) == count
    )


def test_hoisted_lambdas_compute_the_same_and_pickle():
    init = "self.fs = {'half': lambda x, k=2: x / k, 'times': lambda *xs: n * xs[0]}; self.g = lambda: self.fs"
    source = f"{HEAD}_half = 0\n{holder(init)}"
    same = "assert [f(4) for f in net.fs.values()] == [2, 12] and net.g() is net.fs and _half == 0\n"
    assert failure_of(f"{source}net = Net(3)\n{same}") is None
    assert failure_of(f"{fix(source, 'TL103')}net = pickle.loads(pickle.dumps(Net(3)))\n{same}") is None


@pytest.mark.parametrize(
    ("source", "is_safe"),
    [
        (holder("self.f = lambda x: abs(x)"), True),
        (holder("self.f = lambda x: abs(x); self.f.calls = 0"), False),
        (holder("self.f = lambda x: x * n"), False),
        (holder("self.f = lambda x: x * n; n += 1"), None),
        (holder("self.f = lambda x: x * k; k = 1"), None),
        (holder("self.fs = [lambda x: x * k for k in range(n)]"), None),
        (holder("self.f = lambda x, k=n: x * k"), None),
        (holder("self.f = lambda x: self.__scale * x"), None),
        (holder("self.f = lambda: lambda: 1"), None),
        ("def main():\n    global k\n    k = 2\n    mp.Pool().map(lambda x: x * k, [])", None),
        ("if __name__ == '__main__':\n    k = 2\n    mp.Pool().map(lambda x: x * k, [])", None),
    ],
)
def test_a_lambda_is_hoisted_only_if_it_means_the_same_there(source, is_safe):
    (found,) = lint(f"{HEAD}{source}\n", "TL103")
    assert (found.fix and found.fix.is_safe) is is_safe


@pytest.mark.parametrize(
    ("base", "workers", "count"), [("DataLoader", "n", 1), ("DataLoader", "0", 0), ("dict", "n", 0)]
)
def test_a_subclass_of_a_loader_sends_what_it_gives_its_base(base, workers, count):
    init = f"super().__init__(rows, num_workers={workers}, collate_fn=lambda batch: batch)"
    assert len(severities(f"class Loader({base}):\n    def __init__(self, rows, n):\n        {init}")) == count
