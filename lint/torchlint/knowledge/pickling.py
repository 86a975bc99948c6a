"""What pickle and copy ask of an object, and what well-known base classes answer."""

from enum import Enum, auto

from torchlint.knowledge.tables import names


class Copy(Enum):
    PICKLE = auto()
    DEEP = auto()
    SHALLOW = auto()


COPIERS: dict[str, tuple[Copy, str, int]] = {
    **dict.fromkeys(names("pickle.dump pickle.dumps torch.save"), (Copy.PICKLE, "obj", 0)),
    "joblib.dump": (Copy.PICKLE, "value", 0),
    "torch.multiprocessing.spawn": (Copy.PICKLE, "args", 1),
    "copy.copy": (Copy.SHALLOW, "x", 0),
    "copy.deepcopy": (Copy.DEEP, "x", 0),
    "torch.optim.swa_utils.AveragedModel": (Copy.DEEP, "model", 0),
    "torch.nn.TransformerEncoder": (Copy.DEEP, "encoder_layer", 0),
    "torch.nn.TransformerDecoder": (Copy.DEEP, "decoder_layer", 0),
}
"""Callables that copy an argument, with its keyword and position."""
LOADER = "torch.utils.data.DataLoader"

DEEPCOPY, GETSTATE, SETSTATE = "__deepcopy__", "__getstate__", "__setstate__"
INSTANCE_HOOKS = (GETSTATE, SETSTATE, DEEPCOPY)
"""The hooks that are looked up on the instance, where `__getattr__` sees them. `object` has the first from 3.11."""
GETATTR, GETATTRIBUTE = "__getattr__", "__getattribute__"
REDUCERS = ("__reduce__", "__reduce_ex__")

DICT_WRAPPERS = {"collections.UserDict": "data", "collections.ChainMap": "maps"}
"""Mappings that keep their items in an attribute."""
FILLING_DICTS = names("defaultdict Counter", "collections.") | names("DefaultDict Counter", "typing.")
"""Those that have a value for every key."""
DICTS = FILLING_DICTS | names("builtins.dict typing.Dict collections.OrderedDict typing.OrderedDict")
CONTAINERS = DICTS | names("list tuple set frozenset str", "builtins.") | names("List Tuple NamedTuple", "typing.")
"""Those whose instances need have no attributes, in which case `__setstate__` is not asked for."""

DATA_HOLDERS = names(
    "Subset ConcatDataset ChainDataset TensorDataset StackDataset DataLoader BatchSampler", "torch.utils.data."
)
"""Those whose own `__init__` gives instances attributes."""

REBUILT_BY_CONSTRUCTOR = FILLING_DICTS | names(
    "collections.OrderedDict typing.OrderedDict collections.deque builtins.set builtins.frozenset"
)
"""Those whose copies are never blank, because `__init__` runs first."""
NEVER_COPIED = names("builtins.type abc.ABCMeta types.ModuleType typing.Protocol typing_extensions.Protocol") | names(
    "Enum IntEnum StrEnum Flag IntFlag EnumMeta EnumType", "enum."
)
"""Those whose instances are pickled by name, or not at all."""

STREAM_METHODS = ("flush", "fileno", "isatty", "write")
"""A wrapper with one of these holds a file, which can't be pickled anyway."""

KNOWN_TORCH_BASES = ("torch.nn.", "torch.optim.", "torch.utils.data.", "torch.distributions.", "torch.Tensor")
"""Prefixes of the classes whose hooks are all listed here."""
HOOKED_BASES = names(
    """numpy pandas scipy sklearn sympy xarray h5py PIL matplotlib tensorflow keras jax flax pydantic pydantic_settings
    msgspec sqlalchemy django traitlets wrapt ray omegaconf ml_collections addict box munch datasets transformers
    tokenizers accelerate peft tensordict dgl mmcv.Config mmengine.Config mmengine.config torch_geometric.data.storage
    gym.utils gymnasium.utils PyQt5 PyQt6 PySide6 tkinter array ctypes datetime decimal fractions functools io logging
    multiprocessing pathlib random socket threading types unittest mock uuid weakref"""
)
"""Outside packages and classes whose subclasses may inherit hooks, or are never pickled."""
MODULE_HOOKS = frozenset({GETSTATE, SETSTATE})
INHERITED_HOOKS: dict[str, frozenset[str]] = {
    **dict.fromkeys(names("Tensor nn.Parameter", "torch."), frozenset(INSTANCE_HOOKS)),
    **dict.fromkeys(names("Optimizer SGD Adam AdamW Adagrad Adadelta RMSprop", "torch.optim."), MODULE_HOOKS),
}

FIELD_SPECIFIERS = names("dataclasses.field attr.ib attr.attrib attr.field attrs.field")
"""Calls in a class body that leave no class attribute behind."""
PLAIN_CLASS_DECORATORS = names("dataclasses.dataclass functools.total_ordering typing.final typing_extensions.final")

CALLERS = names("builtins.map builtins.callable torch.utils.checkpoint.checkpoint")
"""Functions that need no more of an argument than that it can be called."""
SCALARS = names("int float bool str", "builtins.")
INSPECTORS = names("isinstance type hasattr getattr", "builtins.")
SCRIPT_ONLY_ATTRIBUTES = names(
    "graph inlined_graph graph_for code schema save save_to_buffer name qualified_name get_debug_state"
)
"""What a scripted function has and a plain one lacks."""
TENSOR_BUILTINS = names("sum round any all", "builtins.")
"""Those that TorchScript turns into torch's operation of the same name."""
SCRIPT_IF_TRACING_SINCE = (1, 8)
KEEPING_CLASSES = names("torch.utils.data.DataLoader torchvision.transforms.Lambda torchvision.transforms.Compose")
"""Outside classes, other than modules, that store the callables that they are given and are sent to workers."""
