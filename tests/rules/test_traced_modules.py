"""TL301 for modules that don't own all their weights, and for the tracers beside `torch.jit.trace`."""

import textwrap

import pytest

from tests.linting import check, failure_of, fix, lint
from tests.rules.test_traced_closure import PRELUDE, SAVES, program, table

# Writing the file needs the onnx package. The trace comes before that.
ONNX = """
import io, unittest
with unittest.TestCase().assertRaisesRegex(Exception, "onnx is not installed"):
    torch.onnx.export(SUBJECT, (x,), io.BytesIO(), dynamo=False)
"""


def outer(init, forward, rest="TRACE(Outer())", parameters=""):
    """A module with a layer of its own, which a wrapper must not lose."""
    return (
        "class Plain:\n    def __init__(self):\n        self.net = Net()\n"
        "    def run(self, x):\n        return self.net(x)\n"
        f"class Outer(nn.Module):\n    def __init__(self{parameters}):\n        super().__init__()\n"
        f"        self.own = nn.Linear(3, 3)\n{textwrap.indent(init, ' ' * 8)}\n"
        f"    def forward(self, x):\n        x = self.own(x)\n{textwrap.indent(forward, ' ' * 8)}\n{rest}"
    )


OWNING = "class Owning(nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.net = model\n"
BUILDER = "def build(kind, **options):\n    return kind(**options)\n"


@table(
    named_module=outer("", "return model(x)", "net = Outer()\nTRACE(net)"),
    bound_forward=outer("", "return model(x)", "net = Outer()\nTRACE(net.forward)"),
    borrowed=outer("self.encode = model.encode", "return self.encode(x)"),
    borrowed_from_argument=outer("self.encode = net.encode", "return self.encode(x)", "TRACE(Outer(model))", ", net"),
    one_of_two_instances=outer("self.f = f", "return self.f(x)", "Outer(Net())\nTRACE(Outer(model.encode))", ", f"),
    given_a_lambda=outer("self.f = f", "return self.f(x)", "Outer(Net())\nTRACE(Outer(lambda t: model(t)))", ", f"),
    stored_as_forward="""
        class Outer(nn.Module):
            def __init__(self, net):
                super().__init__()
                self.forward = net.encode
        TRACE(Outer(model))""",
    plain_object=outer("self.plain = Plain()", "return self.plain.net(x)"),
    plain_method=outer("self.plain = Plain()", "return self.plain.run(x)"),
    plain_argument=outer("self.plain = plain", "return self.plain.net(x)", "TRACE(Outer(Plain()))", ", plain"),
    plain_list=outer("self.blocks = [Net(), Net()]", "for block in self.blocks:\n    x = block(x)\nreturn x"),
    plain_dict=outer("self.heads = {'a': Net()}", "return self.heads['a'](x)"),
    hidden_argument=outer("self.hidden = [net]", "return self.hidden[0](x)", "TRACE(Outer(model))", ", net"),
    stored_lambda=outer("self.step = lambda t: model(t)", "return self.step(x)"),
    owned_by_another=OWNING + outer("", "return model(x)", "spare = Owning()\nTRACE(Outer())"),
    optimised=outer("", "return model(x)", "opt = torch.optim.SGD(model.parameters(), lr=1)\nTRACE(Outer())"),
    only_a_copy_owned=outer("self.twin = copy.deepcopy(model)", "return model(self.twin(x))"),
    global_in_submodule=outer("", "return model(x)", "TRACE(nn.Sequential(nn.ReLU(), Outer()))"),
    builder=BUILDER + "model = build(Net)",
    builder_of_the_module=BUILDER + outer("", "return model(x)", "TRACE(build(Outer))"),
    table_of_classes="KINDS = {'a': Net, 'b': Net}\ndef build(name):\n    return KINDS[name]()\nmodel = build('a')",
    trace_module=outer("", "return model(x)", "traced = torch.jit.trace_module(Outer(), {'forward': x})"),
    other_method="""
        class Outer(nn.Module):
            def embed(self, x):
                return model(x)
        inputs = {"embed": x}
        traced = torch.jit.trace_module(Outer(), inputs)
        traced.embed(x)""",
    function_for_trace_module="traced = torch.jit.trace_module(lambda x: model(x), {'forward': x})",
)
def test_fails_is_reported_and_works_once_fixed(code):
    source = program(code)
    assert lint(source, "TL301")
    assert failure_of(source)
    fixed = fix(source, "TL301", unsafe=False)
    assert not lint(fixed, "TL301"), fixed
    assert failure_of(fixed + SAVES) is None, fixed


