"""Classes that a call makes under one name and the file keeps under another, so that pickle can't find them.

_status = Enum("Status", "UNSET")    # pickle looks for `Status`
"""

from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling
from torchlint.syntax import nodes


class Misnamed(NamedTuple):
    given: cst.BaseExpression
    """The string that names it."""
    variable: str
    instances: Sequence[cst.BaseExpression]
    """Its calls, and an enumeration's members."""


def misnamed_class(model: SemanticModel, node: cst.Call) -> Misnamed | None:
    call = model.call_to(node, pickling.CLASS_FACTORIES)
    given = call.value("typename", 0) if call else None
    name, bindings = nodes.string_value(given), model.scopes.bound_from(node)
    if call is None or given is None or name is None or len(bindings) != 1 or not call.omits("qualname"):
        return None
    variable, top = bindings[0], model.scopes.module
    if variable.scope is not top or "." in variable.name or name in top.bindings:
        return None
    users = (model.tree.parent(use) for use in model.variables.uses(variable))
    makers = (cst.Call, cst.Attribute, cst.Subscript) if call.qualified in pickling.ENUMS else (cst.Call,)
    instances = [user for user in users if isinstance(user, cst.BaseExpression) and isinstance(user, makers)]
    return Misnamed(given, variable.name, instances)
