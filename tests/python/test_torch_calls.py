"""Each call of torch.distributed gives exact results on Covey, whatever the tensor's layout."""

import functools
import itertools
import threading
import unittest

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp
from torch_rig import Forks, on_ranks, same, values

SIZE = 3
RANKS = range(SIZE)


def transposed(tensor):
    return tensor.transpose(0, -1).contiguous().transpose(0, -1)


def spaced(tensor):
    return torch.stack([tensor, torch.zeros_like(tensor)], dim=-1)[..., 0]


def negated_lazily(tensor):
    return torch._neg_view(-tensor)


class Form:
    """A way to make a call: a type, a layout that differs between ranks, and blocking or not."""

    LAYOUTS = torch.clone, transposed, spaced, negated_lazily

    def __init__(self, dtype, layout, blocks):
        self.dtype, self.lay_out, self.blocks = dtype, layout, blocks

    @classmethod
    def each(cls, rank):
        dtypes = torch.float32, torch.bfloat16, torch.int64, torch.complex128
        for dtype, turn, blocks in itertools.product(dtypes, range(4), (True, False)):
            yield cls(dtype, cls.LAYOUTS[(turn + rank) % 4], blocks)

    def of(self, seed, rows=6):
        return self.lay_out(values(seed, rows, 5, dtype=self.dtype))

    def room(self, rows=6):
        return self.lay_out(torch.full((rows, 5), -1, dtype=self.dtype))

    def call(self, function, *arguments, **named):
        work = function(*arguments, **named, async_op=not self.blocks)
        if not self.blocks:
            work.wait()


def in_every_form(test):
    @on_ranks(SIZE)
    @functools.wraps(test)
    def run(self, rank):
        for form in Form.each(rank):
            test(self, rank, form)

    return run


