"""What one call pickles or copies: itself, or by sending it to another process."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes

_EXPECT_AN_ERROR = ("raises", "assertRaises", "assertRaisesRegex", "suppress")


class Copying(NamedTuple):
    call: cst.Call
    kind: Copy
    subject: cst.BaseExpression

    @property
    def is_iterated(self) -> bool:
        """Whether only the subject's items are copied, as in `pool.map(function, subject)`."""
        is_mapped = nodes.last_name(self.call.func) in pickling.POOL_MAPS
        return is_mapped and self.subject is not CallSite(self.call).value("func", 0)


def copying_of(model: SemanticModel, place: Place) -> Copying | None:
    """The call that copies the value at a place in any file. None too where the code is ready for that to fail."""
    home = model.file_of(place.node)
    call = home.tree.call_given(place.node)
    found = (
        next((copying for copying in copied_by(home, call) if copying.subject is place.node), None) if call else None
    )
    is_an_item = bool(place.path) and place.path[0].kind is KeyKind.ITEM
    return (
        None if found is None or (found.is_iterated and not is_an_item) or _may_be_a_trial(home, found.call) else found
    )


def copied_by(model: SemanticModel, call: cst.Call) -> Iterator[Copying]:
    if site := model.call_to(call, pickling.COPIERS):
        kind, keyword, position = pickling.COPIERS[site.qualified]
        pickler = site.value("pickle_module")
        if (subject := site.value(keyword, position)) and (not pickler or model.names.refers_to(pickler, "pickle")):
            yield Copying(call, kind, subject)
    elif loader := loader_made_by(model, call):
        yield from _copied_by_loader(model, loader) if has_workers(model, loader) else ()
    else:
        yield from (Copying(call, Copy.PICKLE, argument.value) for argument in _sent_to_a_process(model, call))


def loader_made_by(model: SemanticModel, call: cst.Call | None) -> CallSite | None:
    """A call of a loader's class, or the `super().__init__(...)` of a class that derives from one directly."""
    match call:
        case cst.Call(func=cst.Attribute(value=base, attr=cst.Name("__init__"))) if nodes.is_super(base):
            method = model.classes.method_around(call)
            is_a_loader = method is not None and any(cls.name in pickling.LOADERS for cls in method.owner.bases[:1])
            return CallSite(call) if is_a_loader else None
    return model.call_to(call, pickling.LOADERS)


def has_workers(model: SemanticModel, loader: CallSite) -> bool:
    workers = loader.value("num_workers", 5)
    return workers is not None and model.values.of(workers).literal != 0


def _copied_by_loader(model: SemanticModel, loader: CallSite) -> Iterator[Copying]:
    """What a spawned worker gets, and the samples and batches that any worker sends back."""
    dataset, collate = loader.value("dataset", 0), loader.value("collate_fn", 6)
    method = _start_method(model, loader.value("multiprocessing_context"))
    kind = Copy.PICKLE if method in pickling.SPAWNING_METHODS else Copy.BY_WORKERS
    for given in filter(None, (dataset, collate, loader.value("worker_init_fn"))) if method != "fork" else ():
        yield Copying(loader.node, kind, given)
    producers = list(model.calls.targets(collate).all) if collate else []
    if dataset and collate is None:
        producers += filter(None, (method_of(model, cls, "__getitem__") for cls in classes_of(model, dataset)))
    for producer in producers:
        results = filter(None, model.file_of(producer.function).calls.returns(producer.function))
        yield from (Copying(loader.node, Copy.PICKLE, result) for result in results)


def _sent_to_a_process(model: SemanticModel, call: cst.Call) -> list[cst.Arg]:
    if spawner := model.call_to(call, pickling.SPAWNERS):
        method = model.flow.literal(spawner.value("start_method", 5))
        is_spawned = spawner.omits("start_method", 5) or method in pickling.SPAWNING_METHODS
        return list(filter(None, (spawner.find("fn", 0), spawner.find("args", 1)))) if is_spawned else []
    if isinstance(call.func, cst.Attribute) and call.func.attr.value in pickling.POOL_METHODS:
        sent = [argument for argument in call.args if nodes.last_name(argument.keyword) not in pickling.POOL_CALLBACKS]
        return sent if _is_pool(model, call.func.value) else []
    context = _context_of(model, call, "Process", "Pool")
    if context or model.call_to(call, pickling.PROCESSES) or model.call_to(call, pickling.POOLS):
        method = _start_method(model, context or CallSite(call).value("mp_context"))
        return list(call.args) if method in pickling.SPAWNING_METHODS else []
    return []


def _is_pool(model: SemanticModel, node: cst.BaseExpression) -> bool:
    if not any(model.tree.mentions(pool.rpartition(".")[2]) for pool in pickling.POOLS):
        return False
    for origin in model.origins(node):
        binding = model.variables.only_binding(origin)
        made = binding.value if binding and binding.kind is BindingKind.CONTEXT else origin
        if not (model.call_to(made, pickling.POOLS) or _context_of(model, made, "Pool")):
            return False
    return True


def _context_of(model: SemanticModel, call: cst.CSTNode | None, *methods: str) -> cst.BaseExpression | None:
    """`context` in `context.Pool()`, if that comes from `multiprocessing.get_context`."""
    match call:
        case cst.Call(func=cst.Attribute(value=context, attr=method)) if method.value in methods:
            is_context = all(model.call_to(origin, pickling.CONTEXT_GETTERS) for origin in model.origins(context))
            return context if is_context else None
    return None


def _start_method(model: SemanticModel, context: cst.BaseExpression | None) -> object:
    """That of a context or its name, or without one, that which the file sets. `...` if it isn't seen to be one."""
    if context is None:
        calls = (
            model.call_to(call, pickling.START_METHOD_SETTERS) for call in model.tree.calls_named("set_start_method")
        )
        chosen = [call.value("method", 0) for call in calls if call]
    else:
        getters = {origin: model.call_to(origin, pickling.CONTEXT_GETTERS) for origin in model.origins(context)}
        chosen = [getter.value("method", 0) if getter else origin for origin, getter in getters.items()]
    methods = set(map(model.flow.literal, chosen))
    return methods.pop() if len(methods) == 1 else ...


def _may_be_a_trial(model: SemanticModel, call: cst.Call) -> bool:
    for part, outer in model.tree.lineage(call):
        if isinstance(outer, cst.FunctionDef):
            break
        if isinstance(outer, cst.Try) and part is outer.body and any(map(_catches_failed_pickling, outer.handlers)):
            return True
        managers = [item.item for item in outer.items] if isinstance(outer, cst.With) else []
        if any(isinstance(item, cst.Call) and nodes.last_name(item.func) in _EXPECT_AN_ERROR for item in managers):
            return True
    return False


def _catches_failed_pickling(handler: cst.ExceptHandler) -> bool:
    return nodes.last_name(handler.type) not in ("KeyboardInterrupt", "OSError", "IOError", "FileNotFoundError")


def classes_of(model: SemanticModel, node: cst.BaseExpression) -> list[Class]:
    """The classes that the object itself may have."""
    if own := model.classes.class_of_self(node):
        return [own]
    return [made.cls for made in model.flow.value_at_sources(node).of_kind(Instance) if made.cls]
