import libcst as cst

from torchlint.authoring import Rule, Severity
from torchlint_rules.pickling._proxies import PROXY_CLASSES, Proxies
from torchlint_rules.pickling._proxy_fixes import ProxyFixes


class GetattrRaisesKeyError(Rule):
    """A `__getattr__` that raises KeyError for a missing name.

    ## Why it matters

    `__reduce__` makes a proxy for a dict picklable, but `hasattr`, `getattr` with a default and `copy.deepcopy` still
    expect AttributeError, and let anything else through. So does the code that pins a batch's memory or moves it to a
    device, which probes it with `hasattr`:

    ```text
    KeyError: '__deepcopy__'
    KeyError: 'pin_memory'
    ```

    ## Example

    ```python
    class Batch:
        def __init__(self, data):
            self.data = data

        def __reduce__(self):
            return Batch, (self.data,)

        def __getattr__(self, name):
            return self.data[name]
    ```

    Use instead:

    ```python
    class Batch:
        def __init__(self, data):
            self.data = data

        def __reduce__(self):
            return Batch, (self.data,)

        def __getattr__(self, name):
            if name == "data":
                raise AttributeError(name)
            try:
                return self.data[name]
            except KeyError:
                raise AttributeError(name) from None
    ```

    ## Not reported

    A class that TL102 reports. This rule takes the rest: those that define `__reduce__`, and those that refuse the
    names of pickle's hooks but no others.

    ## Fix safety

    Safe, and the same as TL102's. It is unsafe when the file may catch the KeyError of an attribute.
    """

    code = "TL106"
    help = "Catch KeyError and raise AttributeError"
    starts_from = PROXY_CLASSES
    severity = Severity.WARNING

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        proxy = self.model.analysis(Proxies).of(node)
        if proxy and not proxy.failures and proxy.leaks_key_error:
            self.report(
                proxy.place,
                f"`{proxy.name}` raises KeyError for a missing name, so `hasattr` fails on instances",
                self.model.analysis(ProxyFixes).repair(proxy),
            )
