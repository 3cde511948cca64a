"""What may stand for an array, and what is refused."""

import array
import ctypes
import mmap
import pickle
import sys
import unittest
import weakref

import covey
import numpy
import torch
from covey import ArgumentError, DType, Memory
from rig import RANKS, LocalJob, on_every_rank, same, values


class OnlyDLPack:
    def __init__(self, inner):
        self.__dlpack__ = inner.__dlpack__


class OldDLPack:
    def __init__(self, inner):
        self.__dlpack__ = lambda stream=None: inner.__dlpack__()


class RefusesItsBuffer(OnlyDLPack):
    def __buffer__(self, flags):
        raise BufferError("not this type")


class Packed(ctypes.Union):
    """Its format is "B", with an item of two bytes, as is that of MLX's bfloat16."""

    _fields_ = [("bits", ctypes.c_uint16)]


def floats(count=6):
    return numpy.zeros(count, "float32")


def frozen(count=6):
    result = floats(count)
    result.flags.writeable = False
    return result


class Accepted(LocalJob):
    @on_every_rank
    def test_the_standard_librarys_buffers(self, world):
        for code in "bBhHiIlLqQfd":
            mine = array.array(code, [world.rank, 2 * world.rank])
            world.allreduce(mine)
            self.assertEqual(mine.tolist(), [3, 6])
        mine = (ctypes.c_double * 2)(world.rank, 1)
        world.allreduce(mine)
        self.assertEqual(mine[:], [3, 3])

    @on_every_rank
    def test_dlpack_writes_to_the_array_itself(self, world):
        for kind in OnlyDLPack, OldDLPack, RefusesItsBuffer:
            mine = values(world.rank, 12).reshape(3, 1, 4)
            world.allreduce(kind(mine[1:]))
            expected = sum(values(rank, 12) for rank in range(RANKS))
            expected[:4] = values(world.rank, 4)
            same(mine.ravel(), expected)

    @on_every_rank
    def test_tensors(self, world):
        for dtype in torch.bfloat16, torch.float16, torch.int64, torch.complex64, torch.bool:
            every = [torch.from_numpy(values(rank, 9)).to(dtype) for rank in range(RANKS)]
            mine = every[world.rank].clone()
            world.allreduce(mine)
            world.allreduce(mine[:0])
            self.assertTrue(torch.equal(mine, every[0] + every[1] + every[2]))

    @on_every_rank
    def test_memory_gives_a_type_to_any_bytes(self, world):
        tensor = torch.tensor([0.5, world.rank], dtype=torch.bfloat16)
        world.allreduce(Memory(tensor.data_ptr(), 2, DType.BF16, tensor))
        world.allreduce(Memory.of(tensor.view(torch.uint8).numpy(), DType.BF16))
        self.assertEqual(tensor.tolist(), [4.5, 9])
        self.assertEqual(
            (Memory.of(tensor).address, Memory.of(tensor).nbytes), (tensor.data_ptr(), 4)
        )

    def test_numpys_arrays_are_read_as_their_buffers_are(self):
        """They have a short cut, which a memoryview of the same array does not take."""

        def summed(array):
            room = numpy.zeros(24 * 32, "u1")
            try:
                world.allreduce(array, Memory.of(room[: array.nbytes], DType.BF16))
            except ArgumentError as error:  # It names the type that was found.
                return str(error), Memory.of(array).address, Memory.of(array).nbytes

        with covey.init() as world:
            for letter in "?bBhHiIlLqQefdgFDG":
                for order in "<>" if letter not in "gG" else "=":
                    whole = numpy.ones((2, 3, 4), order + letter)
                    for part in whole, whole[1, :2], whole[:0], whole[1, 1, 2:]:
                        self.assertEqual(summed(part), summed(memoryview(part)))
                        self.assertIn("send holds", summed(part)[0])
            self.assertEqual(Memory.of(numpy.array(1.0)).nbytes, 8)

    @on_every_rank
    def test_records_move_as_bytes(self, world):
        mine = numpy.array([(world.rank, b"ab")], [("Oh", ">i4"), ("name", "S3")])
        result = numpy.zeros(RANKS, mine.dtype)
        world.allgather(mine, result)
        self.assertEqual(result.tolist(), [(rank, b"ab") for rank in range(RANKS)])

    @on_every_rank
    def test_a_root_may_broadcast_from_memory_that_cannot_be_written(self, world):
        for length in 8, 1 << 20:
            sealed = mmap.mmap(-1, length, prot=mmap.PROT_READ)
            data = sealed if world.rank == 0 else bytearray(b"x" * length)
            world.broadcast(data)
            self.assertEqual(data[:], bytes(length))

    def test_an_array_is_held_until_its_request_ends(self):
        first, second, _ = self.worlds
        for wrap in (
            lambda a: a,
            OnlyDLPack,
            Memory.of,
            lambda a: Memory(a.ctypes.data, 6, DType.F32, a),
        ):
            target = floats()
            alive = weakref.ref(target)
            request = first.start.recv(wrap(target), 1)
            del target
            self.assertIsNotNone(alive())
            second.send(floats(), 0)
            request.wait()
            self.assertIsNone(alive())


