"""Which torch a project declares. `1.13..2.1` is a range with both ends included, and `..` is no bound at all."""

from pathlib import Path

import pytest

from tests.command import write
from torchlint.workspace.declared_torch import DeclaredTorch
from torchlint.workspace.settings_lookup import SettingsLookup

pytestmark = pytest.mark.usefixtures("scratch")

POETRY = "[tool.poetry.dependencies]\ntorch = "
BARE = '[project]\ndependencies = ["torch"]\n'
WHEEL = "https://example.com/cu117/torch-1.13.1%2Bcu117-cp310-cp310-linux_x86_64.whl"
UV_LOCK = '[[package]]\nname = "torch"\nversion = "2.4.1+cpu"\n\n[[package]]\nname = "torchvision"\nversion = "0.19"\n'


def declared(files):
    write({".git/HEAD": "", **files})
    found = DeclaredTorch().for_folder(str(Path("src/package").absolute()))
    return "..".join(".".join(map(str, end or ())) for end in found[:2])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Torch[opt] >=2.1.2, <3", "2.1.."),
        ("torch (>=1.9,!=1.12.0,<=2.2.1)", "1.9..2.2"),
        ("torch>1.12  # not <2", "1.12.."),
        ("torch<2", "..1.13"),
        ("torch<2.4,!=2.0", "..2.3"),
        ("torch<2.4.1", "..2.4"),
        ("torch<2.4.0a0", "..2.3"),
        ("torch~=1.10", "1.10..1.13"),
        ("torch~=2.1.0", "2.1..2.1"),
        ("torch==2.2.*", "2.2..2.2"),
        ("torch==1.*", "1.0..1.13"),
        ("torch==2", "2.0..2.0"),
        ("torch>=1.7.*", "1.7.."),
        ("torch>=1.7.0+cu110", "1.7.."),
        ("# torch==1.0\ntorch==2.1.0+cu118 \\\n  --hash=sha256:00", "2.1..2.1"),
        ("torch==1.8.1 -f https://example.com/torch-2.0/", "1.8..1.8"),
        ("torch>=2.2; python_version>'3.11'\ntorch>=1.13; python_version<='3.11'", "1.13.."),
        ("torch>=2.4; python_version>'3.8'\ntorch<2; python_version<='3.8'", "1.13.."),
        (f"torch @ {WHEEL}", "1.13..1.13"),
        (f"{WHEEL} ; sys_platform == 'linux'", "1.13..1.13"),
        ("wheels/torch-2.0.1-cp310-none-any.whl", "2.0..2.0"),
        ("torch @ git+https://example.com/pytorch/pytorch.git@v2.1.0", "2.1..2.1"),
        ("torch @ file:///build/torch_1699/work", ".."),
        ("pytorch=1.7.1=py3.8_cuda11.0.221_0", "1.7..1.7"),
        ("torchvision==0.9\ntorch-geometric==1.4\ntorch_scatter==2.0\npytorch-lightning==1.5\nfunctorch==1.13", ".."),
        ("-f https://example.com/whl/torch-1.9.0+cu111.html\n--find-links https://example.com/torch-1.9.0.html", ".."),
        ("spconv @ https://example.com/torch-1.9.0/spconv-2.1-py3-none-any.whl", ".."),
        ("https://example.com/torch-1.9.0%2Bcu111/torch_scatter-2.0.8-py3-none-any.whl", ".."),
        ("-r missing\n-r \0\n-r requirements.txt\n-r .\ntorch==\ntorch>=" + "9" * 5000, ".."),
    ],
    ids=lambda value: ascii(value[:50]),
)
def test_a_line_for_pip(line, expected):
    assert declared({"requirements.txt": line}) == expected


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("pytorch=1.13.1", "1.13..1.13"),
        ("pytorch::pytorch==1.10", "1.10..1.10"),
        ("conda-forge/linux-64::pytorch-gpu>=1.8,<2", "1.8..1.13"),
        ("pytorch=1.12.1=py3.9_cuda11.3_cudnn8.3.2_0", "1.12..1.12"),
        ("pytorch >=1.12 3.9_cuda11.3", "1.12.."),
        ("pytorch 1.9.*", "1.9..1.9"),
        ("pytorch=2", "2.0.."),
        ("pytorch=1.11|1.12", "1.11..1.12"),
        ("pytorch[version='>=1.8',build=cuda11]", "1.8.."),
        ("pytorch=*=*cuda11.8*", ".."),
        ("pytorch::pytorch-cuda=11.8\n  - pytorch::torchvision=0.15\n  - pytorch-mutex=1.0", ".."),
        ("pip:\n    - torch==2.0.1+cu117", "2.0..2.0"),
        ("pip: [-r pins.txt]", "1.6..1.6"),
        ("[", ".."),
    ],
)
def test_an_entry_for_conda(entry, expected):
    environment = f"channels:\n  - pytorch\ndependencies:\n  - python=3.9\n  - {entry}\n"
    assert declared({"environment.yml": environment, "pins.txt": "torch==1.6"}) == expected


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ('"^1.10.1"', "1.10..1.13"),
        ('"~2.1"', "2.1..2.1"),
        ('"^2.4 | ^1.13"', "1.13.."),
        ('">=1.9 <2.1 || 2.3.0"', "1.9..2.3"),
        ('"< 2.4"', "..2.3"),
        ('"*"', ".."),
        ('[{version = "<3, >= 2.2"}, {version = "2.0.1"}]', "2.0.."),
        (f'{{url = "{WHEEL}"}}', "1.13..1.13"),
    ],
)
def test_a_constraint_for_poetry(constraint, expected):
    assert declared({"pyproject.toml": POETRY + constraint}) == expected


