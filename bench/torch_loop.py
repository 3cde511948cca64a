"""A rank that times torch.distributed: `torch_loop.py BACKEND STORE_FILE SECONDS BYTES...`.

It is started by `covey run`, and times an allreduce of each size, and then a DDP step.
"""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable

import covey.torch
import torch
import torch.distributed as dist

BATCHES = 3


def slowest(seconds: float) -> float:
    dist.all_reduce(figure := torch.tensor(seconds, dtype=torch.float64), dist.ReduceOp.MAX)
    return float(figure)


def time_call(call: Callable[[], object], seconds: float) -> float:
    def batch(calls: int) -> float:
        dist.barrier()
        began = time.perf_counter()
        for _ in range(calls):
            call()
        return slowest(time.perf_counter() - began) / calls

    calls = int(seconds / min(batch(1), batch(2))) + 1
    return statistics.median(batch(calls) for _ in range(BATCHES))


def time_allreduce(nbytes: int, seconds: float) -> float:
    """Sums in place grow without bound, so zeros are timed, and then a ramp is checked."""
    rank, size = dist.get_rank(), dist.get_world_size()
    tensor = torch.zeros(nbytes // 4)
    result = time_call(lambda: dist.all_reduce(tensor), seconds)
    ramp = (torch.arange(len(tensor), dtype=torch.int32) % 1000).float()
    dist.all_reduce(tensor.copy_(ramp + rank))
    if not torch.equal(tensor, ramp * size + sum(range(size))):
        sys.exit(f"the sum of {nbytes} bytes is wrong")
    return result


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
