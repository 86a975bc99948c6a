import libcst as cst

from torchlint.authoring import Related, Rule, SemanticModel, Severity, selectors
from torchlint.knowledge import capture
from torchlint.syntax import nodes
from torchlint_rules.capture._captured_code import elsewhere
from torchlint_rules.capture._traced import Traced, TracedForm, untraceable
from torchlint_rules.capture._wrapper_fixes import WrapperFixes

_FORMS = {
    TracedForm.FUNCTION: "a function",
    TracedForm.FORWARD: "a method",
    TracedForm.MODULE_METHOD: "a module's method other than `forward`",
    TracedForm.PARTIAL: "a `functools.partial`",
    TracedForm.CALLABLE_OBJECT: "a callable object but no module",
}
_TRACERS = (capture.TRACE, capture.TRACE_MODULE, capture.ONNX_EXPORT, capture.NEURON_TRACERS)


class TracedClosure(Rule):
    """A trace of a function or module that uses a model's weights without owning them.

    ## Why it matters

    The tracer knows the weights of the module that it is given, and no others. A function that reaches a model through
    a global, an enclosing variable, a default argument or `self` would need those weights as constants, and fails:

    ```text
    RuntimeError: Cannot insert a Tensor that requires grad as a constant. Consider making it a parameter or input, or
    detaching the gradient
    ```

    `model.eval()`, `torch.no_grad()` and a `.detach()` inside the function don't help.

    A module fails in the same way if it, or a submodule, uses weights that it doesn't register: those of a global, of
    a layer in a plain list or dict, of a model inside a plain object or a library's pipeline, or of another module
    whose bound method it keeps.

    Some callables fail whatever their weights are: a `functools.partial` or another callable object, a module's method
    other than `forward`, and a function that calls a scripted module.

    ```text
    RuntimeError: Could not get name of python class object
    AttributeError: trace doesn't support compiling individual module's functions. Please use trace_module
    RuntimeError: Tried to trace <...> but it is not part of the active trace.
    ```

    | Tracer | Takes |
    |---|---|
    | `torch.jit.trace` | A module, its `forward` or a function |
    | `torch.jit.trace_module`, TensorBoard's `add_graph` | Only a module |
    | `torch.onnx.export`, with `dynamo=False` or before torch 2.9 | Only a module |
    | `torch_neuron.trace`, and `torch_neuronx.trace` for XLA | Any callable. A warning, as it rests on users' reports |

    It is a warning too where a library builds the model, and only its use shows that it has weights.

    ## Example

    ```python
    model = BertModel.from_pretrained("bert-base-uncased").eval()

    def embed(ids):
        return model(ids)[0]

    traced = torch.jit.trace(embed, example)
    ```

    Use instead:

    ```python
    class Embed(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, ids):
            return self.model(ids)[0]

    traced = torch.jit.trace(Embed(model), example)
    ```

    ## Not reported

    Weights that the traced module may have registered in any way, a model that is frozen with `requires_grad_(False)`,
    in a loop or through `apply`, one without parameters or of which nothing is known, and a function that reads only
    settings, a dtype or a device.

    ## Fix safety

    The fix adds a small module that registers what the callable uses and has its signature, and traces that. It is
    safe, since the call failed before, and it never freezes the model. The result is a `ScriptModule`, whose
    `state_dict` keys start with the name of the attribute.

    It is unsafe where the code catches the failure. It is also unsafe when the result is stored or returned and the
    model may have been frozen out of sight: that trace worked, and a module in its place adds keys to checkpoints.

    There is no fix for a tensor that requires grad but is no `nn.Parameter`, or for a model that can't be named where
    the trace is made, such as a layer in a submodule's list. TL501 repairs that list.
    """

    code = "TL301"
    help = "Trace an `nn.Module` that has the model as an attribute"
    starts_from = selectors.calls_to(*_TRACERS) | selectors.method_calls(capture.ADD_GRAPH)

    def visit_Call(self, node: cst.Call) -> None:
        traced = untraceable(self.model, node)
        if traced is None:
            return
        blamed = traced.blamed
        is_loose_tensor = blamed and blamed.values.tensor and not blamed.values.tensor.is_parameter
        is_presumed = blamed and blamed.is_presumed and not traced.is_refused
        self.report(
            traced.subject,
            self._message(traced),
            self.model.analysis(WrapperFixes).for_trace(traced),
            *(self._related(traced.referents.model.file_of(use), use) for use in (blamed.blames[:1] if blamed else ())),
            help="Pass the tensor as an input, or detach it before the trace" if is_loose_tensor else None,
            severity=Severity.WARNING
            if is_presumed or traced.capture.site.qualified in capture.NEURON_TRACERS
            else None,
        )

    def _related(self, home: SemanticModel, use: cst.BaseExpression) -> Related:
        message = "it is used here"
        return self.related(use, message) if self.tree.has(use) else elsewhere(home, use, message)

    def _message(self, traced: Traced) -> str:
        name = nodes.dotted(traced.subject)
        if traced.is_refused:
            tracer = traced.capture.site.qualified.removeprefix("torch.utils.tensorboard.")
            return f"{f'`{name}`' if name else 'This'} is {_FORMS[traced.form]}, which `{tracer}` refuses"
        assert traced.blamed is not None
        subject = f"`{name}`" if name else "This module" if traced.form is TracedForm.MODULE else "This function"
        held = nodes.dotted(traced.blamed.node)
        held = f"`{held}`" if held else "a default argument"
        if traced.blamed.is_scripted:
            return f"{subject} calls the scripted module {held} without owning it, so the trace fails"
        if traced.capture.site.qualified in capture.NEURON_TRACERS:
            return f"{subject} uses {held} without owning it, so Neuron's tracer can't take its weights"
        return f"{subject} uses {held} without owning it, so the trace fails on a tensor that requires grad"
