"""Times an allreduce of CUDA tensors through PyTorch, on Covey and on Gloo, on one machine.

It needs only PyTorch and the covey package. Rank r uses GPU r, counting round those that there are.
COVEY_NCCL=on has Covey use NCCL. The target is 1.5 times as fast as Gloo.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn

BACKENDS = ("covey", "gloo")
TARGET = 1.5
ROUNDS = 5
BATCH_BYTES = 256 << 20
MOST_CALLS = 200


def settle(tensor: torch.Tensor) -> None:
    if tensor.is_cuda:
        torch.cuda.synchronize(tensor.device)


def check(group: dist.ProcessGroup, tensor: torch.Tensor) -> None:
    ranks = dist.get_world_size()
    pattern = (torch.arange(tensor.numel(), device=tensor.device) % 1021).float()
    tensor.copy_(pattern + dist.get_rank())
    dist.all_reduce(tensor, group=group)
    if not torch.equal(tensor, pattern * ranks + ranks * (ranks - 1) // 2):
        raise RuntimeError(f"{dist.get_backend(group)} gave wrong sums")
    tensor.zero_()


def seconds_per_call(group: dist.ProcessGroup, tensor: torch.Tensor) -> float:
    """On the slowest rank."""
    calls = max(1, min(BATCH_BYTES // tensor.nbytes, MOST_CALLS))
    settle(tensor)
    dist.barrier()
    began = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor, group=group)
    settle(tensor)
    slowest = torch.tensor((time.perf_counter() - began) / calls)
    dist.all_reduce(slowest, op=dist.ReduceOp.MAX)
    return float(slowest)


def run_rank(rank: int, arguments: argparse.Namespace, store: str) -> None:
    device = torch.device("cpu")
    if not arguments.cpu:
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store, rank=rank, world_size=arguments.ranks)
    groups = {name: dist.new_group(backend=name) for name in BACKENDS}
    for kib in arguments.kib:
        tensor = torch.empty(kib * 256, device=device)
        samples: dict[str, list[float]] = {name: [] for name in groups}
        for _ in range(ROUNDS):
            for name, group in groups.items():
                check(group, tensor)
                samples[name].append(seconds_per_call(group, tensor))
        covey, gloo = (statistics.median(samples[name]) * 1e6 for name in BACKENDS)
        verdict = "met" if gloo >= TARGET * covey else "missed"
        if rank == 0:
            print(f"{kib:>10} {covey:>12.1f} {gloo:>12.1f} {gloo / covey:>6.2f}  {verdict}")
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--kib", type=int, nargs="+", default=[1, 256, 4096, 65536, 262144])
    parser.add_argument("--cpu", action="store_true", help="try it on CPU tensors")
    arguments = parser.parse_args()
    if not arguments.cpu and not torch.cuda.is_available():
        parser.exit(77, "skipped: PyTorch finds no GPU\n")
    print("the CPU" if arguments.cpu else torch.cuda.get_device_name())
    print(f"{'KiB':>10} {'Covey, us':>12} {'Gloo, us':>12} {'speed':>6}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        store = (Path(folder) / "store").as_uri()
        spawn(run_rank, (arguments, store), arguments.ranks)


if __name__ == "__main__":
    main()
