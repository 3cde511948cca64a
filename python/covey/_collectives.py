"""The collectives. Their arguments are checked in C, so that a refused call keeps its number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic

from . import _core
from ._caller import Caller, Done
from ._compressor import Compressor
from ._types import Array, Op


class Collectives(Caller, Generic[Done]):
    """Every rank makes the same calls in the same order.

    An array's shape does not matter, only its type and length. Where `recv` may be left out, the
    result replaces `send`. Where one array holds a block for each rank, pass it as both `send` and
    `recv`, or this rank's block of it as the other, to work in place.
    """

    __slots__ = ()

    def barrier(self) -> Done:
        """Ends on no rank before every rank has started it."""
        return _core.barrier(self._handle, self._wrap)

    def allreduce(self, send: Array, recv: Array = None, *, op: int = Op.SUM) -> Done:
        """Gives every rank the reduction over all, with the same bits."""
        return _core.allreduce(self._handle, self._wrap, send, recv, op, None)

    def reduce(self, send: Array, recv: Array = None, *, op: int = Op.SUM, root: int = 0) -> Done:
        """Gives `root` the reduction. Elsewhere `recv` is ignored."""
        return _core.reduce(self._handle, self._wrap, send, recv, op, root)

    def scan(self, send: Array, recv: Array = None, *, op: int = Op.SUM) -> Done:
        """Gives rank r the reduction over ranks 0 to r."""
        return _core.scan(self._handle, self._wrap, send, recv, op, None)

    def exscan(self, send: Array, recv: Array = None, *, op: int = Op.SUM) -> Done:
        """Gives rank r the reduction over ranks 0 to r - 1. Rank 0's `recv` stays as it was."""
        return _core.exscan(self._handle, self._wrap, send, recv, op, None)

    def broadcast(self, data: Array, *, root: int = 0) -> Done:
        """Copies `root`'s data to every rank."""
        return _core.broadcast(self._handle, self._wrap, data, None, None, root)

    def allgather(self, send: Array, recv: Array) -> Done:
        """Fills `recv` with every rank's `send`, in rank order."""
        return _core.allgather(self._handle, self._wrap, send, recv, None, None)

    def gather(self, send: Array, recv: Array, *, root: int = 0) -> Done:
        """As allgather, but only `root` receives. Elsewhere `recv` may be None."""
        return _core.gather(self._handle, self._wrap, send, recv, None, root)

    def scatter(self, send: Array, recv: Array, *, root: int = 0) -> Done:
        """Gives each rank its block of `root`'s `send`. Elsewhere `send` may be None."""
        return _core.scatter(self._handle, self._wrap, send, recv, None, root)

    def reduce_scatter(self, send: Array, recv: Array, *, op: int = Op.SUM) -> Done:
        """`send` has a block for each rank, which gets the reduction of its blocks."""
        return _core.reduce_scatter(self._handle, self._wrap, send, recv, op, None)

    def alltoall(self, send: Array, recv: Array = None) -> Done:
        """Block j of rank i's `send` becomes block i of rank j's `recv`."""
        return _core.alltoall(self._handle, self._wrap, send, recv, None, None)

    def allgatherv(
        self, send: Array, recv: Array, counts: Sequence[int], offsets: Sequence[int] | None = None
    ) -> Done:
        """As allgather, with `counts[r]` elements from rank r, which land at `offsets[r]`.

        Every rank passes the same counts. With no offsets, the blocks are packed in rank order.
        """
        return _core.allgatherv(
            self._handle, self._wrap, send, recv, None, None, counts, offsets, None, None
        )

    def gatherv(
        self,
        send: Array,
        recv: Array,
        counts: Sequence[int],
        offsets: Sequence[int] | None = None,
        *,
        root: int = 0,
    ) -> Done:
        """As gather, with the blocks of allgatherv."""
        return _core.gatherv(
            self._handle, self._wrap, send, recv, None, root, counts, offsets, None, None
        )

    def scatterv(
        self,
        send: Array,
        recv: Array,
        counts: Sequence[int],
        offsets: Sequence[int] | None = None,
        *,
        root: int = 0,
    ) -> Done:
        """As scatter, with the blocks of allgatherv."""
        return _core.scatterv(
            self._handle, self._wrap, send, recv, None, root, counts, offsets, None, None
        )

    def reduce_scatterv(
        self, send: Array, recv: Array, counts: Sequence[int], *, op: int = Op.SUM
    ) -> Done:
        """As reduce_scatter, with `counts[r]` elements for rank r."""
        return _core.reduce_scatterv(
            self._handle, self._wrap, send, recv, op, None, counts, None, None, None
        )

    def alltoallv(
        self,
        send: Array,
        recv: Array,
        send_counts: Sequence[int],
        recv_counts: Sequence[int],
        send_offsets: Sequence[int] | None = None,
        recv_offsets: Sequence[int] | None = None,
    ) -> Done:
        """As alltoall, where each rank has counts of its own."""
        blocks = send_counts, send_offsets, recv_counts, recv_offsets
        return _core.alltoallv(self._handle, self._wrap, send, recv, None, None, *blocks)

    def allreduce_many(self, arrays: Sequence[Array], *, op: int = Op.SUM) -> Done:
        """One allreduce, in place, over a list of arrays of one type, with no copy of the whole."""
        return _core.allreduce_many(self._handle, self._wrap, arrays, op)

    def allreduce_compressed(
        self,
        send: Array,
        recv: Array = None,
        *,
        compressor: Compressor,
        residual: Array = None,
        op: int = Op.SUM,
    ) -> Done:
        """The SUM or AVG of what each rank's 32-bit floats are compressed to.

        `residual`, zero at first, is added to `send`, and then holds what was left out.
        """
        capsule = getattr(compressor, "_capsule", compressor)
        return _core.allreduce_compressed(
            self._handle, self._wrap, send, recv, residual, op, capsule
        )
