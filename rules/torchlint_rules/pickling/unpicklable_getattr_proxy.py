import libcst as cst

from torchlint.authoring import Rule, Severity
from torchlint.knowledge.pickling import Copy
from torchlint_rules._disuse import is_in_disuse
from torchlint_rules.pickling._copying import Copies
from torchlint_rules.pickling._proxies import PROXY_CLASSES, Proxies
from torchlint_rules.pickling._proxy_fixes import ProxyFixes


class UnpicklableGetattrProxy(Rule):
    """A `__getattr__` that breaks pickling and copying.

    ## Why it matters

    pickle and copy look for `__getstate__`, `__setstate__` and `__deepcopy__` on the instance, and expect
    AttributeError if it has none. A proxy for a dict raises KeyError instead, or answers with a default. And
    `__setstate__` is looked up while the new instance is still blank, so reading `self.data` calls `__getattr__` again,
    without end. Such an object can't leave a DataLoader worker, go to a spawned process, or be copied:

    ```text
    KeyError: '__getstate__'
    KeyError: '__deepcopy__'
    RecursionError: maximum recursion depth exceeded
    TypeError: 'NoneType' object is not callable
    ```

    Catching KeyError doesn't stop the recursion, and nor does `name in self.data` or `hasattr(self.inner, name)`. A
    `__getattribute__` that falls back on the instance's state fails in the same ways.

    It is an error when the file is seen to pickle or copy an instance, or to pass one to or from a loader's workers,
    and is not a test.
    Elsewhere it is a warning, as it is for a class that fails only up to Python 3.10.

    ## Example

    ```python
    class Batch:
        def __init__(self, data):
            self.data = data

        def __getattr__(self, name):
            return self.data[name]
    ```

    Use instead:

    ```python
    class Batch:
        def __init__(self, data):
            self.data = data

        def __getattr__(self, name):
            if name == "data":
                raise AttributeError(name)
            try:
                return self.data[name]
            except KeyError:
                raise AttributeError(name) from None
    ```

    ## Not reported

    The rule follows the method for each name that pickle and copy ask for, so any guard that works counts, and so does
    an inherited hook, such as `nn.Module`'s `__setstate__`. A class that defines `__reduce__` is left to TL106. A stub
    that answers every name alike is not reported, and nor is a wrapper of a file or of a module that it imports on
    first use, or a class that fails only up to Python 3.10 and that the project never uses.

    A library's base class is taken to have no hooks. The exceptions, under which a recursion is not reported, are a
    base that is computed, and those of libraries that are known to have some, such as NumPy, pandas and pydantic.

    ## Fix safety

    Safe. The fix turns KeyError into AttributeError and refuses as few names as it can. A wrapper also refuses the
    three hooks, or `deepcopy` would return the wrapped object. It keeps all of the instance's state, which a
    `__reduce__` that calls the constructor does not.

    It is unsafe when the file may catch the KeyError of an attribute. It is also unsafe for a wrapper of what may be a
    tensor or an array: a deep copy of that works already, and is a bare tensor or array until the fix. And it
    is unsafe in `__getattribute__`, which would refuse the hooks of a subclass too.
    """

    code = "TL102"
    help = "Raise AttributeError for a missing name and for the store's own name, or define `__reduce__`"
    starts_from = PROXY_CLASSES
    severity = Severity.WARNING

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        proxy = self.model.analysis(Proxies).of(node)
        if proxy is None or not proxy.failures:
            return
        hook, error, store = proxy.failures[0]
        if error == "RecursionError":
            cause = f"calls itself without end to find `{store}`" if store else "calls itself without end"
        else:
            cause = f"raises {error} for `{hook}`" if error else f"returns a default for `{hook}`"
        broken = proxy.broken_copies
        if not broken and is_in_disuse(self.model, proxy.place):
            return
        copying = self.model.analysis(Copies).call_copying(proxy.layout.cls, broken)
        self.report(
            proxy.place,
            f"`{proxy.name}` {cause}, so instances can't be {_effect(broken)}",
            self.model.analysis(ProxyFixes).repair(proxy),
            *([self.related(copying, "an instance is pickled or copied here")] if copying else []),
            severity=Severity.ERROR if copying and not self.model.is_a_test else None,
        )


def _effect(broken: list[Copy]) -> str:
    if not broken:
        return "pickled or copied before Python 3.11"
    if Copy.PICKLE not in broken:
        return "deep-copied"
    return "pickled or copied" if Copy.DEEP in broken else "pickled"
