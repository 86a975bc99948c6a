"""The weights that `pretrained=True` means to torchvision's builders. `scripts/vision_weights.py` writes the table."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("vision_weights.tsv")
# torchvision 0.13, which brought `weights`, goes with this torch.
TORCH_WITH_WEIGHTS = (1, 12)
KEYWORDS = {"pretrained": "weights", "pretrained_backbone": "weights_backbone"}

_FAMILIES = "detection|optical_flow|quantization|segmentation|video"
_BUILDER = re.compile(rf"torchvision\.models\.((?:{_FAMILIES})\.)?(?:\w+\.)?(\w+)")


@cache
def builders() -> Mapping[str, Mapping[str, str]]:
    """By name under `torchvision.models`, then by old keyword. It is empty where other arguments decide."""
    table: dict[str, dict[str, str]] = {}
    for row in TABLE.read_text(encoding="utf-8").splitlines():
        builder, keyword, *weights = row.split("\t")
        table.setdefault(builder, {})[keyword] = "".join(weights)
    return table


def legacy_weights(qualified: str | None) -> Mapping[str, str]:
    found = _BUILDER.fullmatch(qualified or "")
    return builders().get("".join(found.groups("")), {}) if found else {}
