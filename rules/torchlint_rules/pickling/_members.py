"""The expressions, other than functions, whose value can't be pickled."""

from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import pickling
from torchlint.semantic.infer.values import Container
from torchlint.syntax import nodes

VIEW = "a view of a dict"


class Member(NamedTuple):
    noun: str
    help: str
    breaks_copies: bool = False
    definition: cst.ClassDef | None = None
    """For an instance of a local class."""


def member_made_by(model: SemanticModel, node: cst.BaseExpression) -> Member | None:
    if isinstance(node, cst.GeneratorExp) or _calls_a_generator(model, node):
        return Member("a generator", "Keep a list, or make it where it is used", breaks_copies=True)
    if isinstance(node, cst.Name) and _is_a_package(model, node):
        return Member(f"the Python module `{node.value}`", "Use the import where it is needed", breaks_copies=True)
    if not isinstance(node, cst.Call):
        return None
    call = model.call_to(node, pickling.UNPICKLABLE_RESULTS)
    if noun := pickling.UNPICKLABLE_RESULTS.get(call.qualified if call else _in_optional_package(model, node.func)):
        remedy = "Open it on first use, in the worker" if noun == pickling.OPEN_HANDLE else "Drop it in `__getstate__`"
        return Member(noun, remedy, breaks_copies=noun != pickling.WEAK_REFERENCE)
    if _caches_what_has_no_name(model, node):
        return Member("a cached function", "Keep the results in a dict, or drop the cache in `__getstate__`")
    if nodes.last_name(node.func) in pickling.DICT_VIEWS and isinstance(node.func, cst.Attribute) and not node.args:
        return Member(VIEW, "Keep a list", breaks_copies=True) if _is_a_view(model, node, node.func) else None
    if definition := _local_class(model, node.func):
        noun = f"an instance of the local class `{definition.name.value}`"
        return Member(noun, "Define the class at the top of the file", definition=definition)
    return None


def _calls_a_generator(model: SemanticModel, node: cst.BaseExpression) -> bool:
    if not isinstance(node, cst.Call) or nodes.last_name(node.func) not in model.analysis(generator_names):
        return False
    callee = model.calls.local_target(node.func)
    return callee is not None and model.calls.is_generator(callee.function)


def generator_names(model: SemanticModel) -> set[str]:
    """Those of the file's functions that yield, unless a decorator may make something else of them."""
    functions = (model.tree.enclosing(node, cst.FunctionDef) for node in model.tree.nodes(cst.Yield))
    return {function.name.value for function in functions if function and not function.decorators}


def _is_a_package(model: SemanticModel, name: cst.Name) -> bool:
    """Only a plain `import` is sure to bind one."""
    binding = model.variables.only_binding(name)
    return binding is not None and isinstance(model.tree.parent(binding.node), cst.Import)


def _in_optional_package(model: SemanticModel, callee: cst.BaseExpression) -> str:
    """The name of `lmdb.open` after `lmdb, _ = optional_import("lmdb")`, or any other call that is given its name."""
    name = nodes.dotted(callee) or ""
    binding = model.variables.only_binding(nodes.root_name(callee)) if name in pickling.UNPICKLABLE_RESULTS else None
    if binding is None or not isinstance(binding.value, cst.Call):
        return ""
    return name if nodes.string_value(CallSite(binding.value).value(None, 0)) == binding.name else ""


def _is_a_view(model: SemanticModel, call: cst.Call, method: cst.Attribute) -> bool:
    """Of an unknown object, `keys()` is taken to be one: only a table of pandas is known to give something else."""
    owner = model.values.of(method.value)
    if containers := owner.every(Container):
        return all(container.is_mapping for container in containers)
    return method.attr.value == "keys" and not model.tree.mentions("pandas") and not model.calls.callees(call).all


def _caches_what_has_no_name(model: SemanticModel, call: cst.Call) -> bool:
    """The wrapper is pickled by the name of what it wraps, under which pickle then finds something else."""
    if not model.call_to(call.func if isinstance(call.func, cst.Call) else call, pickling.CACHES):
        return False
    wrapped = CallSite(call).value(None, 0)
    is_size = model.call_to(call, "functools.lru_cache") and wrapped and not model.calls.targets(wrapped).all
    return wrapped is not None and not is_size and model.scopes.function_around(call) is not None


def _local_class(model: SemanticModel, callee: cst.BaseExpression) -> cst.ClassDef | None:
    binding = model.variables.only_binding(callee) if isinstance(callee, cst.Name) else None
    if binding is None or not isinstance(binding.node, cst.ClassDef) or not is_local(model, binding.node):
        return None
    function = model.scopes.function_around(binding.node)
    is_published = any(model.tree.named(word, function) for word in ("__qualname__", "copyreg"))
    return None if is_published or model.classes.of(binding.node).defines(*pickling.REDUCERS) else binding.node


def is_local(model: SemanticModel, definition: cst.FunctionDef | cst.ClassDef) -> bool:
    """Whether a function's body defines it, under a name that isn't global."""
    scope = model.scopes.around(definition)
    is_global = isinstance(scope.declared.get(definition.name.value), cst.Global)
    return isinstance(scope.node, cst.FunctionDef) and not is_global
