"""TL102 and TL106. Each class is pickled and copied for real, before and after its fix."""

import re
import sys
import textwrap

import pytest

from tests.linting import check, failure_of, fix, lint

CODES = "TL102,TL106"
IMPORTS = """\
import collections.abc, contextlib, dataclasses, functools
from collections import OrderedDict, UserDict, defaultdict
"""
WITNESS = """
import copy, pickle
obj = P({"a": 1})
for clone in (*(pickle.loads(pickle.dumps(obj, each)) for each in (2, 5)), copy.copy(obj), copy.deepcopy(obj)):
    assert type(clone) is P and clone.a == 1
hasattr(obj, "absent")
"""

INIT = "def __init__(self, data): self.data = data"
WRAP = "def __init__(self, data): self.inner = __import__('argparse').Namespace(**data)"
EXTRA = "def __init__(self, data): super().__init__(data); self.extra = 1"
GETSTATE = "def __getstate__(self): return self.__dict__"
SETSTATE = "def __setstate__(self, state): self.__dict__.update(state)"
REDUCE = "def __reduce__(self): return P, (self.data,)"
ITEM = "return self.data[name]"
REFUSE = "raise AttributeError(name)"


def translated(lookup, caught="KeyError"):
    return f"try:\n    {lookup}\nexcept {caught}:\n    {REFUSE} from None"


def guarded(test, rest):
    return f"if {test}:\n    {REFUSE}\n{rest}"


TRY = translated(ITEM)


def intercepting(fallback):
    body = (
        f"try:\n    return super().__getattribute__(name)\nexcept AttributeError:\n{textwrap.indent(fallback, '    ')}"
    )
    return f"def __getattribute__(self, name):\n{textwrap.indent(body, '    ')}"


def proxy(body, *members, base="", above=""):
    method = (
        body if re.match("(def )?__getattr", body) else "def __getattr__(self, name):\n" + textwrap.indent(body, "    ")
    )
    return f"{IMPORTS}{above}\nclass P({base}):\n" + textwrap.indent("\n".join([*members, method]), "    ") + "\n"


