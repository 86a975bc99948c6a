import json

import pytest

from tests.command import (
    BUG,
    FIXED,
    MODEL,
    findings,
    found,
    notebook,
    read,
    torchlint,
    write,
)
from torchlint.source.documents import Document
from torchlint.source.notebooks import NotebookFile

pytestmark = pytest.mark.usefixtures("scratch")

MARKDOWN = {"cell_type": "markdown", "source": [BUG]}


def located(*args):
    return [(one["code"], one["cell"], one["location"]["row"]) for one in findings(*args)]


def test_names_are_shared_and_a_broken_cell_costs_only_itself():
    header, _, body = MODEL.partition("\n\n")
    write({"n.ipynb": notebook(MARKDOWN, header, "x = (\n", body, "'''", BUG)})
    assert located() == [("TL001", 3, 1), ("TL202", 4, 3), ("TL001", 5, 1), ("TL401", 6, 1)]
    assert "--> n.ipynb:cell 6:1:8" in torchlint().out
    assert f"+++ n.ipynb:cell 6\n@@ -1,2 +1,2 @@\n-{BUG}+{FIXED}" in torchlint("--diff").out


@pytest.mark.parametrize(
    "before",
    [
        "%matplotlib inline",
        "!pip install 'a(\\\n  b",
        "!echo '''",
        "%env X=a is 'b'",
        "files = !ls (",
        "a, b = %magic x",
        "d['k'] = !ls",
        "for i in x:\n    !echo {i}  # it's",
        "torch.load?\n??torch\nnp.*load*?",
        "pip install torch==2.1",
        "cd ../data\nls -la\ncd /tmp\npwd",
        ",f a b\n;f a\n/f a",
        "%%time",
        "%%capture\n%%time",
        "#@title Set-up\n%%capture",
        "names: list[str] | None = !ls",
        "if x: y = !ls",
        "uv pip install torch\nmamba install -y numpy\nmicromamba install scipy",
        "%time for a in b: f(a)\n%timeit -n $n f()\n%time %run a.py",
        '!cp \'a b\' "c\n!echo f\'{\n!echo """',
        'y = f"{x=!r}"',
        "y = 1 + \\\r\n  2\r\n!ls\r",
        "\n%%capture --no-stderr out",
        "%time y = f(1)",
        "%time y = f(",
        "y = (1\n% 2\n!= 3)",
        "y = '''\n%a\n'''",
        "time = 1\nrun (2)\ncat -= 1\nls if y else z",
        "await f()",
    ],
)
def test_magics(before):
    write({"n.ipynb": notebook(f"{before}\n{BUG}")})
    assert located() == [("TL401", 1, before.count("\n") + 2)]
    torchlint("--fix")
    assert read("n.ipynb") == notebook(f"{before}\n{FIXED}")


@pytest.mark.parametrize(
    ("cell", "after"),
    [
        (f"  x = 1\n  {BUG}", f"  x = 1\n  {FIXED}"),
        (f"%time {BUG}", f"%time {FIXED}"),
        (f"%timeit -n 5 -r3 f({BUG[7:-1]})", f"%timeit -n 5 -r3 f({FIXED[7:-1]})"),
        (f"y = %time f({BUG[7:-1]})", f"y = %time f({FIXED[7:-1]})"),
        (f"%%timeit\n{BUG}", f"%%timeit\n{FIXED}"),
        (f"%%python3\n{BUG}", f"%%python3\n{FIXED}"),
        (f"time -(1), {BUG[7:]}", f"time -(1), {FIXED[7:]}"),
        (f">>> if x:\n...     {BUG}", None),
    ],
)
def test_cells_that_ipython_tidies(cell, after):
    write({"n.ipynb": notebook(cell)})
    assert [code for code, *_ in located()] == ["TL401"]
    torchlint("--fix")
    assert read("n.ipynb") == notebook(after or cell)


def test_other_languages_are_skipped():
    sql = {"cell_type": "code", "metadata": {"vscode": {"languageId": "sql"}}, "source": "SELECT *"}
    write({"a.ipynb": notebook(f"%%bash\n{BUG}(", sql), "r.ipynb": notebook("x <- (", kernelspec={"language": "R"})})
    write({"stacked.ipynb": notebook("%%capture\n%%bash\napt-get install -y ffmpeg", "# Colab\n%%shell\necho $A")})
    write({"empty.ipynb": "", "none.ipynb": notebook()})
    assert located() == []


@pytest.mark.parametrize(
    "source",
    [
        r'"s = \"\u00e9\/é\ud83d\ude00\"\nx = a is \"\u003c\""',
        r'[ "s = 1\n" ,"", "x = a ", "is \"\u003C\"\r\n"' + "\r\n]",
    ],
)
def test_a_fix_changes_only_the_edited_characters(source):
    text = '\ufeff{"metadata":{"n":1.0E5,"source":"a is \\"b\\""},\r\n"cells":[{"source" : %s,"cell_type":"code"}]}'
    write({"n.ipynb": text % source})
    assert torchlint("--fix").status == 0
    assert read("n.ipynb") == text % source.replace("is ", "== ")


