from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite
from torchlint.knowledge import distributed
from torchlint.knowledge.frameworks import Wrapper
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import key_read_by
from torchlint.semantic.infer.call_graph import Frame
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training.distributed._branches import is_in_branch_for_bare_model
from torchlint_rules.training.distributed._wrapping_rule import WrappingRule
from torchlint_rules.training.distributed._wrappings import Wrapping

_LOADS, _SAVES = frozenset(distributed.LOADS), frozenset(distributed.SAVES)
_COPIES = ("copy.deepcopy", "copy.copy")
_NAMES = ("load_state_dict", "save", "save_file")


_Name = int | str | None


class _Contents(NamedTuple):
    """Of a saved object."""

    entries: set[_Name]
    states: dict[tuple[_Name, ...], list[Place]]
    """The models whose state lies under some keys."""


class _Searches(NamedTuple):
    """They remember their answers: each load is held against each save, and a large trainer has hundreds of both."""

    contents: Callable[[cst.BaseExpression, Frame | None], _Contents]
    entries_read_from: Callable[[cst.BaseExpression, Frame | None], set[_Name]]
    spellings: Callable[[cst.BaseExpression, Frame | None], set[object]]


class _Keys(NamedTuple):
    """The wrappers that leave their mark on a model's keys."""

    model: Place
    wrappers: dict[str, Wrapper]
    """By their prefix."""


