import libcst as cst

from torchlint.authoring import Rule, Severity, selectors

_LOADER = "torch.utils.data.DataLoader"
_WORKERS_POSITION = 5


class LoaderWithoutWorkers(Rule):
    """A `DataLoader` that has no worker processes.

    ## Why it matters

    With `num_workers=0`, the default, each batch is read and decoded in the training process while the GPU waits.
    Nothing fails, and an epoch can take several times as long. It is the right choice for data that is already in
    memory, which is why this rule is opt-in.

    ## Example

    ```python
    loader = DataLoader(images, batch_size=64)
    ```

    Use instead:

    ```python
    loader = DataLoader(images, batch_size=64, num_workers=4)
    ```

    ## Not reported

    A number of workers that is no constant or may come from `**kwargs`, and a `TensorDataset`, which is in memory.

    ## Fix safety

    There is no fix: the right number depends on the machine, and workers may need the dataset to be picklable.
    """

    code = "TL708"
    help = "Pass `num_workers`, so that batches are loaded while the model runs"
    severity = Severity.WARNING
    opt_in = True
    aliases = ("TOR401",)
    starts_from = selectors.calls_to(_LOADER)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _LOADER)
        if call is None:
            return
        workers, dataset = call.value("num_workers", _WORKERS_POSITION), call.value("dataset", 0)
        if not call.omits("num_workers", _WORKERS_POSITION) and self.model.flow.literal(workers) != 0:
            return
        sources = [source.node for source in self.model.flow.sources(dataset)] if dataset else []
        if not any(self.model.file_of(made).call_to(made, "torch.utils.data.TensorDataset") for made in sources):
            self.report(node, f"`{call.name}` has no workers, so the model waits while each batch is loaded")
