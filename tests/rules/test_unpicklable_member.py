"""TL107."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, failure_of, fix, lint

HEAD = f"{IMPORTS}import collections, copy, enum, dataclasses, functools, pickle, sqlite3, threading, weakref\n"
PICKLED, COPIED = "pickle.dumps(Net())\n", "copy.deepcopy(Net())\n"
DATASET = "torch.utils.data.Dataset"
POINT = "Point = collections.namedtuple('point', 'x')\n"


def net(init, below="", base="nn.Module", above=""):
    body = textwrap.indent(f"super().__init__()\n{init}", " " * 8)
    return f"{HEAD}{above}class Net({base}):\n    def __init__(self):\n{body}\n{textwrap.indent(below, '    ')}\n"


def severities(source, path=None):
    return [found.severity for found in lint(source, "TL107", path)]


@pytest.mark.parametrize(
    ("init", "breaks_copies"),
    [
        ("self.file = open(__file__)", True),
        ("self.files = [open(name) for name in [__file__]]", True),
        ("self.db = sqlite3.connect(':memory:')", True),
        ("self.lock = threading.Lock()", True),
        ("self.sizes = (2 * n for n in range(3))", True),
        ("self.names = {'a': 1}.keys()", True),
        ("def rows():\n    yield 1\nself.rows = rows()", True),
        ("self.functions = F", True),
        ("self.me = weakref.ref(self)", False),
        ("self.cached = functools.lru_cache(None)(self.__repr__)", False),
        ("self.cached = functools.cache(self.__repr__)", False),
        ("class Local: ...\nself.local = Local()", False),
    ],
)
def test_a_member_is_an_error_where_it_is_seen_to_fail(init, breaks_copies):
    source = net(init, base=DATASET)
    assert severities(source) == ["warning"]
    assert severities(source + PICKLED) == ["error"]
    assert severities(source + COPIED) == ["error" if breaks_copies else "warning"]
    expected = {"pickle.dumps": True, "copy.deepcopy": breaks_copies}
    trials = "".join(
        f"try:\n    {copier}(Net())\nexcept Exception:\n    assert {fails}\nelse:\n    assert not {fails}\n"
        for copier, fails in expected.items()
    )
    assert failure_of(source + trials) is None


@pytest.mark.parametrize(
    "source",
    [
        net("self.text = open(__file__).read()"),
        net("with open(__file__) as file:\n    self.lines = list(file)"),
        net("self.file = open(__file__)\nself.first = self.file.readline()\nself.file = None"),
        net("self.file = None", "def __getitem__(self, index):\n    self.file = open(__file__)", DATASET),
        net("self.file = open(__file__)", "def __getstate__(self):\n    return {}"),
        net("self.file = open(__file__)", base="object"),
        net("self.names = list({'a': 1}.keys())"),
        net("self.names = frame.keys()", above="import pandas\n"),
        net("self.layers = nn.Sequential(*(nn.ReLU() for _ in range(2)))"),
        net("self.layers = nn.ModuleList(nn.ReLU() for _ in range(2))"),
        net("self.layers = nn.ModuleDict({'a': nn.ReLU()}.items())"),
        net("self.table = dict({'a': 1}.items())"),
        net("self.items = []\nself.items.extend(n for n in range(2))"),
        net("self.low, self.high = (n for n in range(2))"),
        net("class Local:\n    def __reduce__(self): ...\nself.local = Local()"),
        net("self.rows = list(self.read())", "def read(self):\n    yield 1"),
        net("self.n = Point(1).x", above=POINT),
        net("self.point = Point(1)", above=POINT + "point = Point\n"),
        net("pass", "def __deepcopy__(self, memo): ..."),
    ],
)
def test_what_pickles_is_not_reported(source):
    assert severities(source) == []


@pytest.mark.parametrize(
    "source",
    [
        net("self.env = lmdb.open('a')", base=DATASET, above="lmdb, has_lmdb = optional_import('lmdb')\n"),
        net("self.names = load().keys()", base=DATASET),
        net("self.connect()", "def connect(self):\n    self.file = open(__file__)", DATASET),
        f"{HEAD}def build():\n    class Local(nn.Module): ...\n    return Local()\n",
        net("pass", "def __getitem__(self, index):\n    return Point(index)", DATASET, POINT),
    ],
)
def test_other_ways_to_keep_one(source):
    assert severities(source) == ["warning"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [("open('a')", []), ("{'a': 1}.items()", []), ("(n for n in [])", []), ("[open('a')]", ["error"])],
)
def test_a_pool_pickles_the_items_and_not_the_iterable(rows, expected):
    assert severities(f"import multiprocessing\nmultiprocessing.Pool().map(print, {rows})\n") == expected


def test_a_handle_from_another_file(tmp_path):
    (tmp_path / "stores.py").write_text("import h5py\ndef load(path):\n    return h5py.File(path)\n")
    source = net("self.file = load('a')", base=DATASET, above="from stores import load\n")
    assert severities(source, tmp_path / "model.py") == ["warning"]


@pytest.mark.parametrize(
    "source",
    [
        net("self.names = {'a': 1}.keys()"),
        net("self.point = Point(1)", above=POINT),
        f"{HEAD}_state = enum.Enum('State', 'UNSET')\n"
        "@dataclasses.dataclass\nclass Net:\n    state: object = _state.UNSET\n",
    ],
)
def test_the_fix_makes_it_pickle(source):
    assert failure_of(source + PICKLED)
    assert failure_of(fix(source, "TL107") + PICKLED) is None


def test_a_view_that_is_used_as_a_set_has_no_fix():
    (found,) = lint(net("self.names = {'a': 1}.keys()", "def extra(self):\n    return self.names - {'b'}"), "TL107")
    assert found.fix is None


@pytest.mark.parametrize(
    ("forward", "fixes"),
    [
        ("self.twice = 2 * self.w", [True]),
        ("self.twice = 2 * self.w\nreturn x * self.twice", []),
        ("self.twice = 2 * self.w\nreturn copy.deepcopy(self), x * self.twice", [False]),
        ("self.twice = x * self.w", []),
        ("self.x = x\nself.twice = self.x * self.w", []),
        ("self.twice = (2 * self.w).detach()", []),
        ("self.same = self.w", []),
        ("self.twice = 2 * self.w\nself.twice = None", []),
    ],
)
def test_a_kept_graph(forward, fixes):
    source = net("self.w = nn.Parameter(torch.ones(2))", f"def forward(self, x):\n{textwrap.indent(forward, '    ')}")
    assert [found.fix is not None for found in lint(source, "TL107")] == fixes


def test_a_generator_that_a_dataset_turns_into_a_list():
    source = net("self.parts = torch.utils.data.ConcatDataset([n] for n in range(3))", base=DATASET) + PICKLED
    assert not severities(source)
    assert failure_of(source) is None


@pytest.mark.parametrize(("trainer", "found"), [("", ["warning"]), ("def loss(net):\n    return net.penalty\n", [])])
def test_a_graph_that_another_file_reads_is_kept_on_purpose(tmp_path, trainer, found):
    (tmp_path / ".git").mkdir()
    (tmp_path / "trainer.py").write_text(trainer)
    forward = "def forward(self, x):\n    self.penalty = self.weight.abs().sum()\n    return x"
    assert severities(net("self.weight = nn.Parameter(torch.ones(2))", forward), tmp_path / "net.py") == found


@pytest.mark.parametrize(("base", "mark"), [("torch.jit.ScriptModule", ""), ("nn.Module", "# expect: TL107")])
def test_a_local_script_module_is_saved_by_value(base, mark):
    code = f"""
        def export():
            class Exported({base}):  {mark}
                def forward(self, x):
                    return x
            return Exported()
    """
    check(code, "TL107")
