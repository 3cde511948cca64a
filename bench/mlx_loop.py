"""One rank of the MLX benchmark: BACKEND SIZE... It knows nothing of Covey."""

import sys
import time

import mlx.core as mx  # type: ignore[import-not-found]

BATCH_SECONDS = 0.1

world = mx.distributed.init(strict=True, backend=sys.argv[1])
rank, ranks = world.rank(), world.size()


def slowest_mean(values: mx.array, calls: int) -> float:
    mx.eval(mx.distributed.all_sum(mx.zeros(1), group=world))
    start = time.perf_counter()
    for _ in range(calls):
        mx.eval(mx.distributed.all_sum(values, group=world))
    mean = mx.array([(time.perf_counter() - start) / calls])
    return float(mx.distributed.all_max(mean, group=world).item())


for name in "float32", "bfloat16":
    dtype = getattr(mx, name)
    for size in map(int, sys.argv[2:]):
        pattern = mx.arange(size // dtype.size) % 29
        values = (pattern + rank).astype(dtype)
        expected = (pattern * ranks + ranks * (ranks - 1) // 2).astype(dtype)
        if not mx.array_equal(mx.distributed.all_sum(values, group=world), expected):
            sys.exit(f"rank {rank}: a wrong sum of {size} bytes of {name}")
        seconds = slowest_mean(values, max(3, int(BATCH_SECONDS / slowest_mean(values, 2))))
        if rank == 0:
            print(f"result {name}:{size} {seconds}", flush=True)