UNPICKLABLE = {
    "item": proxy(ITEM, INIT),
    "get": proxy("return self.data.get(name)", INIT),
    "get with a default": proxy("return self.data.get(name, 0)", INIT),
    "instance dict": proxy("return self.__dict__[name]", "def __init__(self, data): self.__dict__.update(data)"),
    "store in the instance dict": proxy('return self.__dict__["data"][name]', INIT),
    "dict": proxy("return self[name]", base="dict"),
    "dict by super": proxy("return super().__getitem__(name)", base="dict"),
    "dict's getitem": proxy("__getattr__ = dict.__getitem__", base="dict"),
    "dict's get": proxy("__getattr__ = dict.get", EXTRA, base="dict"),
    "own getitem": proxy("__getattr__ = __getitem__", INIT, "def __getitem__(self, key): return self.data[key]"),
    "lambda": proxy("__getattr__ = lambda me, key: me[key]", base="dict"),
    "one line": f"{IMPORTS}class P(dict):\n    def __getattr__(self, name): return self[name]  # why\n",
    "nested": proxy(
        "value = self.get(name)\nreturn P(value) if isinstance(value, dict) else value", EXTRA, base="dict"
    ),
    "star": proxy(
        "def __getattr__(*args):\n    v = dict.get(*args)\n    return P(v) if type(v) is dict else v",
        EXTRA,
        base="dict",
    ),
    "ChainMap": proxy("return self[name]", base="collections.ChainMap"),
    "operator": proxy("return operator.getitem(self.data, name)", INIT, above="import operator"),
    "OrderedDict": proxy("return self[name]", base="OrderedDict"),
    "UserDict": proxy(ITEM, base="UserDict"),
    "UserDict, try": proxy(translated("return self[name]"), base="UserDict"),
    "UserDict, in": proxy(guarded("name not in self", "return self[name]"), base="UserDict"),
    "wrapper": proxy("return getattr(self.inner, name)", WRAP),
    "wrapper, hasattr": proxy(guarded("not hasattr(self.inner, name)", "return getattr(self.inner, name)"), WRAP),
    "wrapper, default": proxy("return getattr(self.inner, name, None)", WRAP),
    "wrapper, raw": proxy("return self.inner.__getattribute__(name)", WRAP),
    "try": proxy(TRY, INIT),
    "in": proxy(f"if name in self.data:\n    {ITEM}\n{REFUSE}", INIT),
    "hasattr of the store": proxy(guarded('not hasattr(self, "data")', TRY), INIT),
    "getattr of the store": proxy(translated('return getattr(self, "data", {})[name]'), INIT),
    "getstate": proxy(ITEM, INIT, GETSTATE),
    "both state methods": proxy(ITEM, INIT, GETSTATE, SETSTATE),
    "class-level dict": proxy(ITEM, "data = {}", INIT),
    "store's name": proxy(guarded('name == "data"', ITEM), INIT),
    "wrong name": proxy(guarded('name == "_data"', TRY), INIT),
    "try, class-level None": proxy(TRY, "data = None", INIT),
    "try, annotation": proxy(TRY, "data: dict", INIT),
    "try, getstate": proxy(TRY, INIT, GETSTATE),
    "late guard": proxy(f"if name in self.data:\n    {ITEM}\n" + guarded('name == "data"', REFUSE), INIT),
    "slots": proxy(TRY, '__slots__ = ("data",)', INIT),
    "mangled": proxy("return self.__data[name]", "def __init__(self, data): self.__data = data"),
    "mangled, guarded": proxy(
        guarded('name == "__data"', translated("return self.__data[name]")), "def __init__(self, d): self.__data = d"
    ),
    "property": proxy(ITEM, "def __init__(self, d): self._d = d", "@property\ndef data(self): return self._d"),
    "dataclass": proxy(TRY, "data: dict = dataclasses.field(default_factory=dict)", above="@dataclasses.dataclass"),
    "helper": proxy("return self.find(name)", INIT, f"def find(self, name): {ITEM}"),
    "local": proxy('"""Doc."""\n# Why.\nvalue = self.data[\n    name\n]  # Here.\nreturn value', INIT),
    "raises KeyError": proxy(f"if name in self.data:\n    {ITEM}\nraise KeyError(name)", INIT),
    "raises again": proxy(f"try:\n    {ITEM}\nexcept KeyError as error:\n    raise error", INIT),
    "catches another": proxy(translated(ITEM, "AttributeError"), INIT),
    "two stores": proxy(f"try:\n    {ITEM}\nexcept KeyError:\n    return {{}}[name]", INIT),
    "branches": proxy(f"if len(self.data) > 1:\n    return self.data[name.lower()]\nelse:\n    {ITEM}", INIT),
    "header": proxy(f"if self.data[name] is None:\n    return 0\n\n{ITEM}", INIT),
    "loop": proxy(f"for data in [self.data]:\n    if name in data:\n        return data[name]\n{REFUSE}", INIT),
    "defaultdict": proxy(ITEM, "def __init__(self, data): self.data = defaultdict(list, data)"),
    "library's base": proxy(TRY, INIT, base="string.Formatter", above="import string"),
    "catches its own error": proxy(translated(ITEM, "Missing"), INIT, above="class Missing(AttributeError): pass"),
    "mixin": proxy(TRY).replace("class P", "class Mixin") + f"class P(Mixin):\n    {INIT}\n",
}
LEAKING = {
    "reduce": proxy(ITEM, INIT, REDUCE),
    "reduce with state": proxy(ITEM, INIT, "def __reduce__(self): return P, ({},), self.__dict__"),
    "reduce_ex": proxy(ITEM, INIT, "def __reduce_ex__(self, protocol): return P, (self.data,)"),
    "inherited reduce": proxy(ITEM, INIT, base="Base", above=f"class Base:\n    {REDUCE}"),
    "dunder guard": proxy(guarded('name.startswith("__") and name.endswith("__")', ITEM), INIT),
}
SOUND = {
    "store's name": proxy(guarded('name == "data"', TRY), INIT),
    "tuple of names": proxy(guarded('name in ("data", "other")', TRY), INIT),
    "constant": proxy(guarded("name in OWN", TRY), INIT, above='OWN = frozenset({"data"})'),
    "class constant": proxy(guarded("name in type(self).OWN", TRY), 'OWN = ["data"]', INIT),
    "slots": proxy(guarded("name in self.__slots__", TRY), '__slots__ = ("data",)', INIT),
    "dunder": proxy(guarded('name[:2] == name[-2:] == "__"', TRY), INIT),
    "underscore": proxy(guarded('name[0] == "_"', TRY), INIT),
    "hook's name": proxy(guarded('name == "__setstate__"', TRY), INIT),
    "helper's guard": proxy(guarded("special(name)", TRY), INIT, above='def special(text): return "__" in text'),
    "pattern": proxy(guarded('re.match("_", name)', TRY), INIT, above="import re"),
    "setstate": proxy(TRY, INIT, SETSTATE),
    "inherited setstate": proxy(TRY, INIT, base="Base", above=f"class Base:\n    {SETSTATE}"),
    "class-level dict": proxy(TRY, "data = {}", INIT),
    "class-level None, tested": proxy(guarded("self.data is None", TRY), "data = None", INIT),
    "new": proxy(
        TRY, INIT, "def __new__(cls, *_):\n    self = super().__new__(cls)\n    self.data = {}\n    return self"
    ),
    "instance dict": proxy(translated('return self.__dict__["data"][name]'), INIT),
    "instance dict, get": proxy(translated('return vars(self).get("data", {})[name]'), INIT),
    "instance dict, in": proxy(guarded('"data" not in self.__dict__', TRY), INIT),
    "object's lookup": proxy(translated('return object.__getattribute__(self, "data")[name]'), INIT),
    "super's lookup": proxy(translated('return super().__getattribute__("data")[name]'), INIT),
    "reduce with state": proxy(TRY, INIT, "def __reduce__(self): return P, ({},), self.__dict__"),
    "copyreg": proxy(TRY, INIT) + "import copyreg\ncopyreg.pickle(P, lambda p: (P, (p.data,)))\n",
    "except Exception": proxy(translated(ITEM, "Exception"), INIT),
    "except RecursionError": proxy(translated(ITEM, "(LookupError, RecursionError)"), INIT),
    "own error": proxy(
        "if name in self:\n    return self[name]\nraise Missing(name)",
        base="dict",
        above="class Missing(KeyError, AttributeError): pass",
    ),
    "own error, caught": proxy(
        translated("return self[name]", "Missing"),
        "def __missing__(self, name): raise Absent(name)",
        base="dict",
        above="class Missing(KeyError): pass\nclass Absent(Missing): pass",
    ),
    "getattribute, guarded": proxy(intercepting(guarded('name == "data"', TRY)), INIT),
    "getattribute, setstate": proxy(intercepting(TRY), INIT, SETSTATE),
    "suppress": proxy(f"with contextlib.suppress(KeyError):\n    return self[name]\n{REFUSE}", base="dict"),
    "dict, try": proxy(translated("return self[name]"), EXTRA, base="dict"),
    "dict, in": proxy(guarded("name not in self", "return self[name]"), EXTRA, base="dict"),
    "dict, sentinel": proxy(guarded("(value := self.get(name, P)) is P", "return value"), EXTRA, base="dict"),
    "dict, None": proxy("value = self.get(name)\n" + guarded("value is None", "return value"), EXTRA, base="dict"),
    "dict, missing": proxy("return self[name]", f"def __missing__(self, name): {REFUSE}", base="dict"),
    "dict, keys": proxy(guarded("name not in self.keys()", "return self[name]"), base="dict"),
    "OrderedDict": proxy(
        guarded("self.extra and name not in self", "return self[name]"), "extra = 1", base="OrderedDict"
    ),
    "get, dunder": proxy(guarded('name.startswith("__")', "return self.data.get(name)"), INIT),
    "wrapper": proxy(guarded('name == "inner"', "return getattr(self.inner, name)"), WRAP),
    "wrapper, setstate": proxy("return getattr(self.inner, name)", WRAP, SETSTATE),
    "fixed names": proxy(f'if name == "a":\n    return self.data["a"]\n{REFUSE}', INIT),
    "fixed table": proxy(f"if name in NAMES:\n    {ITEM}\n{REFUSE}", INIT, above='NAMES = {"a": 0}'),
    "mixin": proxy(TRY).replace("class P", "class Mixin") + f"class P(Mixin):\n    {INIT}\n    {SETSTATE}\n",
}