def test_a_fix_that_adds_lines_keeps_the_layout_of_the_list():
    file = NotebookFile(notebook("a\nb", MARKDOWN, "c").encode())
    assert file.encode(Document.notebook({1: "x\na\nb\ny", 3: "c"})).decode() == notebook("x\na\nb\ny", MARKDOWN, "c")


def test_outputs_do_not_count_towards_the_size_limit():
    cell = {"cell_type": "code", "source": BUG, "outputs": ["x" * 5000]}
    write({"a.ipynb": notebook(cell), "b.ipynb": notebook(BUG * 50), "torchlint.toml": "max-file-size = 1000"})
    assert found() == ["a.ipynb:1 TL401", "b.ipynb:1 TL001"]


def test_a_comment_does_not_reach_into_the_next_cell():
    write({"n.ipynb": notebook("# torchlint: ignore[TL401]", BUG, f"# torchlint: ignore[TL401]\n{BUG}")})
    assert located("--extend-select", "TL002") == [("TL002", 1, 1), ("TL401", 2, 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cells": [', "not valid JSON"),
        ("[]", "no list of `cells`"),
        ("[" * 300_000, "JSON"),
        (b"\xff", "not valid UTF-8"),
        (json.dumps({"worksheets": []}), "version 3"),
        (json.dumps({"cells": [1]}), "Cell 1 has no `cell_type`"),
        (notebook({"cell_type": "code", "source": [1]}), "is not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_notebook_is_one_finding(content, cause):
    write({"n.ipynb": content})
    (finding,) = findings()
    assert finding["code"] == "TL001"
    assert cause in finding["message"]


@pytest.mark.parametrize(
    ("metadata", "is_python"),
    [
        ({"kernelspec": {"name": "ir", "display_name": "R"}}, False),
        ({"kernelspec": {"name": "julia-1.10"}}, False),
        ({"jupytext": {"main_language": "julia"}}, False),
        ({"language_info": {"file_extension": ".scala"}}, False),
        ({"kernelspec": {"name": "iris-env"}}, True),
        ({"kernelspec": {"name": "julia", "language": "python"}}, True),
    ],
)
def test_the_language_of_a_kernel_that_does_not_state_it(metadata, is_python):
    write({"n.ipynb": notebook(BUG, **metadata)})
    assert bool(located()) == is_python


@pytest.mark.parametrize("magic", ["%time", "%timeit -n1 -r 1", "%prun -q", "time", "_ = %time"])
def test_a_call_under_a_magic_is_made(magic):
    start = "import torch\nnet = torch.nn.Linear(2, 2)\nopt = torch.optim.SGD(net.parameters(), lr=0.1)"
    loop = "for x in data:\n    {}\n    net(x).sum().backward()\n    opt.step()"
    write({"a.ipynb": notebook(start, loop.format(f"{magic} opt.zero_grad()"))})
    write({"b.ipynb": notebook(start, loop.format(f"{magic} print(x)"))})
    assert [line.partition(":")[0] for line in found("--select", "TL606")] == ["b.ipynb"]


def test_a_result_that_is_only_timed_is_not_discarded():
    write({"n.ipynb": notebook("import torch\nx = torch.ones(2)\n%timeit x.clamp(min=0)\nx.clamp(min=0)\nprint(x)")})
    assert located() == [("TL404", 1, 4)]


@pytest.mark.parametrize(
    ("magic", "sees_kernel", "binds"),
    [("%%time", True, True), ("%%timeit", True, False), ("%%capture\n%%python3", False, False)],
)
def test_which_names_a_cell_shares_with_the_kernel(magic, sees_kernel, binds):
    use = "y = torch.symeig(x)"
    write({"a.ipynb": notebook("import torch", f"{magic}\n{use}")})
    write({"b.ipynb": notebook(f"{magic}\nimport torch as th", use.replace("torch", "th"))})
    write({"c.ipynb": notebook(f"{magic}\nimport torch\n{use}")})
    assert [bool(located(f"{name}.ipynb")) for name in "abc"] == [sees_kernel, binds, True]


@pytest.mark.parametrize("magic", ["%%python3", "%%pypy", "%%timeit", "%%script python"])
@pytest.mark.parametrize("module", ["os", "torch"])
def test_a_fix_does_not_import_through_a_cell_that_keeps_its_names(magic, module):
    other = f"{magic}\nimport {module}\nprint({module})"
    write({"n.ipynb": notebook(other, "from torch.cuda.amp import autocast", "with autocast():\n    pass")})
    torchlint("--fix", "--target-torch", "2.6")
    first, imports, use = ("".join(cell["source"]) for cell in json.loads(read("n.ipynb"))["cells"])
    assert first == other
    assert '"cuda"' in use
    assert "import torch" in imports or "from torch.amp import autocast" in imports


def test_a_comment_for_the_file_reaches_a_cell_that_runs_elsewhere():
    write({"n.ipynb": notebook("# torchlint: file-ignore[TL401]", f"%%python3\n{BUG}")})
    assert located("--extend-select", "TL002") == []
