"""How a process learns its rank, and what all processes must do together."""

from enum import Enum, auto

from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names

_DIST = "torch.distributed."


class Rank(Enum):
    GLOBAL = auto()
    """It numbers all processes."""
    LOCAL = auto()
    """It numbers those of one machine."""


RANK_FUNCTIONS = {f"{_DIST}get_rank": Rank.GLOBAL, f"{_DIST}get_node_local_rank": Rank.LOCAL}
ENVIRONMENT = "os.environ"
ENVIRONMENT_READERS = names("os.getenv os.environ.get")
RANK_VARIABLES = {
    **dict.fromkeys(names("RANK SLURM_PROCID OMPI_COMM_WORLD_RANK PMI_RANK"), Rank.GLOBAL),
    **dict.fromkeys(names("LOCAL_RANK SLURM_LOCALID OMPI_COMM_WORLD_LOCAL_RANK"), Rank.LOCAL),
}
"""Those that torchrun, Slurm and MPI set."""
RANK_ATTRIBUTES = {
    **dict.fromkeys(names("global_rank process_index"), Rank.GLOBAL),
    **dict.fromkeys(names("local_rank local_process_index"), Rank.LOCAL),
}
"""The frameworks', and the option that `torch.distributed.launch` passes."""
FIRST_RANK_FLAGS = names(
    "is_main_process is_local_main_process is_global_zero is_world_process_zero is_local_process_zero"
)
"""The frameworks' attributes and methods that are true on rank 0."""

JOIN_GROUP = f"{_DIST}init_process_group"
SPAWNERS = names("spawn start_processes", "torch.multiprocessing.")
"""They start processes on this machine, and give each its number as the first argument."""
LOOPBACK = ("localhost", "127.0.0.1")

COLLECTIVES = {
    _DIST + name: position
    for position, group in {
        0: "barrier monitored_barrier",
        2: """all_gather all_gather_into_tensor all_gather_object all_reduce all_to_all broadcast
            broadcast_object_list""",
        3: "gather gather_object reduce reduce_scatter reduce_scatter_tensor scatter scatter_object_list",
        4: "all_to_all_single",
    }.items()
    for name in sorted(names(group))
}
"""With the position of `group`."""
WORLD = f"{_DIST}group.WORLD"

SET_DEVICE = frozenset(f"torch.{kind}.set_device" for kind in (*tensors.ACCELERATORS, "mlu", "musa")) | names(
    "set_device_index set_device_idx", "torch.accelerator."
)
SAVES = {"torch.save": "f", "safetensors.torch.save_file": "filename"}
"""With the name of their second parameter, which is the file."""
LOADS = {"torch.load": "f", "safetensors.torch.load_file": "filename"}
SEEDS = names("manual_seed seed_everything set_seed")
UNSHARDED_SAMPLERS = names("RandomSampler SequentialSampler", "torch.utils.data.")

MODULE_MEMBERS = names(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches
    eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict
    modules mtia named_buffers named_children named_modules named_parameters parameters register_backward_hook
    register_buffer register_forward_hook register_forward_pre_hook register_full_backward_hook
    register_full_backward_pre_hook register_load_state_dict_post_hook register_load_state_dict_pre_hook
    register_module register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu zero_grad"""
)
"""The public ones of `nn.Module`, which every wrapper has."""

# A name is only a hint. These keep a rule quiet where the code can't be followed.
RANK_WORDS = names(
    """chief coordinator getpid gpu leader main master node pid primary proc process rank rank0 ranks root shard should
    worker zero"""
)
GROUP_WORDS = names(
    """distributed dist ddp world initialized parallel processes gpus multi multigpu ngpu ngpus device_count deepspeed
    fsdp"""
)
