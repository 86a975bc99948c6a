"""Applications that save only their models' weights, so that a module which can't be pickled hurts nobody.

    train.py           # torch.save(model.state_dict(), path), and nothing anywhere that takes the model whole
    models/block.py    # self.skip = lambda x: x

A library is another matter: its users may pickle whatever it gives them. Unless it saves its own models with dill or
cloudpickle, which take lambdas and local classes.
"""

from collections.abc import Collection
from functools import cached_property
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import RUN_A_MODEL
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._searches import files_mentioning
from torchlint_rules.pickling._copiers import copied_by

_OF_A_MODULE = names("eval train parameters named_parameters state_dict load_state_dict")
_COPY = {name.rpartition(".")[2] for name in (*pickling.COPIERS, *pickling.SPAWNERS, *pickling.PROCESSES)} - {"copy"}
_SAVE = names("save dump")
_BY_VALUE = names("dill cloudpickle")
_MOST_OPENED_FILES = 24


class Application:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def spares_modules(self, failing: Collection[Copy]) -> bool:
        """Whether this file is part of one that copies no module in any of these ways. Ask it last."""
        is_spared = self._is_one or (Copy.DEEP not in failing and self._saves_by_value)
        return is_spared and self._copies_of_modules is not None and self._copies_of_modules.isdisjoint(failing)

    @cached_property
    def _saves_by_value(self) -> bool:
        model = self._model
        paths = sorted(files_mentioning(model, Mention.CALLED, _SAVE))
        summaries = ((path, model.project.summary(path)) for path in paths if len(paths) <= _MOST_OPENED_FILES)
        users = (path for path, summary in summaries if summary and not _BY_VALUE.isdisjoint(summary.names))
        files = (file for file in (model, *map(model.of_file, users)) if file and not file.is_a_test)
        return any(_is_by_value(file, call) for file in files for name in _SAVE for call in file.tree.calls_named(name))

    @cached_property
    def _is_one(self) -> bool:
        """Whether it has no `setup.py`, but a script that runs a model, in this file's folder or one above."""
        model, folders = self._model, PurePath(self._model.path).parents
        scripts = files_mentioning(model, Mention.STRING, {"__main__"})
        above = {path for path in scripts if PurePath(path).parent in folders}
        outside = {path for path in above if not model.project.find_module(path, ".__init__")}
        if not outside or outside.isdisjoint(files_mentioning(model, Mention.CALLED, RUN_A_MODEL)):
            return False
        setups = map(PurePath, files_mentioning(model, Mention.CALLED, {"setup"}))
        is_installed = any(path.name == "setup.py" and path.parent in folders for path in setups)
        return not is_installed and bool(files_mentioning(model, Mention.CALLED, {"state_dict", "load_state_dict"}))

    @cached_property
    def _copies_of_modules(self) -> set[Copy] | None:
        """None if too many files would have to be read."""
        paths = sorted(files_mentioning(self._model, Mention.CALLED, _COPY))
        if len(paths) > _MOST_OPENED_FILES:
            return None
        files = filter(None, (self._model, *map(self._model.of_file, paths)))
        return {
            copying.kind
            for file in files
            for name in _COPY
            for call in file.tree.calls_named(name)
            for copying in copied_by(file, call)
            if _may_have_a_module(file, copying.subject)
        }


def _is_by_value(file: SemanticModel, call: cst.Call) -> bool:
    """Whether it gives torch such a pickler, or gives one of them a module."""
    if site := file.call_to(call, "torch.save"):
        pickler = site.value("pickle_module", 2)
        return pickler is not None and file.names.qualified(pickler) in _BY_VALUE
    is_a_dump = (file.names.qualified(call.func) or "").partition(".")[0] in _BY_VALUE
    return is_a_dump and bool(call.args) and _may_have_a_module(file, call.args[0].value)


def _may_have_a_module(file: SemanticModel, value: cst.BaseExpression) -> bool:
    """Whether it is, or lists, a module or something that its file treats as one."""
    for origin in (value, *file.origins(value, through_attributes=False)):
        if isinstance(origin, cst.Dict | cst.List | cst.Tuple):
            parts = [element.value for element in origin.elements]
        else:
            parts = [origin]
        if any(file.values.of(part).is_module or _is_used_as_a_module(file, part) for part in parts):
            return True
    return False


def _is_used_as_a_module(file: SemanticModel, value: cst.BaseExpression) -> bool:
    spelling = nodes.dotted(value)
    owners = (nodes.dotted(method.value) for name in _OF_A_MODULE for method in file.tree.attributes_named(name))
    return spelling is not None and spelling.removesuffix(".module") in owners