def refusals(world):
    """Pairs of a call that no rank may make, and what its error says."""
    top_k = covey.Compressor.top_k(0.5)
    matrix = floats().reshape(2, 3)
    return [
        (lambda: world.allreduce(frozen()), "send is read-only"),
        (lambda: world.allreduce(OnlyDLPack(frozen())), "send is read-only"),
        (lambda: world.allreduce(floats(), frozen()), "recv is read-only"),
        (lambda: world.allreduce(Memory(8, 1, DType.U8, read_only=True)), "read-only"),
        (lambda: world.allreduce(numpy.broadcast_to(floats(), (1, 6))), "send is read-only"),
        (lambda: world.allreduce(b"bytes"), "send is read-only"),
        (lambda: world.allreduce(floats()[::2]), "send is not contiguous"),
        (lambda: world.allreduce(floats()[::-1]), "send is not contiguous"),
        (lambda: world.allreduce(matrix.T), "send is not contiguous"),
        (lambda: world.allreduce(torch.zeros(2, 3).T), "send is not contiguous"),
        (lambda: world.allreduce(torch.zeros(1).expand(3)), "send is not contiguous"),
        (lambda: world.allreduce(torch.zeros(2, requires_grad=True)), "send does not .*gradient"),
        (lambda: world.allreduce([1.0, 2.0]), "list.* neither the buffer protocol nor DLPack"),
        (lambda: world.allreduce(None), "NoneType"),
        (lambda: world.allreduce(floats(), numpy.zeros(6)), "'f32', but recv holds 'f64'"),
        (lambda: world.allreduce(floats().astype(">f4")), "'>f' cannot be reduced"),
        (lambda: world.allreduce(floats().astype("complex128")), "'Zd' cannot be reduced"),
        (lambda: world.allreduce(Packed()), "'B' cannot be reduced"),
        (lambda: world.allreduce(numpy.zeros(2, "datetime64[s]")), "does not give its memory"),
        (lambda: world.allreduce(floats(), floats(5)), "recv has 5 elements, but should have 6"),
        (lambda: world.allreduce(floats(), op="sum"), "op is 'sum', not a covey.Op"),
        (lambda: world.allreduce(floats(), op=64), "op 64 is not an operation"),
        (lambda: world.allreduce(floats(), op=covey.Op.BXOR), "does not apply"),
        (lambda: world.broadcast(numpy.array([None])), "holds Python objects"),
        (lambda: world.broadcast(floats(), root=2**32), "root is 4294967296"),
        (lambda: world.allgather(floats(), floats(17)), "recv has 17 .* should have 18"),
        (lambda: world.allgather(floats(), None), "recv is a .*NoneType"),
        (lambda: world.reduce_scatter(floats(), floats(3)), "send has 6 .* should have 9"),
        (lambda: world.alltoall(floats(7)), "7 elements, which 3 ranks cannot share"),
        (lambda: world.allgatherv(floats(2), floats(), [2, 2]), "2 entries, for 3 ranks"),
        (lambda: world.allgatherv(floats(2), floats(), [2, 2, -2]), "counts: -2 is not"),
        (lambda: world.allgatherv(floats(2), floats(), 2), "counts is not a sequence"),
        (lambda: world.allgatherv(floats(2), floats(5), [2, 2, 2]), "rank 2's block is 2 from"),
        (lambda: world.allgatherv(floats(2), floats(), [2] * 3, [0, 2, 2**62]), "rank 2's"),
        (lambda: world.allgatherv(floats(1), floats(), [2, 2, 2]), "send has 1 .* should have 2"),
        (lambda: world.alltoallv(floats(), floats(3), [2] * 3, [2] * 3), "recv has 3 elements"),
        (lambda: world.allreduce_many([floats(), frozen()]), r"arrays\[1\] is read-only"),
        (lambda: world.allreduce_many([floats(), numpy.zeros(1)]), "a later one holds 'f64'"),
        (lambda: world.allreduce_many(matrix), "not a list of arrays"),
        (lambda: world.allreduce_compressed(numpy.zeros(2), compressor=top_k), "only 'f32'"),
        (lambda: world.allreduce_compressed(floats(), compressor=0.5), "not a Compressor"),
        (
            lambda: world.allreduce_compressed(floats(), compressor=top_k, residual=floats(2)),
            "residual has 2 elements",
        ),
        (lambda: world.recv(b"bytes"), "data is read-only"),
        (lambda: world.send(floats()[::2], 0), "data is not contiguous"),
        (lambda: world.send("text", 0), "str"),
        (lambda: world.send(None, 0, tag=-1), "-1 is not an integer from 0"),
        (lambda: world.send(None, 7), "peer is 7"),
        (lambda: world.expose(frozen(), write=True), "data is read-only"),
        (lambda: world.link_name(3), "rank is 3"),
        (lambda: Memory.of(b"abc", DType.F16), "3 bytes are not a whole number of f16"),
        (lambda: Memory(0, 1, DType.U8), "at address 0"),
        (lambda: Memory(8, 1, 99), "dtype 99"),
    ]