@pytest.mark.parametrize(
    "script",
    [
        'setup(install_requires=["numpy", "torch>=1.13"], description="torch 2.5 tools")',
        'NEEDS: list = ["numpy"]\nNEEDS += ["torch>=1.13"]\nsetuptools.setup(install_requires=NEEDS)',
        'needs = []\nif linux:\n    needs.append("torch>=1.13")\nsetup(install_requires=needs)',
        'setup(install_requires="""\n    numpy\n    torch>=1.13  # why\n""".split("\\n"))',
        'setup(extras_require={"pt": ["torch>=1.13"], "docs": ["torch==1.4"]})',
        'extras = {}\nextras["pt"] = ["torch>=1.13"]\nsetup(extras_require=extras)',
        'options = {"install_requires": ["torch>=1.13"]}\nsetup(**options)',
        'OLDEST = "1.13"\nsetup(install_requires=[f"torch>={OLDEST}"])',
        'OLDEST = "1.13"\nsetup(install_requires=["torch>=" + OLDEST])',
        'OLDEST = "1.13"\nsetup(install_requires=["torch>={}".format(OLDEST)])',
        'with open("deps/base.txt") as file:\n    needs = file.readlines()\nsetup(install_requires=needs)',
        'setup(install_requires=(Path(__file__).parent / "deps" / "base.txt").read_text().splitlines())',
        'def read(name):\n    return open(os.path.join(HERE, "deps", name))\nsetup(install_requires=read("base.txt"))',
        'def read(name="old"):\n    yield from open(f"deps/{name}.txt")\nsetup(install_requires=list(read("base")))',
        'def read(name="deps/base.txt"):\n    return open(name)\nsetup(install_requires=read())',
        '_all = ["numpy", "torch>=1.13"]\ntable = {name(line): line for line in _all}\n'
        'def pick(*names):\n    return [table[name] for name in names]\nsetup(extras_require={"pt": pick("torch")})',
        'open("ran", "w")\nunused = ["torch==1.0"]\nsetup(install_requires=["torch>=1.13"])',
    ],
)
def test_a_setup_script(script):
    assert declared({"setup.py": script, "deps/base.txt": "torch>=1.13", "deps/old.txt": "torch==1.0"}) == "1.13.."
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project.optional-dependencies]\na = ["torch==2.4.0"]'),
        ("pyproject.toml", '[dependency-groups]\na = [{include-group = "b"}, "torch==2.4.*"]'),
        ("pyproject.toml", '[tool.poetry.group.train.dependencies]\nTorch = "2.4.1"'),
        ("pyproject.toml", '[tool.poetry.dev-dependencies]\ntorch = "2.4.1"'),
        ("pyproject.toml", '[tool.setuptools.dynamic]\ndependencies = {file = ["deps/base.txt"]}'),
        ("pyproject.toml", '[tool.setuptools.dynamic.optional-dependencies]\npt = {file = "deps/base.txt"}'),
        ("pyproject.toml", '[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["deps/base.txt"]'),
        ("pyproject.toml", '[tool.pixi.feature.gpu.target.linux-64.dependencies]\npytorch = "2.4.*"'),
        ("pyproject.toml", BARE + '[tool.uv]\nconstraint-dependencies = ["torch==2.4.0"]'),
        ("setup.cfg", "[options]\ninstall_requires =\n  numpy\n  torch==2.4  # 50%\n"),
        ("setup.cfg", "[options]\ninstall_requires = file: deps/base.txt\n"),
        ("setup.cfg", "[options.extras_require]\npt = numpy; torch==2.4\n"),
        ("requirements.txt", "-r deps/base.txt"),
        ("requirements.txt", "-c deps/base.txt\ntorch>=1.9"),
        ("requirements.txt", "--constraint=deps/base.txt\ntorchvision"),
        ("requirements.txt", "torch==2.4".encode("utf-16")),
        ("requirements.in", "torch==2.4"),
        ("requirements/cuda.txt", "torch==2.4"),
        ("gpu-requirements.txt", "torch==2.4"),
        ("constraints.txt", "torch==2.4"),
        ("Pipfile", '[packages]\ntorch = {version = "==2.4.0", index = "pytorch"}'),
        ("pixi.toml", '[pypi-dependencies]\ntorch = "==2.4.0"'),
        ("painter.yaml", "dependencies: [pytorch=2.4]"),
        ("envs/gpu.yml", "dependencies: [pytorch=2.4]"),
        ("recipe/meta.yaml", '{% set v = "2.4" %}\nname: {{ name }}\nrequirements:\n  run:\n    - pytorch {{ v }}'),
        ("cog.yaml", "build:\n  python_packages: [torch==2.4.0]"),
        ("uv.lock", UV_LOCK),
        ("pdm.lock", UV_LOCK.replace("\n", "\r\n")),
        ("pylock.toml", UV_LOCK.replace("package", "packages")),
        ("poetry.lock", '[[package]]\nname = "torch"\noptional = false\nversion = "2.4.0"\n'),
        ("Pipfile.lock", '{"default": {"torch": {"hashes": ["sha256:00"], "version": "==2.4.0"}}}'),
        ("pixi.lock", "- conda: https://example.com/pytorch-cuda-12.1-h0.conda\n- conda: a/pytorch-2.4.0-h0.conda"),
    ],
)
def test_each_kind_of_file(name, text):
    assert declared({name: text, "deps/base.txt": "torch==2.4.0"}) == "2.4..2.4"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": '[project]\ndependencies = ["torch>=2"]', "requirements.txt": "torch==2.8.0"}, "2.0.."),
        ({"pyproject.toml": '[project]\ndependencies = ["torch>=2"]', "uv.lock": UV_LOCK}, "2.0.."),
        ({"pyproject.toml": '[project]\ndependencies = ["torch<2.2"]', "uv.lock": UV_LOCK}, "..2.1"),
        ({"pyproject.toml": '[project.optional-dependencies]\na = ["torch>=2.4"]\nb = ["torch~=2.10"]'}, "2.4.."),
        ({"pyproject.toml": BARE, "requirements.txt": "torch==2.8.0"}, "2.8..2.8"),
        ({"pyproject.toml": BARE, "uv.lock": UV_LOCK}, "2.4..2.4"),
        ({"pyproject.toml": BARE + '[dependency-groups]\ndocs = ["torch>=2.6"]'}, ".."),
        ({"pyproject.toml": BARE + '[project.optional-dependencies]\nfast = ["torch>=2.6"]'}, ".."),
        ({"pyproject.toml": '[dependency-groups]\na = ["torch>=2.6"]', "requirements.txt": "torch>=1.13"}, "1.13.."),
        ({"setup.py": 'setup(extras_require={"a": ["torch>=2"]})', "requirements.txt": "torch==2.8"}, "2.0.."),
        ({"requirements.txt": "torch", "requirements-docs.txt": "torch==2.8"}, ".."),
        ({"requirements.txt": "torch>=2.3", "requirements-old.txt": "torch==1.8"}, "2.3.."),
        ({"requirements.txt": "torch==2.3", "environment.yml": "dependencies: [pytorch=1.8]"}, "1.8..2.3"),
        ({"requirements-gpu.txt": "torch>=2.3", "requirements_cpu.txt": "torch>=2.1"}, "2.1.."),
        ({"requirements.txt": "torch>=1.9", "src/requirements.txt": "torch>=2.2"}, "2.2.."),
        ({"requirements.txt": "torch>=1.9", "src/requirements.txt": "torch"}, "1.9.."),
        ({"requirements.txt": "torch>=1.9", "src/requirements.txt": "torch<2"}, "1.9..1.13"),
        ({"requirements.txt": "torch>=1.9", "src/.git": ""}, ".."),
    ],
)
def test_which_declaration_counts(files, expected):
    assert declared(files) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "torch = [", "setup.cfg": "torch require", "requirements.txt/x": ""},
        {"pyproject.toml": "project = 'torch'\ndependency-groups = 3\n[tool]\npoetry = [1]\npixi = {feature = 2}"},
        {"setup.py": "print 'torch'", "Pipfile": "torch = 1", "environment.yml": "dependencies: {pip: 3}"},
        {"setup.py": "a = 'x'\n" + "a = a + a\n" * 50 + "setup(install_requires=a)"},
        {"setup.py": "setup(install_requires=" + "a + " * 5000 + "a)"},
    ],
)
def test_what_cannot_be_read_is_skipped(files):
    assert declared({**files, "uv.lock": UV_LOCK}) == "2.4..2.4"


def test_the_settings_hold_both_ends_and_the_file():
    write({".git/HEAD": "", "requirements.txt": "torch\n-c pins.txt", "pins.txt": "torch>=1.12,<2.1"})
    consulted = []
    settings = SettingsLookup(on_read=consulted.append).for_file(str(Path("model.py").absolute()))
    assert (settings.target_torch, settings.newest_torch) == ((1, 12), (2, 0))
    assert settings.torch_source == str(Path("pins.txt").absolute())
    assert settings.torch_source in consulted


@pytest.mark.parametrize(("listed", "oldest"), [('["torch==1.12"]', (1, 12)), ('["torch"]', (2, 4)), ("[", (2, 4))])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_script_speaks_for_itself_alone(listed, oldest, line_end):
    script = f"#!/usr/bin/env python\n# /// script\n#\n# dependencies = {listed}\n# ///\n".replace("\n", line_end)
    write({".git/HEAD": "", "requirements.txt": "torch>=2.4", "script.py": script, "model.py": ""})
    lookup = SettingsLookup()
    targets = [lookup.for_file(str(Path(name).absolute())).target_torch for name in ("script.py", "model.py")]
    assert targets == [oldest, (2, 4)]
