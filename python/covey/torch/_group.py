"""The calls of a process group. Their names and arguments are PyTorch's, in C++ and in Python."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import ANY_PEER, Compressor, Memory, MismatchError, Op
from . import _monitored, _sparse
from ._base import BaseGroup, Started, collective, message
from ._staging import OPS, RefusedError, Staging, as_it_is, counts, reduction, width
from ._work import ENDED

# Defaults for the options of any call: a sum, and rank 0 as the root.
_PLAIN = dist.ReduceOptions()


def _only(items: Sequence[Any]) -> Any:
    """PyTorch wraps most arguments in a list, a relic of processes that drove several GPUs."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise RefusedError(f"this call takes a list of one, not of {len(items)}")
    return items[0]


def _pairs(outputs: Sequence[Any], inputs: Sequence[Tensor]) -> list[tuple[Any, Tensor]]:
    if len(outputs) != len(inputs):
        raise RefusedError(f"there are {len(outputs)} outputs for {len(inputs)} inputs")
    return list(zip(outputs, inputs))


def _alike(blocks: Sequence[Tensor], own: Tensor) -> Sequence[Tensor]:
    for rank, block in enumerate(blocks):
        if block.numel() != own.numel():
            raise RefusedError(
                f"the tensor for rank {rank} has {block.numel()} elements, not {own.numel()}"
            )
    return blocks