def table(rows):
    return pytest.mark.parametrize("source", rows.values(), ids=rows)


def failure_without_torch(source):
    """In this process, as a module that pickle can find."""
    module = sys.modules["proxy_case"] = type(sys)("proxy_case")
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    try:
        exec(source + WITNESS, vars(module))
    except Exception as error:
        return type(error).__name__
    finally:
        sys.setrecursionlimit(limit)
        del sys.modules["proxy_case"]
    return None


def assert_found_and_repaired(source, code):
    (found,) = lint(source, CODES)
    is_wrapper = WRAP in source  # Of an unknown object, which may be deep-copied through its own hook.
    assert found.code == code and found.fix.is_safe is not is_wrapper
    assert failure_without_torch(source)
    repaired = fix(source, CODES, unsafe=is_wrapper)
    assert not lint(repaired, CODES)
    assert failure_without_torch(repaired) is None, repaired
    assert re.findall("#.*", repaired) == re.findall("#.*", source)


@table(UNPICKLABLE)
def test_unpicklable_proxy_is_found_and_repaired(source):
    assert_found_and_repaired(source, "TL102")


@table(LEAKING)
def test_leaking_key_error_is_found_and_repaired(source):
    assert_found_and_repaired(source, "TL106")


@table(SOUND)
def test_sound_proxy_is_not_reported(source):
    assert failure_without_torch(source) is None
    assert not lint(source, CODES)