class WrapperKeysInCheckpoint(WrappingRule):
    """Weights that are saved from a wrapper and loaded into the bare model, or the reverse.

    ## Why it matters

    DDP and `DataParallel` put `module.` before each key of their `state_dict`, and `torch.compile` puts `_orig_mod.`.
    No key then fits the other model. Loading raises, which one learns when a job has to resume. With `strict=False`
    it loads nothing, and the run goes on from random weights.

    ## Example

    ```python
    def train(network, path):
        network.load_state_dict(torch.load(path, weights_only=True))
        model = torch.nn.parallel.DistributedDataParallel(network)
        torch.save(model.state_dict(), path)
    ```

    Use instead:

    ```python
    def train(network, path):
        network.load_state_dict(torch.load(path, weights_only=True))
        model = torch.nn.parallel.DistributedDataParallel(network)
        torch.save(model.module.state_dict(), path)
    ```

    ## Not reported

    State whose keys are looked at or changed before it is loaded. A file that isn't seen to be the program's own: it
    must have the same path as one that is saved, or the same entries. Two scripts, neither of which imports the other.

    ## Fix safety

    There is no fix: checkpoints that exist already decide which side has to change.
    """

    code = "TL804"
    help = "Save and load the model inside the wrapper, such as `model.module`"

    def concerns(self, wrapping: Wrapping) -> bool:
        return bool(wrapping.wrapper.key_prefix)

    def starting_points(self) -> list[cst.CSTNode]:
        """A script that neither trains nor takes any state has no keys of its own making."""
        takes_state = self.concerned and self.tree.mentions("state_dict")
        return [call for name in _NAMES for call in self.tree.calls_named(name)] if takes_state else []

    def check(self, timeline: Timeline) -> None:
        for event in timeline.calls:
            match event.node:
                case cst.Call(
                    func=cst.Attribute(value=model, attr=cst.Name(value="load_state_dict")), args=[state, *_]
                ):
                    self._check_load(event, event.place(model), event.place(state.value))

    @cached_property
    def _searches(self) -> _Searches:
        return _Searches(cache(self._contents), cache(self._entries_read_from), cache(self._spellings))

    @cached_property
    def _saves(self) -> list[Event]:
        events = (event for timeline in self.timelines for event in timeline.calls)
        return [event for event in events if event.home.call_to(event.node, _SAVES) and not event.is_dead]

    def _check_load(self, load: Event, receiver: Place, state: Place) -> None:
        savers = [] if load.is_dead else list(self._savers_of(state, receiver))
        loaded = self._keys_of(receiver) if savers and not self._is_reworked(state) else None
        saved = [keys for saver in savers if loaded and (keys := self._keys_of(saver))]
        if (
            loaded
            and len(saved) == len(savers)
            and all(keys.wrappers.keys() != loaded.wrappers.keys() for keys in saved)
        ):
            self._report(load, saved[0], loaded)

    def _keys_of(self, model: Place) -> _Keys | None:
        stack = self.wrappings.stack_at(model)
        marking = [found for found in stack.wrappings if found.wrapper.key_prefix]
        if not all(self.wrappings.is_of_a_model(found) for found in marking):
            return None
        if any(is_in_branch_for_bare_model(self.model, model, found) for found in marking):
            return None
        wrappers = {found.wrapper.key_prefix: found.wrapper for found in marking}
        return _Keys(model, wrappers) if stack.is_complete else None

    def _savers_of(self, state: Place, receiver: Place) -> Iterator[Place]:
        """The models whose `state_dict` it may be: at first hand, or through a file."""
        for place in self.model.flow.backward(state, through=self._copied, callers=True):
            if saver := _owner_of_state(place):
                yield saver
            elif self.model.file_of(place.node).call_to(place.node, _LOADS):
                savers = [saver for save in self._saves for saver in self._saved_by(save, place)]
                own = [saver for saver in savers if self.model.analysis(Objects).may_be_same(saver, receiver)]
                yield from own or savers

    def _saved_by(self, save: Event, load: Place) -> list[Place]:
        """The models whose state a save puts where a load finds it, if the two seem to have the same file."""
        site = CallSite(cst.ensure_type(save.node, cst.Call))
        if (saved := site.value("obj", 0)) is None:
            return []
        entries, states = self._searches.contents(saved, save.frame)
        if not (savers := states.get(tuple(key.name for key in load.path), [])):
            return []
        read = self._searches.entries_read_from(load.node, load.frame)
        return savers if (len(read) > 1 and read <= entries) or self._has_same_path(save, site, load) else []

    def _contents(self, saved: cst.BaseExpression, frame: Frame | None) -> _Contents:
        contents, start = _Contents(set(), {}), Place(saved, frame=frame)
        for place in self.model.flow.backward(start, through=self._copied, into_containers=True, callers=True):
            contents.entries.update(key.name for key in place.within[:1])
            if saver := _owner_of_state(place):
                contents.states.setdefault(tuple(key.name for key in place.within), []).append(saver)
        return contents

    def _entries_read_from(self, load: cst.BaseExpression, frame: Frame | None) -> set[_Name]:
        places = (place for place in self.model.flow.forward(Place(load, frame=frame)) if not place.path)
        parents = (self.model.file_of(place.node).tree.parent(place.node) for place in places)
        keys = (key_read_by(parent) for parent in parents if isinstance(parent, cst.Subscript))
        return {key.name for key in keys if key and key.name}

    def _has_same_path(self, save: Event, site: CallSite, load: Place) -> bool:
        written = site.value("f", 1) or site.value("filename")
        read = CallSite(cst.ensure_type(load.node, cst.Call)).value("f", 0)
        if written is None or read is None:
            return False
        spellings = self._searches.spellings
        return not spellings(written, save.frame).isdisjoint(spellings(read, load.frame))

    def _spellings(self, path: cst.BaseExpression, frame: Frame | None) -> set[object]:
        """Its text where it is made. That of a variable which is passed in means nothing outside its function."""
        found: set[object] = set()
        for source in self.model.flow.sources(Place(path, frame=frame), callers=True):
            home = self.model.file_of(source.node)
            if isinstance(source.node, cst.Name):
                found.update(home.bindings(source.node))
            else:
                found.add(nodes.string_value(source.node) or home.tree.text(source.node))
        return found

    def _copied(self, place: Place) -> list[cst.BaseExpression]:
        copy = self.model.file_of(place.node).call_to(place.node, _COPIES)
        return [argument.value for argument in copy.node.args[:1]] if copy else []

    def _is_reworked(self, state: Place) -> bool:
        """Whether any code but the load gets at its keys."""
        for earlier in self.model.flow.backward(state, callers=True):
            home = self.model.file_of(earlier.node)
            reads = [read for binding in home.bindings(earlier.node) for read in home.reads(binding)]
            if any(self._gets_at_keys(Place(read, earlier.path)) for read in reads):
                return True
        return False

    def _gets_at_keys(self, place: Place) -> bool:
        home, node = self.model.file_of(place.node), place.node
        parent = home.tree.parent(node)
        if place.path:
            key = key_read_by(parent) if isinstance(parent, cst.Subscript) else None
            is_entry = key is not None and key.may_equal(place.path[0])
            return is_entry and self._gets_at_keys(Place(cst.ensure_type(parent, cst.Subscript), place.path[1:]))
        if call := home.tree.call_given(node):
            return nodes.last_name(call.func) not in _NAMES and not home.flow.goes_on(node)
        return isinstance(parent, cst.Attribute | cst.For | cst.CompFor | cst.AssignTarget)

    def _report(self, load: Event, saved: _Keys, loaded: _Keys) -> None:
        name = load.text(loaded.model.node)
        if extra := sorted(saved.wrappers.keys() - loaded.wrappers.keys()):
            cause = f"The keys were saved from a `{saved.wrappers[extra[0]].name}` and start with `{extra[0]}`"
        else:
            prefix = min(loaded.wrappers.keys() - saved.wrappers.keys())
            cause = f"The keys were saved without the `{prefix}` that a `{loaded.wrappers[prefix].name}` expects"
        is_lenient = nodes.literal(CallSite(cst.ensure_type(load.node, cst.Call)).value("strict", 1)) is False
        effect = f"`{name}` silently keeps its old weights" if is_lenient else f"loading them into `{name}` raises"
        origin = Event.at(self.model, saved.model.node)
        self.report_event(load, f"{cause}, so {effect}", None, (origin, "they come from here"))


def _owner_of_state(place: Place) -> Place | None:
    match place.node:
        case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="state_dict"))) if not place.path:
            return Place(owner, frame=place.frame)
    return None
