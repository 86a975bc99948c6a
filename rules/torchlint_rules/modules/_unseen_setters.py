"""Whether code that can't be seen adds an attribute at run time, judged by how many classes count on it.

There are too many ways to add one to know them all. But a slip is made once, or is pasted with its class. So if several
classes read a name, each in its own way, and none is seen to have it, something gives it to them.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.source.mentions import Mention
from torchlint_rules.modules._lineage import Lineage
from torchlint_rules.modules._outsiders import Outsiders, nearest_first

_ENOUGH_CLASSES = 3
_ENOUGH_COPIES = 4
"""So many classes of different names are enough even if they read it alike."""
_NEAREST_FILES = 20


def is_widely_expected(model: SemanticModel, name: str) -> bool:
    paths = nearest_first(model, model.project.search(model.path, Mention.INHERITED, name) or [])[:_NEAREST_FILES]
    classes, copies, statements = set[str](), set[str](), set[str]()
    for file in filter(None, (model, *(model.of_file(path) for path in paths if path.endswith(".py")))):
        for node, reads in _classes_that_lack(file, name):
            spelled = {"".join(file.tree.text(file.tree.statement_of(read)).split()) for read in reads}
            copies.add(node.name.value)
            if not spelled <= statements:
                classes.add(node.name.value)
                statements |= spelled
            if len(classes) == _ENOUGH_CLASSES or len(copies) == _ENOUGH_COPIES:
                return True
    return False


def _classes_that_lack(file: SemanticModel, name: str) -> Iterator[tuple[cst.ClassDef, list[cst.Attribute]]]:
    """The modules and datasets that read the name, and that neither set it nor leave that to a base or a subclass."""
    for node in file.tree.nodes(cst.ClassDef):
        lineage = Lineage(file, node)
        mentions = file.tree.attributes_named(name, node)
        reads = [read for read in mentions if file.classes.class_of_self(read.value) is lineage.cls]
        is_a_layer = any(map(file.tree.call_of, reads))
        is_lacking = reads and lineage.is_module_or_dataset and not lineage.may_set(name, is_a_layer=is_a_layer)
        if is_lacking and not Outsiders(file, node).any_subclass(lambda subclass: subclass.may_set(name)):
            yield node, reads
