"""What stands where a constructor should have used one of its options."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes


def stands_in_for(param: cst.Param, literal: object) -> bool:
    """Whether it is the option's default, or a size where there is none. Any other literal was chosen on purpose."""
    if param.default is None:
        return isinstance(literal, int) and literal > 1
    return literal is not ... and literal == nodes.literal(param.default)


def stored_in_its_place(
    model: SemanticModel, init: cst.FunctionDef, owner: Class, param: cst.Param
) -> cst.BaseExpression | None:
    """What the attribute of the option's name gets, if that is its default or an option that has another use too."""
    stores = model.scopes.inside(init).bindings.get(f"self.{param.name.value}", ())
    value = stores[0].assigned if stores else None
    if value is None or not model.classes.reads(owner, param.name.value):
        return None
    binding = model.variables.only_binding(value)
    if binding and isinstance(binding.node, cst.Param):
        return value if len(model.variables.uses(binding)) > 1 else None
    return value if len(stores) == 1 and stands_in_for(param, nodes.literal(value)) else None
