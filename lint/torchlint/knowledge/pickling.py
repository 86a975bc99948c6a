"""What pickle and copy ask of an object, and what well-known base classes answer."""

from enum import Enum, auto

from torchlint.knowledge.tables import names


class Copy(Enum):
    PICKLE = auto()
    BY_WORKERS = auto()
    """Pickled where a loader's workers are spawned, as they are on Windows and macOS, and from Python 3.14."""
    DEEP = auto()
    SHALLOW = auto()


COPIERS: dict[str, tuple[Copy, str, int]] = {
    **dict.fromkeys(names("pickle.dump pickle.dumps torch.save"), (Copy.PICKLE, "obj", 0)),
    "joblib.dump": (Copy.PICKLE, "value", 0),
    "copy.copy": (Copy.SHALLOW, "x", 0),
    "copy.deepcopy": (Copy.DEEP, "x", 0),
    "torch.optim.swa_utils.AveragedModel": (Copy.DEEP, "model", 0),
    "torch.nn.TransformerEncoder": (Copy.DEEP, "encoder_layer", 0),
    "torch.nn.TransformerDecoder": (Copy.DEEP, "decoder_layer", 0),
}
"""Callables that copy an argument, with its keyword and position."""
LOADERS = names(
    """torch.utils.data.DataLoader torchdata.stateful_dataloader.StatefulDataLoader webdataset.WebLoader
    monai.data.DataLoader"""
)
SPAWNERS = names("spawn start_processes", "torch.multiprocessing.") | {
    "torch_xla.distributed.xla_multiprocessing.spawn"
}
"""They pickle a function and its arguments, unless they are told to fork."""
_MULTIPROCESSING = ("multiprocessing.", "torch.multiprocessing.")
CONTEXT_GETTERS = frozenset(f"{package}get_context" for package in _MULTIPROCESSING)
START_METHOD_SETTERS = frozenset(f"{package}set_start_method" for package in _MULTIPROCESSING)
PROCESSES = frozenset(f"{package}Process" for package in _MULTIPROCESSING)
POOLS = frozenset(f"{package}{pool}" for package in _MULTIPROCESSING for pool in ("Pool", "pool.Pool")) | names(
    "ProcessPoolExecutor process.ProcessPoolExecutor", "concurrent.futures."
)
POOL_MAPS = names("map map_async starmap starmap_async imap imap_unordered")
POOL_METHODS = POOL_MAPS | names("apply apply_async submit")
"""They pickle their arguments under any start method."""
POOL_CALLBACKS = names("callback error_callback")
SPAWNING_METHODS = ("spawn", "forkserver")

DEEPCOPY, GETSTATE, SETSTATE = "__deepcopy__", "__getstate__", "__setstate__"
INSTANCE_HOOKS = (GETSTATE, SETSTATE, DEEPCOPY)
"""The hooks that are looked up on the instance, where `__getattr__` sees them. `object` has the first from 3.11."""
GETATTR, GETATTRIBUTE = "__getattr__", "__getattribute__"
REDUCERS = ("__reduce__", "__reduce_ex__")
STATE_HOOKS = (GETSTATE, *REDUCERS)
"""With one of these, a class may be pickled without all that it holds."""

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
COMPILERS = names("script trace", "torch.jit.")
SCRIPT_ONLY_ATTRIBUTES = names(
    "graph inlined_graph graph_for code schema save save_to_buffer name qualified_name get_debug_state"
)
"""What a scripted function has and a plain one lacks."""
ACTIVATIONS = names("relu gelu silu elu selu mish tanh sigmoid softplus leaky_relu leakyrelu")
TENSOR_BUILTINS = names("sum round any all", "builtins.")
"""Those that TorchScript turns into torch's operation of the same name."""
SCRIPT_IF_TRACING_SINCE = (1, 8)

DATA_PACKAGES = names(
    """torch.utils.data torchvision.datasets torchvision.transforms torchaudio.datasets torchdata torch_geometric.data
    torch_geometric.datasets torch_geometric.transforms monai.data monai.transforms albumentations webdataset"""
)
"""Their classes store the callables that they are given, and are sent to a loader's workers."""
KEEPING_LAYERS = names("Transformer TransformerEncoderLayer TransformerDecoderLayer", "torch.nn.") | names(
    "torch.nn.TripletMarginWithDistanceLoss"
)
"""torch's modules that store a function."""
HOOK_REGISTRARS = names(
    """register_forward_hook register_forward_pre_hook register_backward_hook register_full_backward_hook
    register_full_backward_pre_hook register_state_dict_pre_hook register_state_dict_post_hook
    register_load_state_dict_pre_hook register_load_state_dict_post_hook _register_state_dict_hook
    _register_load_state_dict_pre_hook"""
)
"""A module keeps what these methods are given."""

WEAK_REFERENCE, OPEN_HANDLE = "a weak reference", "an open handle"
UNPICKLABLE_RESULTS = {
    **dict.fromkeys(names("ref WeakMethod WeakKeyDictionary WeakValueDictionary", "weakref."), WEAK_REFERENCE),
    **dict.fromkeys(
        names(
            """builtins.open io.open codecs.open gzip.open bz2.open lzma.open tarfile.open zipfile.ZipFile mmap.mmap
            sqlite3.connect socket.socket lmdb.open lmdb.Environment h5py.File tables.open_file
            tempfile.TemporaryFile tempfile.NamedTemporaryFile"""
        ),
        OPEN_HANDLE,
    ),
    **dict.fromkeys(names("Lock RLock", "threading."), "a thread lock"),
    **dict.fromkeys(POOLS | {"concurrent.futures.ThreadPoolExecutor"}, "a pool of workers"),
    "threading.local": "thread-local storage",
    "types.MappingProxyType": "a mapping proxy",
}
"""Calls whose result can't be pickled, with what that is."""
CACHES = names("lru_cache cache", "functools.")
DICT_VIEWS = names("keys values items")
ENUMS = names("Enum IntEnum StrEnum Flag IntFlag", "enum.")
CLASS_FACTORIES = ENUMS | names("collections.namedtuple typing.NamedTuple")
"""They make a class, whose name is their first argument."""
CONSUMERS = names("list tuple set sorted sum min max any all len next zip enumerate", "builtins.") | names(
    "ConcatDataset dataset.ConcatDataset", "torch.utils.data."
)
"""They keep nothing of an iterable but its items, or are themselves used up at once."""
GRADIENT_SWITCHES = names("no_grad inference_mode set_grad_enabled")

CALLED_AT_ONCE = names("is_valid_file")
"""Keywords of libraries' datasets for a function that the constructor calls, and doesn't keep."""