@table(
    list_in_submodule=outer("self.blocks = [Net()]", "return self.blocks[0](x)", "TRACE(nn.Sequential(Outer()))"),
    loose_tensor=outer("self.gain = torch.ones(3, requires_grad=True)", "return x * self.gain"),
    borrowed_from_unnamed=outer("self.encode = Net().encode", "return self.encode(x)"),
)
def test_fails_and_has_no_fix(code):
    source = program(code)
    (found,) = lint(source, "TL301")
    assert found.fix is None
    assert "requires grad as a constant" in failure_of(source)


@table(
    list_of_attributes=outer("self.stages = [self.own]", "return self.stages[0](x)"),
    added_from_list=outer(
        "self.nets = [Net()]\nfor i, net in enumerate(self.nets):\n    self.add_module(str(i), net)",
        "return self.nets[0](x)",
    ),
    set_by_name=outer("net = Net()\nsetattr(self, 'n' + 'et', net)\nself.nets = [net]", "return self.nets[0](x)"),
    into_modules=outer("self.nets = [Net()]\nself._modules['net'] = self.nets[0]", "return self.nets[0](x)"),
    list_then_container=outer("self.nets = [Net()]\nself.all = nn.Sequential(*self.nets)", "return self.nets[0](x)"),
    appended=outer("self.all = nn.ModuleList()\nself.all.append(model)", "return model(x)"),
    plain_and_registered=outer("self.plain = Plain()\nself.net = self.plain.net", "return self.plain.run(x)"),
    own_bound_method=outer("self.net = Net()\nself.encode = self.net.encode", "return self.encode(x)"),
    owned_by_a_submodule=OWNING + outer("self.spare = Owning()", "return model(x)"),
    set_from_outside=outer("", "return model(x)", "net = Outer()\nnet.extra = model\nTRACE(net)"),
    added_from_outside=outer("", "return model(x)", "net = Outer()\nnet.add_module('extra', model)\nTRACE(net)"),
    part_registered=outer("self.head = model.head", "return model.head(x)"),
    whole_registered=outer("self.net = model", "return model.head(x)"),
    children_registered=outer("self.parts = nn.Sequential(*list(model.children()))", "return model(x)"),
    given_to_the_base="""
        class Outer(nn.Sequential):
            def __init__(self):
                super().__init__(model)
            def forward(self, x):
                return model(x)
        TRACE(Outer())""",
    hidden_and_frozen=outer("self.hidden = [Net().requires_grad_(False)]", "return self.hidden[0](x)"),
    made_while_tracing=outer("", "self.nets = [nn.Linear(3, 3)]\nreturn self.nets[0](x)"),
    state_made_while_tracing=outer("", "self.h = torch.zeros(3, requires_grad=True)\nreturn x + self.h"),
    parameter_or_not=outer("self.w = nn.Parameter(torch.ones(3)) if x.dim() else torch.ones(3)", "return x * self.w"),
    thawed_buffer=outer("self.register_buffer('b', torch.ones(3))\nself.requires_grad_(True)", "return x * self.b"),
    list_of_parameters=outer("self.ws = list(self.own.parameters())", "return x * self.ws[1]"),
    option_left_out="""
        class Outer(nn.Module):
            def forward(self, x, target=None, distil=False):
                x = x if target is None else model(target)
                return model(x) if distil else x
        TRACE(Outer())""",
    the_other_instance=outer("self.f = f", "return self.f(x)", "Outer(model.encode)\nTRACE(Outer(torch.relu))", ", f"),
    method_not_traced=outer("", "return model(x)", "torch.jit.trace_module(model, {'encode': x})"),
)
def test_works_and_is_not_reported(code):
    source = program(code)
    assert not lint(source, "TL301")
    assert failure_of(source) is None