def _shares(tensor: Tensor, rows: Sequence[int], ranks: int) -> list[int]:
    """Each rank's count, where it has `rows` of the first dimension, or else an equal part."""
    rows = [operator.index(share) for share in rows]  # They may come as an array or a tensor.
    total = tensor.shape[0] if tensor.dim() else 1
    if not rows and total % ranks:
        raise RefusedError(f"{ranks} ranks cannot share {total} rows equally")
    if rows and (len(rows) != ranks or sum(rows) != total or min(rows) < 0):
        raise RefusedError(f"{rows} does not split {total} rows among {ranks} ranks")
    row = math.prod(tensor.shape[1:]) * width(tensor.dtype)
    return [share * row for share in rows or [total // ranks] * ranks]


class ProcessGroup(BaseGroup):
    """What `init_process_group("covey")` and `new_group` make. Its `comm` is a covey.Comm."""

    @collective
    def barrier(self, staging: Staging, opts: Any = _PLAIN) -> Started:
        """As on Gloo, it also sees the collectives before it to their ends."""
        earlier = list(self._unfinished)
        for work in earlier:
            staging.afterwards(work.wait)
        seconds = opts.timeout.total_seconds()
        with self.patience(seconds) if seconds > 0 else contextlib.nullcontext():
            own = staging.calls.barrier()
        return [*{request: None for work in earlier for request in work.requests}, own], []

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        """Rank 0 names every rank that is missing, whatever `wait_all_ranks` is."""
        # To Covey, 0 would mean no limit.
        seconds = self._seconds if timeout is None else max(timeout.total_seconds(), 1e-3)
        with self.patience(seconds):
            _monitored.call_the_roll(self.comm)

    def allreduce(self, tensors: list[Tensor], opts: Any = _PLAIN) -> dist.Work:
        """Python is most of the time of a small one, so the commonest case skips all it can."""
        if not getattr(opts, "asyncOp", True) and len(tensors) == 1:
            data, op = as_it_is(tensors[0]), OPS.get(hash(opts.reduceOp))
            if data is not None and op is not None:
                self.comm.allreduce(data, op=op)
                return ENDED
        return self._allreduce(tensors, opts)

    @collective
    def _allreduce(self, staging: Staging, tensors: list[Tensor], opts: Any) -> Started:
        tensor = _only(tensors)
        op = reduction(opts.reduceOp, tensor.dtype)
        if tensor.is_sparse:
            return _sparse.start_allreduce(self.comm, staging, tensor, op), [tensor]
        return [staging.calls.allreduce(staging.write(tensor, read=True), op=op)], [tensor]

    @collective
    def allreduce_coalesced(
        self, staging: Staging, tensors: list[Tensor], opts: Any = _PLAIN
    ) -> Started:
        by_type: dict[torch.dtype, list[Memory]] = {}
        for tensor in tensors:
            by_type.setdefault(tensor.dtype, []).append(staging.write(tensor, read=True))
        calls = [(arrays, reduction(opts.reduceOp, dtype)) for dtype, arrays in by_type.items()]
        return [staging.calls.allreduce_many(arrays, op=op) for arrays, op in calls], tensors

    @collective
    def average_compressed(
        self, staging: Staging, tensor: Tensor, compressor: Compressor, residual: Tensor | None
    ) -> Started:
        """Covey's own: `Comm.allreduce_compressed`, in place, on float32."""
        data = staging.write(tensor, read=True)
        rest = None if residual is None else staging.write(residual, read=True)
        start = staging.calls.allreduce_compressed
        return [start(data, compressor=compressor, residual=rest, op=Op.AVG)], [tensor]

    @collective
    def broadcast(self, staging: Staging, tensors: list[Tensor], opts: Any = _PLAIN) -> Started:
        tensor, root = _only(tensors), opts.rootRank
        data = staging.read(tensor) if root == self.comm.rank else staging.write(tensor)
        return [staging.calls.broadcast(data, root=root)], [tensor]

    @collective
    def reduce(self, staging: Staging, tensors: list[Tensor], opts: Any = _PLAIN) -> Started:
        tensor, root = _only(tensors), opts.rootRank
        op = reduction(opts.reduceOp, tensor.dtype)
        data = staging.write(tensor, read=True) if root == self.comm.rank else staging.read(tensor)
        return [staging.calls.reduce(data, op=op, root=root)], [tensor]

    @collective
    def allgather(
        self, staging: Staging, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None
    ) -> Started:
        blocks = _only(outputs)
        send, recv = staging.read(_only(inputs)), staging.write_all(blocks)
        return [staging.calls.allgatherv(send, recv, counts(blocks))], blocks

    @collective
    def allgather_coalesced(
        self, staging: Staging, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None
    ) -> Started:
        """`outputs[r][i]` gets rank r's `inputs[i]`."""
        columns = zip(*([output for output, _ in _pairs(row, inputs)] for row in outputs))
        calls = [
            (staging.read(own), staging.write_all(_alike(blocks, own)))
            for blocks, own in _pairs(list(columns), inputs)
        ]
        requests = [staging.calls.allgather(*call) for call in calls]
        return requests, [output for row in outputs for output in row]

    @collective
    def all_gather_single(
        self, staging: Staging, output: Tensor, input: Tensor, opts: Any = None
    ) -> Started:
        return [staging.calls.allgather(staging.read(input), staging.write(output))], [output]

    @collective
    def all_gather_single_coalesced(
        self, staging: Staging, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> Started:
        calls = [(staging.read(own), staging.write(out)) for out, own in _pairs(outputs, inputs)]
        return [staging.calls.allgather(*call) for call in calls], outputs

    @collective
    def gather(
        self,
        staging: Staging,
        outputs: list[list[Tensor]],
        inputs: list[Tensor],
        opts: Any = _PLAIN,
    ) -> Started:
        own, root = _only(inputs), opts.rootRank
        blocks = _only(outputs) if root == self.comm.rank else []
        recv = staging.write_all(_alike(blocks, own)) if root == self.comm.rank else None
        return [staging.calls.gather(staging.read(own), recv, root=root)], blocks

    @collective
    def scatter(
        self,
        staging: Staging,
        outputs: list[Tensor],
        inputs: list[list[Tensor]],
        opts: Any = _PLAIN,
    ) -> Started:
        own, root = _only(outputs), opts.rootRank
        send = staging.read_all(_alike(_only(inputs), own)) if root == self.comm.rank else None
        return [staging.calls.scatter(send, staging.write(own), root=root)], [own]

    @collective
    def reduce_scatter(
        self,
        staging: Staging,
        outputs: list[Tensor],
        inputs: list[list[Tensor]],
        opts: Any = _PLAIN,
    ) -> Started:
        own, blocks = _only(outputs), _only(inputs)
        op = reduction(opts.reduceOp, own.dtype)
        send, recv = staging.read_all(blocks), staging.write(own)
        return [staging.calls.reduce_scatterv(send, recv, counts(blocks), op=op)], [own]

    @collective
    def reduce_scatter_single(
        self, staging: Staging, output: Tensor, input: Tensor, opts: Any = _PLAIN
    ) -> Started:
        op = reduction(opts.reduceOp, output.dtype)
        send, recv = staging.read(input), staging.write(output)
        return [staging.calls.reduce_scatter(send, recv, op=op)], [output]

    @collective
    def reduce_scatter_single_coalesced(
        self, staging: Staging, outputs: list[Tensor], inputs: list[Tensor], opts: Any = _PLAIN
    ) -> Started:
        calls = [
            (staging.read(whole), staging.write(own), reduction(opts.reduceOp, own.dtype))
            for own, whole in _pairs(outputs, inputs)
        ]
        start = staging.calls.reduce_scatter
        return [start(send, recv, op=op) for send, recv, op in calls], outputs

    @collective
    def alltoall(
        self, staging: Staging, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> Started:
        send, recv = staging.read_all(inputs), staging.write_all(outputs)
        return [staging.calls.alltoallv(send, recv, counts(inputs), counts(outputs))], outputs

    @collective
    def all_to_all_single(
        self,
        staging: Staging,
        output: Tensor,
        input: Tensor,
        output_rows: list[int],
        input_rows: list[int],
        opts: Any = None,
    ) -> Started:
        # Always with counts: that this rank's shares are equal says nothing of the others'.
        ranks = self.comm.size
        shares = _shares(input, input_rows, ranks), _shares(output, output_rows, ranks)
        send, recv = staging.read(input), staging.write(output)
        return [staging.calls.alltoallv(send, recv, *shares)], [output]

    # The names that older versions of PyTorch call.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    @message
    def send(self, staging: Staging, tensors: list[Tensor], peer: int, tag: int) -> Started:
        tensor = _only(tensors)
        return [self.comm.start.send(staging.read(tensor), peer, tag)], [tensor]

    @message
    def recv(self, staging: Staging, tensors: list[Tensor], peer: int, tag: int) -> Started:
        tensor = _only(tensors)

        def check_length() -> None:
            found = request.wait()
            if found.nbytes != data.nbytes:
                raise MismatchError(
                    f"rank {found.peer} sent {found.nbytes} bytes for a tensor of {data.nbytes}"
                )

        staging.afterwards(check_length)
        data = staging.write(tensor)
        request = self.comm.start.recv(data, peer, tag)
        return [request], [tensor]

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> dist.Work:
        return self.recv(tensors, ANY_PEER, tag)
