"""The places where a file is seen to pickle or copy the instances of a class, itself or through a helper."""

from collections.abc import Collection
from functools import cached_property

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.summaries.parts import classes_of, holds_instance
from torchlint_rules.pickling._copiers import Copying, copied_by


class Copies:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._exported: dict[Class, list[Place]] = {}

    def call_copying(self, cls: Class, kinds: Collection[Copy]) -> cst.Call | None:
        """A call, in any file, that copies in one of these ways an instance of `cls` or an object that holds one."""
        for call, kind, subject in self._in_this_file:
            home = self._model.file_of(subject)
            is_reached = kind in kinds and (kind is not Copy.SHALLOW or cls in classes_of(home, subject))
            if is_reached and holds_instance(home, subject, cls):
                return call
        for place in self.instances_elsewhere(cls):
            home = self._model.file_of(place.node)
            given_to = home.tree.call_given(place.node)
            for call, kind, subject in copied_by(home, given_to) if given_to else ():
                if kind in kinds and subject is place.node and not (kind is Copy.SHALLOW and place.path):
                    return call
        return None

    def instances_elsewhere(self, cls: Class) -> list[Place]:
        """The places in other files that get an instance which this file makes, or something that holds one."""
        if cls not in self._exported:
            model = self._model
            made = (call for call in model.tree.calls_named(cls.short_name) if model.classes.resolve(call.func) is cls)
            places = (place for call in made for place in model.flow.forward(call, wrappers=True))
            self._exported[cls] = [place for place in places if not model.tree.has(place.node)]
        return self._exported[cls]

    @cached_property
    def _in_this_file(self) -> list[Copying]:
        return [copying for call in self._model.tree.nodes(cst.Call) for copying in copied_by(self._model, call)]
