"""Does what loop.c does, on whichever backend torch.distributed has been given."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable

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