@pytest.mark.parametrize("subject", ["Outer()", "lambda x: x * 2", "model.forward", "model.encode"])
def test_the_tracing_onnx_exporter(subject):
    source = PRELUDE + outer("", "return model(x)", ONNX.replace("SUBJECT", subject))
    assert lint(source, "TL301") and failure_of(source)
    assert not lint(source.replace("dynamo=False", "dynamo=True"), "TL301")
    fixed = fix(source, "TL301")
    assert not lint(fixed, "TL301")
    assert failure_of(fixed) is None, fixed


def test_tracers_of_other_libraries():
    code = outer(
        "",
        "return model(x)",
        textwrap.dedent("""
        import networkx, torch_neuronx
        from torch.utils.tensorboard import SummaryWriter
        SummaryWriter().add_graph(Outer(), x)  # expect: TL301
        SummaryWriter().add_graph(model.encode, x)  # expect: TL301
        SummaryWriter().add_graph(model, x)
        SummaryWriter().add_graph(torch.jit.trace(model, x), [])
        def log(logger):
            logger.experiment.add_graph(Outer(), input_to_model=x)  # expect: TL301
            logger.add_graph(lambda x: model(x), x)
        networkx.Atlas().add_graph(Outer(), x)
        torch_neuronx.trace(lambda x: model(x), x)  # expect: TL301
        torch.neuron.trace(Outer(), example_inputs=x)  # expect: TL301
        torch_neuronx.trace(functools.partial(torch.softmax, dim=0), x)
        torch_neuronx.trace(model, x)"""),
    )
    check(PRELUDE + code, "TL301")


@pytest.mark.parametrize(
    ("made", "use", "is_reported"),
    [
        ("diffusers.StableDiffusionPipeline.from_pretrained('a').to('cpu')", "self.tool.unet(x)", True),
        ("transformers.pipeline('fill-mask')", "self.tool.model(x)", True),
        ("stable_baselines3.PPO.load('a')", "self.tool.policy(x)", True),
        ("transformers.pipeline('fill-mask')", "self.tool.tokenizer(x)", False),
        ("transformers.pipeline('fill-mask').model", "self.tool(x)", False),
        ("zoo.Tool()", "self.tool.model(x)", False),
    ],
)
def test_plain_objects_of_libraries(made, use, is_reported):
    code = outer(
        f"self.tool = {made}", f"return {use}", "torch.jit.trace(Outer(), x)" + "  # expect: TL301" * is_reported
    )
    check(f"import diffusers, stable_baselines3, transformers, zoo\n{PRELUDE}{code}", "TL301")


@pytest.mark.parametrize(
    ("use", "is_reported"),
    [
        ("net.load_state_dict(state)", True),
        ("torch.optim.SGD(net.parameters())", True),
        ("for p in net.parameters():\n    p.requires_grad = False", False),
        ("net.eval()", False),
    ],
)
def test_a_model_from_a_builder_that_cannot_be_read(use, is_reported):
    trace = "torch.jit.trace(lambda x: net(x), example)" + "  # expect: TL301" * is_reported
    found = check(f"import torch, zoo\nnet = zoo.build(config)\n{use}\n{trace}", "TL301")
    assert all(finding.severity == "warning" for finding in found)


@pytest.mark.parametrize("builder", ["getattr(models, name)", "models.__dict__[name]"])
def test_an_architecture_that_is_looked_up_by_name(builder):
    imports = "import torch\nfrom torchvision import models"
    check(f"{imports}\nnet = {builder}()\ntorch.jit.trace(lambda x: net(x), example)  # expect: TL301", "TL301")


def test_classes_in_other_files(tmp_path):
    borrowing = outer("self.encode = net.encode\nself.plain = Plain()", "return self.encode(x)", "", ", net")
    holding = outer("self.plain = Plain()", "return self.plain.net(x)", "").replace("Outer", "Holding")
    (tmp_path / "nets.py").write_text(PRELUDE + borrowing)
    (tmp_path / "holding.py").write_text(PRELUDE + holding)
    code = """
        import torch
        from holding import Holding
        from nets import Net, Outer
        net, x = Net(), torch.ones(3)
        torch.jit.trace(Outer(net), x)  # expect: TL301
        torch.jit.trace(Holding(), x)  # expect: TL301
    """
    check(code, "TL301", tmp_path / "export.py")
    fixed = fix(textwrap.dedent(code), "TL301", tmp_path / "export.py")
    assert not lint(fixed, "TL301", tmp_path / "export.py"), fixed
    assert failure_of(f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n{fixed}") is None, fixed
