"""The versions of torch that one requirement allows, in the spellings of pip, Poetry and conda.

Not `packaging`: it rejects the last two, and forms such as `>=1.7.*` that pip accepted for years.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from torchlint.config.options import TorchVersion

_LAST_OF_MAJOR = {0: (0, 4), 1: (1, 13)}
# conda's `pytorch-cpu` and `pytorch-gpu` have torch's version. `pytorch-cuda` has CUDA's.
NAME = r"(?:torch|pytorch(?:-[cg]pu)?)"
_REQUIREMENT = re.compile(rf"(?:[\w./:-]+::)?{NAME}(?![\w.:/-])\s*(?:\[[\w\s,.-]*\])?(.*)", re.IGNORECASE | re.DOTALL)
_CLAUSE = re.compile(
    r"""[\s,("']*(?P<operator>===?|~=|[<>!]=|=>|[<>=^~])?\s*v?"""
    r"(?P<release>\d{1,2}(?:\.\d{1,9}){0,3})(?!\d)(?P<wildcard>\.?\*|\.x)?(?P<suffix>[\w.+*-]*)"
)
_BRACKETED_VERSION = re.compile(r"\[(?:[^\]]{0,200}?,\s*)?version\s*=")
_PACKAGE_FILE = re.compile(rf"(?:^|[/\\\s]){NAME}-(\d\.\d+)[^/\s]*\.(?:whl|conda|tar\.\w+)(?![^#?\s])", re.IGNORECASE)
_TAG = re.compile(r"/pytorch(?:\.git)?@(?:v|release/)(\d\.\d+)")


class TorchRange(NamedTuple):
    """Both ends are included. None is an open end."""

    oldest: TorchVersion | None = None
    newest: TorchVersion | None = None
    source: str | None = None
    """The file that says so."""

    @property
    def is_bounded(self) -> bool:
        return bool(self.oldest or self.newest)

    def narrowed(self, other: "TorchRange") -> "TorchRange":
        """What both allow. If they contradict each other, `self` stands."""
        oldest = max(filter(None, (self.oldest, other.oldest)), default=None)
        newest = min(filter(None, (self.newest, other.newest)), default=None)
        if oldest and newest and oldest > newest:
            return self
        is_from_other = oldest != self.oldest if oldest else newest != self.newest
        return TorchRange(oldest, newest, other.source if is_from_other else self.source)


def covering(alternatives: Iterable[TorchRange]) -> TorchRange:
    """The range that holds all the alternatives. One without a bound says nothing, and is left out."""
    bounded = [alternative for alternative in alternatives if alternative.is_bounded]
    if not bounded:
        return TorchRange()
    lowest = min(bounded, key=lambda alternative: alternative.oldest or alternative.newest or ())
    has_floor = any(alternative.oldest for alternative in bounded)
    ceilings = [alternative.newest for alternative in bounded if alternative.newest]
    newest = max(ceilings) if len(ceilings) == len(bounded) else None
    return TorchRange((lowest.oldest or lowest.newest) if has_floor else None, newest, lowest.source)


def of_requirements(requirements: object, source: str) -> list[TorchRange]:
    """One range for each requirement on torch in a list. Anything else in it is passed over."""
    lines = [line for line in requirements if isinstance(line, str)] if isinstance(requirements, list) else []
    ranges = (_of_requirement(line.strip()) for line in lines if "torch" in line.lower())
    return [found._replace(source=source) for found in ranges if found]


def of_table(dependencies: object, source: str) -> list[TorchRange]:
    """The same for a table from names to versions, as Poetry, Pipenv and pixi have."""
    if not isinstance(dependencies, dict):
        return []
    entries = [entry for name, entry in dependencies.items() if re.fullmatch(NAME, name, re.IGNORECASE)]
    alternatives = [item for entry in entries for item in (entry if isinstance(entry, list) else [entry])]
    return [_of_entry(alternative)._replace(source=source) for alternative in alternatives]


def of_address(address: str) -> TorchRange | None:
    """For the path or URL of a wheel, a conda package or a tag."""
    if found := _PACKAGE_FILE.search(address) or _TAG.search(address):
        return of_specifier(f"=={found.group(1)}")
    return None


def of_specifier(specifier: str) -> TorchRange:
    return covering(map(_of_clauses, re.split(r"\|\|?", specifier)))


def _of_requirement(line: str) -> TorchRange | None:
    line = line.partition(";")[0].rstrip()
    if not (named := _REQUIREMENT.match(line)):
        return of_address(line) if "/" in line or line.endswith(".whl") else None
    rest = named.group(1).strip()
    if rest.startswith("@"):
        return of_address(rest[1:]) or TorchRange()
    bracket = _BRACKETED_VERSION.match(rest)
    return of_specifier(rest[bracket.end() :] if bracket else rest)


def _of_entry(entry: object) -> TorchRange:
    if not isinstance(entry, dict):
        return of_specifier(str(entry))
    if "version" in entry:
        return of_specifier(str(entry["version"]))
    addresses = [str(entry[key]) for key in ("url", "path", "file") if key in entry]
    addresses += [f"{entry.get('git')}@{entry[key]}" for key in ("tag", "rev", "ref", "branch") if key in entry]
    return covering(filter(None, map(of_address, addresses)))


def _of_clauses(text: str) -> TorchRange:
    """Reads up to the first thing that is no clause, such as conda's build string, which may hold CUDA's version."""
    allowed, position = TorchRange(), 0
    while clause := _CLAUSE.match(text, position):
        if position and clause["operator"] in (None, "="):
            break
        allowed, position = allowed.narrowed(_of_clause(clause)), clause.end()
    return allowed


def _of_clause(clause: re.Match[str]) -> TorchRange:
    release = [int(part) for part in clause["release"].split(".")]
    major, minor, patch, *_ = *release, 0, 0
    version, operator = (major, minor), clause["operator"]
    end_of_major = _LAST_OF_MAJOR.get(major)
    match operator:
        case "!=":
            return TorchRange()
        case ">" | ">=" | "=>":
            return TorchRange(version)
        case "<" if not patch:
            return TorchRange(None, (major, minor - 1) if minor else _LAST_OF_MAJOR.get(major - 1))
        case "<" | "<=":
            return TorchRange(None, end_of_major if clause["wildcard"] and len(release) == 1 else version)
        case "^":
            return TorchRange(version, end_of_major)
        case "~=":
            return TorchRange(version, version if len(release) > 2 else end_of_major)
    is_whole_major = len(release) == 1 and (clause["wildcard"] or operator not in ("==", "==="))
    return TorchRange(version, end_of_major if is_whole_major else version)
