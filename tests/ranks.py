"""Runs a function in two processes that form a gloo group on loopback."""

import datetime
import multiprocessing
import os
import pickle
import signal
import tempfile
import traceback
from pathlib import Path

import torch
import torch._dynamo  # Optimizers and DDP import it, which would take seconds in each fork.
import torch.distributed as dist

_PATIENCE = 100


def on_two_ranks(function, *, machines=1):
    """What `function()` returns on each rank. With two `machines`, both have local rank 0.

    A collective that only one rank joins fails as soon as the other is done, so no test waits for a timeout.
    """
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as scratch:
        connected = fork.Barrier(2)
        workers = [
            fork.Process(target=_work, args=(function, rank, machines, Path(scratch), connected)) for rank in range(2)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        failures = [file.read_text(encoding="utf-8") for file in sorted(Path(scratch).glob("*.failure"))]
        if failures or any(worker.exitcode for worker in workers):
            raise RuntimeError("\n".join(failures) or f"a rank died: {workers}")
        return [pickle.loads(Path(scratch, f"{rank}.result").read_bytes()) for rank in range(2)]


def _work(function, rank, machines, scratch, connected):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_PATIENCE)
    torch.set_num_threads(1)
    # As torchrun would set them. The group meets through a file, so the port is never opened.
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    os.environ.update(LOCAL_RANK=str(rank // machines), LOCAL_WORLD_SIZE=str(2 // machines))
    os.environ.update(GLOO_SOCKET_IFNAME="lo" if os.uname().sysname == "Linux" else "lo0", ACCELERATE_USE_CPU="1")
    try:
        store = dist.FileStore(str(scratch / "store"), 2)
        dist.init_process_group(
            "gloo", store=store, rank=rank, world_size=2, timeout=datetime.timedelta(seconds=_PATIENCE)
        )
        connected.wait()
        (scratch / f"{rank}.result").write_bytes(pickle.dumps(function()))
    except BaseException:
        (scratch / f"{rank}.failure").write_text(traceback.format_exc(limit=-6), encoding="utf-8")