class Collectives(Forks):
    @in_every_form
    def test_all_reduce_broadcast_and_reduce(self, rank, form):
        total = sum(form.of(r) for r in RANKS)
        form.call(dist.all_reduce, tensor := form.of(rank))
        same(tensor, total)
        form.call(dist.broadcast, tensor := form.of(rank), 2)
        same(tensor, form.of(2))
        form.call(dist.reduce, tensor := form.of(rank), 1)
        same(tensor, total if rank == 1 else form.of(rank))

    @in_every_form
    def test_gathers_and_scatter(self, rank, form):
        blocks = [form.of(r) for r in RANKS]
        form.call(dist.all_gather, got := [form.room(r) for r in RANKS], form.of(rank, rank))
        same(got, [form.of(r, r) for r in RANKS])
        form.call(dist.all_gather_into_tensor, got := form.room(6 * SIZE), form.of(rank))
        same(got, torch.cat(blocks))
        got = [form.room() for _ in RANKS] if rank == 1 else None
        form.call(dist.gather, form.of(rank), got, 1)
        same(got, blocks if rank == 1 else None)
        form.call(dist.scatter, got := form.room(), blocks if rank == 2 else None, 2)
        same(got, blocks[rank])

    @in_every_form
    def test_reduce_scatter(self, rank, form):
        form.call(dist.reduce_scatter_tensor, got := form.room(2), form.of(rank))
        same(got, sum(form.of(r) for r in RANKS).chunk(SIZE)[rank])
        blocks = [form.of(rank + to, 2 * to) for to in RANKS]
        form.call(dist.reduce_scatter, got := form.room(2 * rank), blocks)
        same(got, sum(form.of(r + rank, 2 * rank) for r in RANKS))

    @in_every_form
    def test_all_to_all(self, rank, form):
        form.call(dist.all_to_all_single, got := form.room(), form.of(rank))
        same(got, torch.cat([form.of(r).chunk(SIZE)[rank] for r in RANKS]))

        sent = [form.of(4 * rank + to, 2 * rank + to) for to in RANKS]
        expected = [form.of(4 * r + rank, 2 * r + rank) for r in RANKS]
        form.call(dist.all_to_all, got := [form.room(len(block)) for block in expected], sent)
        same(got, expected)
        rows = [len(block) for block in expected], [len(block) for block in sent]
        got = form.room(sum(rows[0]))
        form.call(dist.all_to_all_single, got, form.lay_out(torch.cat(sent)), *rows)
        same(got, torch.cat(expected))

    @in_every_form
    def test_coalesced(self, rank, form):
        form.call(dist.all_reduce_coalesced, got := [form.of(rank, rows) for rows in (1, 0, 7)])
        same(got, [sum(form.of(r, rows) for r in RANKS) for rows in (1, 0, 7)])
        got = [[form.room(2), form.room(3)] for _ in RANKS]
        form.call(dist.all_gather_coalesced, got, [form.of(rank, 2), form.of(rank + 5, 3)])
        same(got, [[form.of(r, 2), form.of(r + 5, 3)] for r in RANKS])

    @on_ranks(SIZE)
    def test_every_reduction(self, rank):
        folds = {
            ReduceOp.PRODUCT: torch.mul,
            ReduceOp.MIN: torch.minimum,
            ReduceOp.MAX: torch.maximum,
            ReduceOp.BAND: torch.bitwise_and,
            ReduceOp.BOR: torch.bitwise_or,
            ReduceOp.BXOR: torch.bitwise_xor,
        }
        inputs = [values(r, 100_003, dtype=torch.int32) for r in RANKS]
        for op, fold in folds.items():
            dist.all_reduce(tensor := inputs[rank].clone(), op)
            same(tensor, functools.reduce(fold, inputs))
        dist.all_reduce(tensor := inputs[rank] * 3.0, ReduceOp.AVG)
        same(tensor, sum(inputs).float())

    @on_ranks(SIZE)
    def test_every_type(self, rank):
        names = "bool uint8 int8 int16 int32 uint16 uint32 uint64 float16 float64 complex64"
        for dtype in (getattr(torch, name) for name in names.split()):
            dist.all_reduce(tensor := values(rank, 47, dtype=dtype))
            wide = dtype if dtype.is_complex else torch.int64
            same(tensor, sum(values(r, 47, dtype=wide) for r in RANKS).to(dtype))
        dist.broadcast(tensor := values(rank, 47, dtype=torch.float8_e4m3fn), 1)
        same(tensor.float(), values(1, 47, dtype=torch.float8_e4m3fn).float())

    @on_ranks(SIZE)
    def test_odd_tensors(self, rank):
        total = sum(values(r, 2, 3, 4, 5) for r in RANKS)
        formats = torch.channels_last, torch.contiguous_format
        tensor = values(rank, 2, 3, 4, 5).contiguous(memory_format=formats[rank % 2])
        dist.all_reduce(parameter := torch.nn.Parameter(tensor))
        same(parameter.data, total)

        with torch.inference_mode():
            tensor = transposed(values(rank, 2, 3, 4, 5))
        dist.all_reduce(tensor)
        same(tensor, total)

        grid = values(rank, 4, 4)
        dist.all_reduce(grid[:, 1])
        expected = values(rank, 4, 4)
        expected[:, 1] = sum(values(r, 4, 4)[:, 1] for r in RANKS)
        same(grid, expected)

        dist.all_gather_into_tensor(got := torch.empty(12), torch.tensor(rank * 1.0).expand(4))
        same(got, torch.arange(3.0).repeat_interleave(4))
        dist.all_reduce(scalar := torch.tensor(rank))
        same(scalar, torch.tensor(3))
        waves = [values(r, 5, dtype=torch.complex64).conj() for r in RANKS]
        dist.group.WORLD.broadcast([got := waves[rank].clone()]).wait()
        same(got, waves[0])

    @on_ranks(SIZE)
    def test_splits_may_be_arrays_or_tensors(self, rank):
        got, splits = torch.empty(SIZE * rank), torch.arange(SIZE)
        dist.all_to_all_single(got, values(rank, 3), torch.full([SIZE], rank), splits.cpu().numpy())
        same(got, torch.cat([values(r, 3).split([0, 1, 2])[rank] for r in RANKS]))

    @on_ranks(SIZE)
    def test_sparse_all_reduce(self, rank):
        dense = [values(r, 9, 2) * (torch.arange(9) % 3 < r).view(9, 1) for r in RANKS]
        dist.all_reduce(tensor := dense[rank].to_sparse(1))
        same(tensor.to_dense(), sum(dense))

    @on_ranks(SIZE)
    def test_objects(self, rank):
        objects = [{"rank": r, "text": "x" * 1000 * r} for r in RANKS]
        dist.all_gather_object(got := [None] * SIZE, objects[rank])
        self.assertEqual(got, objects)
        dist.gather_object(objects[rank], got := [None] * SIZE if rank == 2 else None, 2)
        self.assertEqual(got, objects if rank == 2 else None)
        dist.broadcast_object_list(got := list(objects) if rank == 1 else [None] * SIZE, 1)
        self.assertEqual(got, objects)
        dist.scatter_object_list(got := [None], objects if rank == 0 else None, 0)
        self.assertEqual(got, [objects[rank]])
        if rank == 0:
            dist.send_object_list(objects, 2)
        elif rank == 2:
            dist.recv_object_list(got := [None] * SIZE, 0)
            self.assertEqual(got, objects)

    @on_ranks(SIZE)
    def test_functional_collectives(self, rank):
        """PyTorch's C++ makes these calls."""
        world, blocks = dist.group.WORLD, [values(r, 6, 2) for r in RANKS]
        same(functional.broadcast(blocks[rank], 1, world) + 0, blocks[1])
        same(functional.all_gather_tensor(blocks[rank], 0, world) + 0, torch.cat(blocks))
        got = functional.reduce_scatter_tensor(blocks[rank], "sum", 0, world)
        same(got + 0, sum(blocks).chunk(SIZE)[rank])
        got = functional.all_to_all_single(blocks[rank], None, None, world)
        same(got + 0, torch.cat([block.chunk(SIZE)[rank] for block in blocks]))
        dist.all_reduce(pending := functional.all_reduce(blocks[rank], "sum", world))
        same(pending + 0, sum(blocks) * SIZE)


