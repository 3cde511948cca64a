"""A rank that times torch.distributed: `torch_loop.py BACKEND STORE_FILE SECONDS BYTES...`.

It is started by `covey run`, and times an allreduce of each size, and then a DDP step.
"""

from __future__ import annotations

import os
import sys

import covey.torch
import torch
import torch.distributed as dist
from torch_timing import time_allreduce, time_call


def time_ddp_step(seconds: float) -> float:
    """The update is written out, since torch.optim takes seconds to import."""
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.TransformerEncoder(layer, 4))
    tokens = torch.randn(2, 32, 256, generator=torch.Generator().manual_seed(dist.get_rank()))

    def step() -> None:
        model.zero_grad()
        (model(tokens) - tokens.roll(1, 1)).square().mean().backward()
        for parameter in model.parameters():
            parameter.data.sub_(parameter.grad, alpha=0.01)

    result = time_call(step, seconds)
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    dist.broadcast(first := weights.clone(), 0)
    if not torch.equal(weights, first):
        sys.exit("the replicas differ")
    return result


def main() -> None:
    backend, store, seconds, *sizes = sys.argv[1:]
    rank, size = int(os.environ["COVEY_RANK"]), int(os.environ["COVEY_SIZE"])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=size)
    figures = {f"allreduce:{n}": time_allreduce(int(n), float(seconds)) for n in sizes}
    figures["ddp"] = time_ddp_step(float(seconds))
    if rank == 0:
        world = dist.group.WORLD
        ours = isinstance(world, covey.torch.ProcessGroup)
        print("link", world.comm.link_name(1) if ours else world.name())
        for name, value in figures.items():
            print("result", name, value)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
