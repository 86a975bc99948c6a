import libcst as cst

from torchlint.api import Fix, Rule, Severity, calls_to

DOWNLOADS = ("huggingface_hub.hf_hub_download", "gdown.download", "wget.download")


class DownloadedPickle(Rule):
    """A downloaded checkpoint that is loaded without `weights_only=True`.

    ## Why it matters

    A checkpoint is a pickle, so whoever can change the download can run code on our machines. We spell the argument
    out, because before torch 2.6 its default is False.

    ## Fix safety

    The fix is unsafe: a checkpoint that holds more than tensors and plain data stops loading.
    """

    code = "ACME101"
    severity = Severity.ERROR
    help = "Pass `weights_only=True`"
    starts_from = calls_to("torch.load")

    def visit_Call(self, node: cst.Call) -> None:
        load = self.model.call_to(node, "torch.load")
        assert load is not None
        if not load.omits("weights_only") and self.model.value(load.argument("weights_only")).constant is not False:
            return
        for source in self.model.sources(load.argument("f", 0)):
            if download := self.model.call_to(source, *DOWNLOADS):
                self.report(
                    node,
                    f"`torch.load` may run code from a file that `{download.name}` has fetched",
                    Fix.unsafe("Load only the weights", self.edit.set_keyword(node, "weights_only", "True")),
                    related={source: "it is downloaded here"},
                )
                return
