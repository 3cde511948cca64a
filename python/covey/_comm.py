"""The communicator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional

from . import _core
from ._collectives import Collectives
from ._core import Envelope, Memory, Message
from ._groups import Groups
from ._hardware import Hardware
from ._inspection import Counters, counters_of
from ._job import Handler
from ._membership import Membership
from ._messages import Messages
from ._remote import Remote, RemoteCalls
from ._request import Request
from ._types import ANY_PEER, ANY_TAG, Array, DType


class Starter(
    Collectives[Request[None]],
    Messages[Request[None], Request[Envelope], Request[Message]],
    Groups[Request["Comm"], Request[Optional["Comm"]]],
    RemoteCalls[Request[None], Request[int]],
):
    """A communicator's calls in their non-blocking form: each gives a Request at once."""

    __slots__ = ()

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self._wrap = Request


class Comm(
    Collectives[None],
    Messages[None, Envelope, Message],
    Groups["Comm", Optional["Comm"]],
    RemoteCalls[None, int],
    Membership,
    Hardware,
):
    """A group of ranks that communicate. Any thread may use it; a forked child may not.

    Its calls block, with the GIL released. It stays open until `close`, the end of its `with`
    block, or the interpreter's exit.
    """

    __slots__ = ("__weakref__", "rank", "size", "start")

    rank: int
    """This rank's number."""
    size: int
    """The number of ranks."""
    start: Starter
    """The same calls, without blocking: `request = comm.start.allreduce(array)`."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self._wrap = None
        self.rank, self.size, self._job = handle.describe()
        self.start = Starter(handle)

    def __repr__(self) -> str:
        return f"<covey.Comm: rank {self.rank} of {self.size}{', closed' if self.closed else ''}>"

    def __enter__(self) -> Comm:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Aborts its pending requests. A job's last close delivers completed sends, and leaves.

        To close it again, or in a forked child, does nothing.
        """
        self._abandon_meetings()
        self._handle.close()

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._handle.is_closed()

    def abort(self) -> None:
        """Fails all that is pending or started later on it and its descendants, on every rank."""
        self._handle.abort()

    @property
    def id(self) -> int:
        """The same on all its ranks, and in every run that derives it by the same calls."""
        return self._handle.id()

    def world_rank(self, rank: int) -> int:
        """The number that `rank` has in the latest world, or -1 if it has none."""
        return self._handle.world_rank(self._checked(rank))

    def link_name(self, peer: int) -> str:
        """The link that carries large transfers to `peer`, such as "shm" or "tcp"."""
        return self._handle.link_name(self._checked(peer))

    def counters(self) -> Counters:
        """This rank's totals, over all the job's communicators."""
        return counters_of(_core.read_counters(self._handle))

    def set_late_timeout(self, seconds: float) -> None:
        """Sets how long this rank's later calls wait for a live rank. 0 means no limit."""
        self._handle.set_late_timeout(seconds)

    def try_probe(self, peer: int = ANY_PEER, tag: int = ANY_TAG) -> Envelope | None:
        """As probe, but never waits."""
        return _core.try_probe(self._handle, peer, tag)

    def event_fd(self) -> int:
        """The job's descriptor that is readable once a request has ended since `event_clear`."""
        return self._handle.event_fd()

    def event_clear(self) -> None:
        """Clear the descriptor, and then test the requests."""
        self._handle.event_clear()

    def define_op(
        self,
        function: Callable[[bytes, bytes], Array],
        dtype: DType,
        *,
        width: int = 1,
        commutative: bool = False,
    ) -> int:
        """Defines an associative `op` for the job, on elements of `width` values of `dtype`.

        `function(a, b)` is given two runs of elements, of which `a` is from lower ranks, and gives
        their reduction. It runs on any thread, and must be quick and not call Covey. If it raises,
        the process ends. Each rank defines its operations in the same order.
        """
        context = function, width * DType(dtype).itemsize
        self._job.kept.append(context)
        op = _core.define_op(self._handle, context, dtype, width, commutative)
        self._job.op_widths[op] = width
        return op

    def set_handler(self, id: int, handler: Handler | None, *, concurrent: bool = False) -> None:
        """Sets the job's handler for remote calls to `id`; None removes it.

        `handler(call)` runs on a thread of Covey's, and what it returns is the reply. If it raises,
        the caller gets a RemoteError. Unless `concurrent`, handlers run one at a time, in order.
        """
        if handler is None:
            _core.set_handler(self._handle, id, None, False)
            self._job.handlers.pop(id, None)
        else:
            self._job.handlers[id] = handler
            _core.set_handler(self._handle, id, self._job.server(id), concurrent)

    def expose(self, data: Array, *, read: bool = True, write: bool = False) -> Remote:
        """Lets every rank `get` from `data`, or `put` to it, and holds it until `unexpose`."""
        memory = Memory.of(data)
        start = Remote(*_core.expose(self._handle, memory, read, write))
        self._job.regions[start.region] = memory
        return start

    def unexpose(self, region: Remote) -> None:
        """Fails the accesses in progress. Once it returns, nothing uses the array."""
        _core.unexpose(self._handle, region)
        del self._job.regions[region[1]]
