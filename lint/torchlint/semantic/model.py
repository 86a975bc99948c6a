"""The one object that rules ask."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from pathlib import PurePath

import libcst as cst

from torchlint.semantic.dataflow.flow import ValueFlow
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import CallGraph
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import AbstractValue
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.summaries.summaries import Summaries


class SemanticModel(ResolvedFile):
    """What one file's code means. An answer may be unknown, and unknown means silence.

    Beside the parts below it has `scopes`, `variables`, `cfg`, `guards`, `loops`, `names` and `classes`. What only some
    rules need is asked for by its type: `model.analysis(TrainingLoops)`.
    """

    @cached_property
    def values(self) -> Solver:
        """What an expression may evaluate to."""
        return self.analysis(Solver)

    @cached_property
    def calls(self) -> CallGraph:
        """What a call may run, and who calls a function."""
        return self.values.calls

    @cached_property
    def flow(self) -> ValueFlow:
        """Where a value comes from, and where it goes."""
        return self.analysis(ValueFlow)

    @cached_property
    def summaries(self) -> Summaries:
        """What the functions that a piece of code calls do and return."""
        return Summaries(self)

    @cached_property
    def is_a_test(self) -> bool:
        """Whether the file is a part of a test suite. A script that evaluates a model may be named like one."""
        stem, functions = PurePath(self.path).stem, self.tree.nodes(cst.FunctionDef)
        is_named = stem.startswith("test_") or stem.endswith("_test")
        is_collected = is_named and any(function.name.value.startswith("test_") for function in functions)
        is_in_a_suite = self.is_in_a_package(("test", "tests", "testing"))
        return is_collected or is_in_a_suite or self.tree.mentions("pytest") or self.tree.mentions("TestCase")

    def is_in_a_package(self, names: Collection[str]) -> bool:
        """At any depth. A folder that is no package, nor in one, may lie outside the project and says nothing."""
        levels = (level for level, folder in enumerate(PurePath(self.path).parents, 1) if folder.name in names)
        inits = (f"{'.' * (level + above)}__init__" for level in levels for above in (0, 1))
        return any(self.project.find_module(self.path, init) for init in inits)

    def value_at(self, place: Place) -> AbstractValue:
        """What the expression at a place, in any file, may evaluate to in the calls that lead there."""
        return self.file_of(place.node).values.of(place.node, place.frame)

    def in_forward(self, node: cst.CSTNode) -> bool:
        """Whether `node` is in a module's `forward`, or in something in this file that one calls."""
        return self.calls.in_forward(node)

    def origins(self, node: cst.BaseExpression, *, through_attributes: bool = True) -> list[cst.BaseExpression]:
        """The expressions in this file whose value `node` may have. A parameter is its own origin."""
        return self.flow.origins(node, through_attributes=through_attributes)
