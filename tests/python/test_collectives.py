"""Every collective, against NumPy."""

import unittest

import covey
import numpy
from covey import Compressor, DType, Op
from rig import RANKS, LocalJob, on_every_rank, same, values

COUNTS = 0, 1, 70_001
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64"
UNEVEN = [2, 0, 5]
OFFSETS = [6, 9, 0]


def of_all(count, dtype="float32"):
    return numpy.stack([values(rank, count, dtype) for rank in range(RANKS)])


def blank(count, dtype="float32"):
    return numpy.full(count, -1, dtype)


class Reductions(LocalJob):
    @on_every_rank
    def test_every_type(self, world):
        for dtype in TYPES.split():
            mine = values(world.rank, 30, dtype)
            world.allreduce(mine)
            same(mine, of_all(30, dtype).sum(0, dtype))

    @on_every_rank
    def test_every_op(self, world):
        every = of_all(30, "int32")
        functions = {
            Op.SUM: numpy.add,
            Op.PROD: numpy.multiply,
            Op.MIN: numpy.minimum,
            Op.MAX: numpy.maximum,
            Op.BAND: numpy.bitwise_and,
            Op.BOR: numpy.bitwise_or,
            Op.BXOR: numpy.bitwise_xor,
        }
        expected = {op: f.reduce(every, dtype="int32") for op, f in functions.items()}
        expected[Op.AVG] = expected[Op.SUM] // RANKS
        for op in Op:
            result = blank(30, "int32")
            world.allreduce(every[world.rank], result, op=op)
            same(result, expected[op])

    @on_every_rank
    def test_reduce_and_scans(self, world):
        for count in COUNTS:
            every, mine, result = of_all(count), values(world.rank, count), blank(count)
            mine.flags.writeable = False
            world.reduce(mine, result if world.rank == 1 else None, op=Op.MAX, root=1)
            same(result, every.max(0) if world.rank == 1 else blank(count))
            world.scan(mine, result)
            same(result, every[: world.rank + 1].sum(0))
            result = mine.copy()
            world.start.exscan(result).wait()
            same(result, every[: world.rank].sum(0) if world.rank else mine)

    @on_every_rank
    def test_reduce_scatter(self, world):
        for count in COUNTS:
            mine, result = values(world.rank, RANKS * count), blank(count)
            expected = of_all(RANKS * count).sum(0).reshape(RANKS, count)[world.rank]
            world.reduce_scatter(mine, result)
            same(result, expected)
            world.reduce_scatter(mine, mine)
            same(mine.reshape(RANKS, count)[world.rank], expected)
        result = blank(UNEVEN[world.rank])
        world.reduce_scatterv(values(world.rank, 7), result, UNEVEN, op=Op.MIN)
        same(result, numpy.split(of_all(7).min(0), [2, 2])[world.rank])

    @on_every_rank
    def test_many_arrays(self, world):
        arrays = [values(world.rank, count) for count in COUNTS]
        world.allreduce_many(arrays)
        world.allreduce_many([])
        for array, count in zip(arrays, COUNTS):
            same(array, of_all(count).sum(0))

    @on_every_rank
    def test_an_op_of_ones_own(self, world):
        def multiply(*runs):
            a, b = (numpy.frombuffer(run, "int64").reshape(-1, 2, 2) for run in runs)
            return a @ b

        op = world.define_op(multiply, DType.I64, width=4)
        every = of_all(40_000, "int64").reshape(RANKS, -1, 2, 2)
        mine = every[world.rank].copy()
        world.start.allreduce(mine, op=op).wait()
        same(mine, every[0] @ every[1] @ every[2])
        with self.assertRaisesRegex(covey.ArgumentError, "1 elements and part of another"):
            world.allreduce(blank(6, "int64"), op=op)