@table(
    {
        "dict with no attributes": proxy("__getattr__ = dict.get", "__setattr__ = dict.__setitem__", base="dict"),
        "store's name refused": proxy(guarded('name == "data"', f"if name in self.data:\n    {ITEM}"), INIT),
    }
)
def test_failure_on_old_pythons_only_is_a_warning(source):
    (found,) = lint(source, CODES)
    assert found.severity == "warning" and "before Python 3.11" in found.message
    assert bool(failure_without_torch(source)) == (sys.version_info < (3, 11))
    assert failure_without_torch(fix(source, CODES) + "assert P({}).unset is None") is None


@pytest.mark.parametrize("fallback", [TRY, ITEM, f"if name in self.data:\n    {ITEM}\nraise"])
def test_a_fallback_in_getattribute_is_found_and_repaired(fallback):
    source = proxy(intercepting(fallback), INIT)
    (found,) = lint(source, CODES)
    assert "P.__getattribute__" in found.message and not found.fix.is_safe
    assert failure_without_torch(source)
    assert failure_without_torch(fix(source, CODES)) is None


def test_getattribute_that_forwards_everything_is_not_reported():
    body = 'def __getattribute__(self, name):\n    return getattr(object.__getattribute__(self, "inner"), name)'
    assert not lint(proxy(body, WRAP), CODES)


def test_module_that_falls_back_on_its_child_is_sound():
    source = proxy(
        "try:\n    return super().__getattr__(name)\nexcept AttributeError:\n    return getattr(self.child, name)",
        "def __init__(self, data): super().__init__(); self.child = nn.ReLU(); self.child.a = 1",
        base="nn.Module",
        above="from torch import nn",
    )
    assert not lint(source, CODES)
    assert failure_of(source + WITNESS) is None


@table(
    {
        "module level": "def __getattr__(name):\n    return globals()[name]\n",
        "computed base": proxy(TRY, INIT, base="acme.base()", above="import acme"),
        "base with hooks": proxy(TRY, INIT, base="numpy.ndarray", above="import numpy"),
        "the base's store": proxy(TRY, "def __init__(self): self.n = 1", base="acme.Base", above="import acme"),
        "the base's lookup": proxy(
            f"if name in self.data:\n    {ITEM}\nreturn super().__getattr__(name)",
            INIT,
            base="acme.Base",
            above="import acme",
        ),
        "unknown decorator": proxy(TRY, INIT, above="import attrs\n@attrs.define"),
        "unknown names": proxy(guarded("name in acme.NAMES", ITEM), INIT, above="import acme"),
        "unknown table": proxy("if name in acme.TABLE:\n    return acme.TABLE[name]", INIT, above="import acme"),
        "stream": proxy("return getattr(self.inner, name)", WRAP, "def flush(self): pass"),
        "metaclass": proxy(ITEM, base="type"),
        "lazy module": proxy(ITEM, INIT, base="types.ModuleType", above="import types"),
        "stub": proxy("return lambda *args: None", INIT),
        "for typing": "import typing\nclass P(dict):\n    if typing.TYPE_CHECKING:\n        __getattr__ = dict.get\n",
        "optimizer": proxy(
            "return getattr(self.inner, name)", WRAP, base="torch.optim.Optimizer", above="import torch"
        ),
        "endless loop": proxy("while True:\n    pass", INIT),
    }
)
def test_what_is_not_known_to_fail_is_not_reported(source):
    assert not lint(source, CODES)