class Messages(Forks):
    @in_every_form
    def test_a_ring(self, rank, form):
        left, right = (rank - 1) % SIZE, (rank + 1) % SIZE
        got = form.room()
        steps = [dist.P2POp(dist.isend, form.of(rank), right), dist.P2POp(dist.irecv, got, left)]
        for work in dist.batch_isend_irecv(steps):
            work.wait()
        same(got, form.of(left))

    @on_ranks(SIZE)
    def test_tags_and_any_source(self, rank):
        if rank:
            for work in [dist.isend(values(rank + tag, 300_007), 0, tag=tag) for tag in (1, 2)]:
                work.wait()
            return
        for tag in 2, 1:
            sources = set()
            for _ in range(2):
                sources.add(source := dist.recv(got := torch.empty(300_007), tag=tag))
                same(got, values(source + tag, 300_007))
            self.assertEqual(sources, {1, 2})


class Works(Forks):
    def held_back(self, rank, start):
        """Rank 1 makes the call only when rank 0 has called `release`."""
        if rank == 1:
            dist.recv(torch.empty(1), 0)
        return start(), lambda: dist.send(torch.empty(1), 1)

    @on_ranks(2)
    def test_polling_and_futures(self, rank):
        tensor = transposed(values(rank, 4, 5))
        total = values(0, 4, 5) + values(1, 4, 5)
        work, release = self.held_back(rank, lambda: dist.all_reduce(tensor, async_op=True))
        doubled = work.get_future().then(lambda ended: ended.value()[0] * 2)
        if rank == 0:
            self.assertFalse(work.is_completed() or doubled.done())
            release()
        same(doubled.wait(), total * 2)
        self.assertTrue(work.is_completed() and work.is_success())
        same(work.result(), [total])
        same(work.get_future().wait(), [total])

    @on_ranks(2)
    def test_a_callback_may_wait_for_a_call_of_its_own(self, rank):
        threads = []

        def again(ended):
            threads.append(threading.current_thread())
            return dist.all_reduce(ended.value()[0], async_op=True).get_future().wait()[0]

        start = functools.partial(dist.all_reduce, torch.ones(500_000), async_op=True)
        work, release = self.held_back(rank, start)
        future = work.get_future().then(again)
        if rank == 0:
            release()
        same(future.wait(), torch.full([500_000], 4.0))
        self.assertTrue(rank == 1 or threads != [threading.current_thread()])

    @on_ranks(SIZE)
    def test_a_barrier_ends_the_calls_that_were_dropped(self, rank):
        tensors = [spaced(values(rank + turn, 20_000 // turn)) for turn in range(1, 100)]
        for tensor in tensors:
            dist.all_reduce(tensor, async_op=True)
            dist.barrier(async_op=True)
        dist.barrier()
        for turn, tensor in enumerate(tensors, 1):
            same(tensor, sum(values(r + turn, 20_000 // turn) for r in RANKS))
        self.assertFalse(dist.group.WORLD._unfinished)


if __name__ == "__main__":
    unittest.main()
