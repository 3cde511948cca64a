"""An MLX program that knows nothing of Covey. It checks every element that it gets."""

import os
import sys

import mlx.core as mx

dist = mx.distributed
world = dist.init(strict=True, backend=sys.argv[1])
rank, size = world.rank(), world.size()
INTEGERS = mx.int8, mx.int16, mx.int32, mx.int64, mx.uint8, mx.uint16, mx.uint32, mx.uint64
FLOATS = mx.float16, mx.bfloat16, mx.float32, mx.float64, mx.complex64


def part(owner, count, dtype):
    return ((mx.arange(count) * (2 * owner + 3) + owner) % 31).astype(dtype)


def expect(got, wanted, what):
    if got.dtype != wanted.dtype or not mx.array_equal(got, wanted):
        sys.exit(f"rank {rank}: {what} gave {got}, not {wanted}")


def check_collectives(group, members, count, dtype):
    mine = part(rank, count, dtype)
    parts = [part(member, count, dtype) for member in members]
    total, most, least = parts[0], parts[0], parts[0]
    for each in parts[1:]:
        total, most, least = total + each, mx.maximum(most, each), mx.minimum(least, each)
    expect(dist.all_sum(mine, group=group), total, "all_sum")
    expect(dist.all_sum(part(rank, count, dtype), group=group), total, "all_sum in place")
    expect(dist.all_max(mine, group=group), most, "all_max")
    expect(dist.all_min(mine, group=group), least, "all_min")
    expect(dist.all_gather(mine, group=group), mx.concatenate(parts), "all_gather")


def check_a_chain(count, dtype):
    if rank > 0:
        got = dist.recv((count,), dtype, rank - 1, group=world)
        expect(got, part(rank - 1, count, dtype), "recv")
    if rank + 1 < size:
        mx.eval(dist.send(part(rank, count, dtype), rank + 1, group=world))


if sys.argv[2:] == ["die"]:
    mx.eval(dist.all_sum(mx.ones(1), group=world))
    if rank == 1:
        os._exit(0)
    while True:
        mx.eval(dist.all_sum(mx.ones(1), group=world))

# Only some ranks use half types before the others do.
half = world.split(rank % 2, size - rank)
check_collectives(half, range(rank % 2, size, 2)[::-1], 5, mx.bfloat16 if rank % 2 else mx.int32)
for dtype in mx.bool_, *INTEGERS, *FLOATS:
    for count in 1, 100_003:
        check_collectives(world, range(size), count, dtype)
        check_a_chain(count, dtype)
os.write(1, f"{rank} of {size}\n".encode())
