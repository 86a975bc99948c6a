"""Write the table of the weights that `pretrained=True` loads, from an unpacked torchvision. Nothing is imported.

Usage: python scripts/vision_weights.py PATH/TO/torchvision
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from torchlint.knowledge.vision import TABLE


def rows(models: Path) -> Iterator[str]:
    for file in models.rglob("*.py"):
        family = file.parent.relative_to(models).parts
        for function in ast.parse(file.read_text(encoding="utf-8")).body:
            for decorator in function.decorator_list if isinstance(function, ast.FunctionDef) else ():
                if isinstance(decorator, ast.Call) and ast.unparse(decorator.func) == "handle_legacy_interface":
                    for keyword in decorator.keywords:
                        old_name, weights = keyword.value.elts
                        member = weights.attr if isinstance(weights, ast.Attribute) else ""
                        yield f"{'.'.join((*family, function.name))}\t{old_name.value}\t{member}".rstrip()


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (found := sorted(rows(Path(sys.argv[1], "models")))):
        sys.exit(__doc__)
    TABLE.write_text("\n".join(found) + "\n", encoding="utf-8")
