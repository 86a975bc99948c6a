import libcst as cst
import pytest

from tests.linting import model_of
from torchlint_rules._versions.compatibility import Availability, Compatibility


@pytest.mark.parametrize(
    ("code", "options", "needed", "expected"),
    [
        ("f()", {}, (1, 0), Availability.ASSUMED),
        ("f()", {}, (2, 3), Availability.SURE),
        ("f()", {"target_torch": (2, 3)}, (1, 0), Availability.SURE),
        ("f()", {"target_torch": (2, 2)}, (1, 0), Availability.MISSING),
        ("f()", {"newest_torch": (2, 3)}, (1, 0), Availability.ASSUMED),
        ("f()", {"newest_torch": (2, 2)}, (1, 0), Availability.MISSING),
        ("if torch.__version__ >= '2.3':\n    f()", {}, (1, 0), Availability.SURE),
    ],
)
def test_an_api_of_torch_2_3(code, options, needed, expected):
    model = model_of(code, **options)
    call = next(model.tree.walk(model.tree.module, cst.Call))
    assert model.analysis(Compatibility).availability((2, 3), call, needed=needed) is expected