class Movement(LocalJob):
    @on_every_rank
    def test_equal_blocks(self, world):
        rank = world.rank
        for count in COUNTS:
            every, result = of_all(count), blank((RANKS, count))
            world.allgather(every[rank], result)
            same(result, every)

            result = blank((RANKS, count))
            result[rank] = every[rank]
            world.allgather(result, result)
            same(result, every)

            result = blank((RANKS, count))
            world.gather(every[rank], result if rank == 2 else None, root=2)
            same(result, every if rank == 2 else blank((RANKS, count)))

            result = blank(count)
            world.scatter(every if rank == 1 else None, result, root=1)
            same(result, every[rank])

            world.broadcast(result, root=2)
            same(result, every[2])

            result = values(rank, RANKS * count)
            world.alltoall(result)
            same(result, of_all(RANKS * count).reshape(RANKS, RANKS, count)[:, rank].ravel())
            world.barrier()

    @on_every_rank
    def test_uneven_blocks(self, world):
        """Covey has no complex128, so those counts are turned into bytes."""
        for dtype in "int16", "complex128":
            mine = values(world.rank, UNEVEN[world.rank], dtype)
            laid_out = blank(8, dtype)
            laid_out[6:], laid_out[:5] = values(0, 2, dtype), values(2, 5, dtype)

            result = blank(8, dtype)
            world.allgatherv(mine, result, numpy.array(UNEVEN), OFFSETS)
            same(result, laid_out)

            result = blank(7, dtype)
            world.gatherv(mine, result if world.rank == 0 else None, UNEVEN)
            same(result, laid_out[[6, 7, 0, 1, 2, 3, 4]] if world.rank == 0 else blank(7, dtype))

            result = blank(len(mine), dtype)
            world.scatterv(laid_out if world.rank == 1 else None, result, UNEVEN, OFFSETS, root=1)
            same(result, mine)

    @on_every_rank
    def test_alltoallv(self, world):
        def block(source, to):
            return values(source * RANKS + to, source + 2 * to)

        out = [block(world.rank, peer) for peer in range(RANKS)]
        expected = [block(peer, world.rank) for peer in range(RANKS)]
        result = blank(sum(map(len, expected)))
        world.alltoallv(numpy.concatenate(out), result, [*map(len, out)], [*map(len, expected)])
        same(result, numpy.concatenate(expected))

    @on_every_rank
    def test_a_mismatch_blames_the_odd_rank(self, world):
        with self.assertRaisesRegex(covey.MismatchError, "rank 2 passed count=5") as caught:
            world.allreduce(blank(5 if world.rank == 2 else 4))
        self.assertEqual((caught.exception.ranks, caught.exception.rank), ((2,), 2))


class Halves:
    name = "halves"

    def encoded_bytes(self, count):
        return 2 * count

    def encode(self, floats):
        return numpy.asarray(floats).astype("float16")

    def decode(self, encoded, count):
        return numpy.frombuffer(encoded, "float16", count).astype("float32")


class Compression(LocalJob):
    @on_every_rank
    def test_narrow_types_carry_small_integers_exactly(self, world):
        for compressor in Compressor.narrow(DType.BF16), Compressor.custom(Halves()):
            mine = values(world.rank, 70_001)
            world.allreduce_compressed(mine, compressor=compressor)
            same(mine, of_all(70_001).sum(0))

    @on_every_rank
    def test_what_is_sent_and_the_residual_make_the_input(self, world):
        for compressor in Compressor.top_k(0.1), Compressor.random_k(0.1, seed=5):
            result, residual = blank(1000), numpy.zeros(1000, "float32")
            mine = values(world.rank, 1000)
            world.allreduce_compressed(mine, result, compressor=compressor, residual=residual)
            self.assertTrue(0 < numpy.count_nonzero(result) <= 100 * RANKS)
            world.allreduce(residual)
            same(result + residual, of_all(1000).sum(0))

    def test_a_bad_fraction_is_refused(self):
        with self.assertRaisesRegex(covey.ArgumentError, "fraction"):
            Compressor.top_k(1.5)


if __name__ == "__main__":
    unittest.main()
