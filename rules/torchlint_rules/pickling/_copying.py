"""The places where a file is seen to pickle or copy the instances of a class, itself or through a helper."""

from collections.abc import Collection
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.summaries.parts import holds_instance
from torchlint_rules.pickling._copiers import Copying, classes_of, copied_by, copying_of


class Copies:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._exported: dict[Class, list[Place]] = {}

    def call_copying(self, cls: Class, kinds: Collection[Copy]) -> cst.Call | None:
        """A call, in any file, that copies in one of these ways an instance of `cls` or an object that holds one."""
        for copying in self._in_this_file:
            if copying.kind in kinds and self._reaches(copying, cls):
                return copying.call
        for place in self.instances_elsewhere(cls):
            found = copying_of(self._model, place)
            if found and found.kind in kinds and not (found.kind is Copy.SHALLOW and place.path):
                return found.call
        return None

    def _reaches(self, copying: Copying, cls: Class) -> bool:
        home = self._model.file_of(copying.subject)
        if copying.kind is Copy.SHALLOW or copying.is_iterated:
            is_the_subject = cls in classes_of(home, copying.subject)
            if is_the_subject == copying.is_iterated:
                return False
        return holds_instance(home, copying.subject, cls)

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