def test_key_error_is_reported_whatever_the_base():
    (found,) = lint(proxy(ITEM, INIT, base="acme.Base", above="import acme"), CODES)
    assert found.code == "TL102"


def test_bases_in_other_files_are_followed(tmp_path):
    (tmp_path / "bases.py").write_text(
        f"class Stateful:\n    {SETSTATE}\n\nclass Table:\n    def __getitem__(self, name): {ITEM}\n"
    )
    path = tmp_path / "batch.py"
    assert not lint(proxy(TRY, INIT, base="Stateful", above="from bases import Stateful"), CODES, path)
    assert lint(
        proxy(translated("return self[name]"), INIT, base="Table", above="from bases import Table"), CODES, path
    )


def test_only_the_base_is_blamed_for_its_own_method():
    check(
        """
        class Base(dict):
            def __getattr__(self, name):  # expect: TL102
                return self[name]

        class Child(Base):
            def __getattr__(self, name):
                return super().__getattr__(name)
        """,
        CODES,
    )


def test_fix_keeps_names_tabs_and_line_ends():
    source = "class P:\r\n\tdef __init__(s, d): s.d = d\r\n\tdef __getattr__(s, k):\r\n\t\treturn s.d[k]"
    assert fix(source, CODES).split("\r\n")[3:] == [
        '\t\tif k == "d":',
        "\t\t\traise AttributeError(k)",
        "\t\ttry:",
        "\t\t\treturn s.d[k]",
        "\t\texcept KeyError:",
        "\t\t\traise AttributeError(k) from None",
    ]


def test_fix_spells_out_an_assigned_method():
    source = "class P(dict):\n    x = 1\n    __getattr__ = dict.get\n    __setattr__ = dict.__setitem__\n"
    assert fix(source, CODES) == textwrap.dedent(
        """\
        class P(dict):
            x = 1

            def __getattr__(self, name):
                if name in ("__getstate__", "__setstate__", "__deepcopy__"):
                    raise AttributeError(name)
                return dict.get(self, name)

            __setattr__ = dict.__setitem__
        """
    )


@table(
    {
        "string of several lines": proxy('return self.data[name], """a\nb"""', INIT),
        "shared line": proxy(f"print(name); {ITEM}", INIT),
        "another error": proxy("assert name in self\nreturn self[name]", base="dict"),
        "ever longer names": proxy('return getattr(self, "_" + name)', INIT),
        "two targets": proxy("__getattr__ = __call__ = dict.__getitem__", base="dict"),
    }
)
def test_no_fix_where_none_is_known_to_be_right(source):
    (found,) = lint(source, CODES)
    assert found.fix is None


def test_a_stand_in_that_only_raises_is_no_proxy():
    check(
        """
        class Missing:
            def __init__(self, error):
                self.error = error
            def __getattr__(self, name):
                raise self.error
        """,
        CODES,
    )


def test_a_chain_of_scopes_is_found_and_repaired():
    source = textwrap.dedent(
        """
        class P:
            def __init__(self, data, parent=None):
                self.data, self.parent = data, parent
            def __getattr__(self, name):
                scope = self
                while scope is not None:
                    if name in scope.data:
                        return scope.data[name]
                    scope = scope.parent
                raise AttributeError(name)
        """
    )
    assert failure_of(source + WITNESS)
    assert failure_of(fix(source, CODES) + WITNESS) is None


def test_a_proxy_that_copies_itself_only_fails_to_pickle():
    source = textwrap.dedent("""
        import torch
        class Counter:
            def __init__(self, config):
                self.config = config
            def __getattr__(self, name):
                return self.config[name]
            def __deepcopy__(self, memo):
                return Counter(dict(self.config))
    """)
    assert failure_of(f"{source}import copy\ncopy.deepcopy(Counter({{}}))") is None
    assert [found.message.rpartition("can't be ")[2] for found in lint(source, "TL102")] == ["pickled"]
