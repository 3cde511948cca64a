"""One of two ranks that time Gloo's allreduce as loop.c would: `gloo_rank.py RANK STORE BYTES`."""

from __future__ import annotations

import statistics
import sys
import time

import torch
from torch import distributed

WARM_UPS, CALLS = 2, 3


def time_call(ramp: torch.Tensor, rank: int) -> float:
    data = ramp + rank
    distributed.barrier()
    began = time.perf_counter()
    distributed.all_reduce(data)
    took = torch.tensor([time.perf_counter() - began])
    distributed.all_reduce(took, op=distributed.ReduceOp.MAX)
    if not torch.equal(data, 2 * ramp + 1):
        sys.exit("the sum is wrong")
    return float(took[0])


def main(rank: int, store: str, nbytes: int) -> None:
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    ramp = (torch.arange(nbytes // 4) % 1000).float()
    times = [time_call(ramp, rank) for _ in range(WARM_UPS + CALLS)]
    print(f"result allreduce:{nbytes} {statistics.median(times[WARM_UPS:])}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
