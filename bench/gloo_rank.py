"""A rank that times Gloo's allreduce: `gloo_rank.py RANK SIZE STORE_FILE SECONDS BYTES...`."""

from __future__ import annotations

import sys

import torch
import torch.distributed as dist
from torch_timing import time_allreduce


def main() -> None:
    rank, size, store, seconds, *sizes = sys.argv[1:]
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=int(rank), world_size=int(size))
    for nbytes in sizes:
        print(f"result allreduce:{nbytes} {time_allreduce(int(nbytes), float(seconds))}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
