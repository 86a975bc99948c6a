"""How values pass through the standard library, and through torch's wrappers."""

from torchlint.knowledge import frameworks
from torchlint.knowledge.tables import names

NAMESPACES = names("types.SimpleNamespace argparse.Namespace")
NAMED_TUPLES = names("typing.NamedTuple typing_extensions.NamedTuple")
TYPED_DICTS = names("typing.TypedDict typing_extensions.TypedDict")
FIELD_REPLACERS = names("dataclasses.replace copy.replace attr.evolve attrs.evolve")
"""They copy an object, with the fields that their keywords give."""
RECORD_DECORATORS = names("dataclasses.dataclass attr.dataclass attr.define attr.frozen attrs.define attrs.frozen")

IDENTITIES = {"typing.cast": 1, "typing_extensions.cast": 1, "torch.jit.annotate": 1, "torch.jit._unwrap_optional": 0}
"""Functions that return their argument at this position."""

PLAIN_CONTEXTS = names("nullcontext closing", "contextlib.")
"""`with` binds their argument."""

SEQUENCE_COPIES = names("list tuple iter", "builtins.") | names("collections.deque")
"""They give the items of their argument, in order."""
SEQUENCE_SHUFFLES = names("set frozenset sorted reversed", "builtins.") | names("chain cycle islice", "itertools.")
"""They give items of their arguments, at other positions."""
MAPPINGS = names("builtins.dict collections.OrderedDict collections.defaultdict types.MappingProxyType")
PROGRESS_BARS = names("tqdm auto.tqdm autonotebook.tqdm notebook.tqdm", "tqdm.") | {"rich.progress.track"}

ADD_ITEM = names("append appendleft insert add")
ADD_ITEMS = names("extend extendleft")
"""Methods that put their last argument, or its items, into a sequence or set."""

CHECKPOINTS = names("torch.utils.checkpoint.checkpoint deepspeed.checkpointing.checkpoint")
"""They call their first argument with the others, and return its result."""
FUNCTION_WRAPPERS = names("torch.compile torch.jit.script torch.jit.script_if_tracing")
"""Given a function, they return one that computes the same."""

_CHANGE_IN_PLACE = names(
    """SyncBatchNorm.convert_sync_batchnorm utils.weight_norm utils.spectral_norm utils.parametrizations.weight_norm
    utils.parametrizations.spectral_norm utils.parametrizations.orthogonal""",
    "torch.nn.",
)
WRAPPERS = _CHANGE_IN_PLACE | frameworks.SHARDS_IN_PLACE | frozenset(frameworks.WRAPPERS)
"""Their result stands for their first argument: it has the same weights and the same mode."""

COMMON_METHODS = names(
    """size to item cpu cuda numpy tolist clone nonzero astype dot type max min sort argsort topk matmul mm t
    append extend insert keys values items format join split strip lower upper replace startswith endswith"""
)
"""Those of tensors, arrays, containers and strings that a project's own classes seldom have."""

ARRAY_PROPERTIES = names("shape ndim T mT is_cuda")
"""Computed by a tensor or an array, so no store leads to them."""