class Refused(LocalJob):
    @on_every_rank
    def test_the_error_says_why_and_the_job_goes_on(self, world):
        for call, text in refusals(world):
            with self.assertRaisesRegex(ArgumentError, text):
                call()
        mine = array.array("i", [1])
        world.allreduce(mine)
        self.assertEqual(mine[0], RANKS)

    @on_every_rank
    def test_a_refused_call_is_not_matched_with_the_next(self, world):
        top_k = covey.Compressor.top_k(0.5)
        for call in (
            lambda comm, data: comm.allreduce(data),
            lambda comm, data: comm.allreduce_many([data]),
            lambda comm, data: comm.allreduce_compressed(data, compressor=top_k),
        ):
            group = world.duplicate()
            self.addCleanup(group.close)
            if world.rank == 1:
                self.assertRaises(ArgumentError, call, group, frozen())
            self.assertRaises(covey.MismatchError, call, group, floats())

    @on_every_rank
    def test_the_first_block_does_not_pass_for_this_ranks(self, world):
        whole, counts = values(world.rank, 2 * world.size), [2] * world.size
        for call in (
            lambda comm: comm.allgather(whole[:2], whole),
            lambda comm: comm.reduce_scatter(whole, whole[:2]),
            lambda comm: comm.allgatherv(whole[:2], whole, counts),
        ):
            group = world.duplicate()
            self.addCleanup(group.close)
            error = ArgumentError if world.rank else covey.MismatchError
            self.assertRaises(error, call, group)
        world.allgatherv(whole[:2], whole, counts, [(r - world.rank) % 3 * 2 for r in range(3)])
        same(whole[2:4], values((world.rank + 1) % 3, 2))

    def test_no_reference_is_lost_or_kept(self):
        data, odd = floats(), floats()[::2]
        with covey.init() as world:
            before = [sys.getrefcount(item) for item in (data, odd, world._handle)]
            for _ in range(10):
                world.allreduce(data)
                world.start.allreduce_many([data]).wait()
                self.assertRaises(ArgumentError, world.allreduce, data, odd)
                self.assertRaises(ArgumentError, world.sendv, [data, odd], 0)
                self.assertRaises(ArgumentError, world.start.send, data, 5)
            self.assertEqual([sys.getrefcount(item) for item in (data, odd, world._handle)], before)

    def test_an_error_can_cross_to_another_process(self):
        error = covey.PeerLostError("gone")
        error.ranks = (2,)
        copy = pickle.loads(pickle.dumps(error))
        self.assertEqual((type(copy), str(copy), copy.rank), (covey.PeerLostError, "gone", 2))


if __name__ == "__main__":
    unittest.main()
