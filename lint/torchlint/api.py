"""All that a rule may import from torchlint."""

from torchlint import selectors
from torchlint.config.options import CaptureTarget, LintOptions
from torchlint.findings import Edit, Elsewhere, Fix, Related, Severity
from torchlint.knowledge import capture, effects, layers, signatures, tensors, training, vision
from torchlint.knowledge.pickling import Copy
from torchlint.knowledge.tables import names
from torchlint.knowledge.torch_api import Status, facts_by_word
from torchlint.rule import Rule
from torchlint.semantic.building.constructions import Built
from torchlint.semantic.building.conversions import is_redundant
from torchlint.semantic.building.fates import Fate
from torchlint.semantic.building.parts import holds_instance
from torchlint.semantic.capture.captured import CapturedFunction
from torchlint.semantic.capture.contents import Contents, Source
from torchlint.semantic.capture.outputs import feeds_output
from torchlint.semantic.capture.recorded_devices import recorded_device
from torchlint.semantic.capture.traced import Traced, TracedForm, untraceable
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import SOME, Confidence, Container, Device, DeviceKind, Instance, Primitive, Tensor
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.pickling.copying import copying_call
from torchlint.semantic.pickling.keeping import fate_of
from torchlint.semantic.pickling.scripting import scripted_by
from torchlint.semantic.pickling.snapshots import LiveView, Snapshot, live_views
from torchlint.semantic.placement.devices import LiteralDevice
from torchlint.semantic.placement.stored import Stored
from torchlint.semantic.placement.trails import Trail
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.slips.axes import is_elementwise_layer, meant_axis
from torchlint.semantic.slips.compared import is_built_at_run_time, may_be_array
from torchlint.semantic.slips.intent import Intent, intent_of
from torchlint.semantic.torch_api.compatibility import Availability
from torchlint.semantic.training.actions import Act, Action
from torchlint.semantic.training.gradients import Provenance
from torchlint.semantic.training.iterators import Consumption
from torchlint.semantic.training.totals import Total
from torchlint.semantic.training.updates import Update
from torchlint.source.text import Span
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

__all__ = [
    "SOME",
    "Act",
    "Action",
    "Availability",
    "Binding",
    "BindingKind",
    "Built",
    "CallSite",
    "CaptureTarget",
    "CapturedFunction",
    "Class",
    "Condition",
    "Confidence",
    "Consumption",
    "Container",
    "Contents",
    "Copy",
    "Device",
    "DeviceKind",
    "Edit",
    "Elsewhere",
    "Fate",
    "Fix",
    "Instance",
    "Intent",
    "LintOptions",
    "LiteralDevice",
    "LiveView",
    "Primitive",
    "Provenance",
    "Related",
    "Rule",
    "SemanticModel",
    "Severity",
    "Snapshot",
    "Source",
    "Span",
    "Status",
    "Stored",
    "Tensor",
    "Total",
    "Traced",
    "TracedForm",
    "Trail",
    "Update",
    "capture",
    "copying_call",
    "effects",
    "facts_by_word",
    "fate_of",
    "feeds_output",
    "holds_instance",
    "intent_of",
    "is_built_at_run_time",
    "is_elementwise_layer",
    "is_redundant",
    "layers",
    "live_views",
    "may_be_array",
    "meant_axis",
    "names",
    "nodes",
    "recorded_device",
    "scripted_by",
    "selectors",
    "signatures",
    "tensors",
    "training",
    "untraceable",
    "vision",
]
