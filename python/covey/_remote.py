"""The asking side of remote calls and of remote memory."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from . import _core
from ._caller import Caller, Done
from ._types import Array

Length = TypeVar("Length")


class Remote(NamedTuple):
    """A place in a region that `Comm.expose` gave. It is plain data, to be sent to peers."""

    member: int
    region: int
    offset: int

    def plus(self, nbytes: int) -> Remote:
        """The place that many bytes further on."""
        return self._replace(offset=self.offset + nbytes)


class RemoteCalls(Caller, Generic[Done, Length]):
    """A failure fails one call alone."""

    __slots__ = ()

    def rpc(
        self, peer: int, id: int, data: Array = None, reply: Array = None, *, timeout: float = 0
    ) -> Length:
        """Runs handler `id` of `peer`, at most once, and gives the bytes that it put in `reply`.

        With no `timeout`, in seconds, the communicator's `late_timeout` holds.
        """
        return _core.rpc(self._handle, self._wrap, peer, id, data, reply, timeout)

    def rpc_member(
        self, member: int, id: int, data: Array = None, reply: Array = None, *, timeout: float = 0
    ) -> Length:
        """The same, to any member of the job, whether or not it is a rank here."""
        return _core.rpc_member(self._handle, self._wrap, member, id, data, reply, timeout)

    def put(self, data: Array, to: Remote) -> Done:
        """Writes `data` to exposed memory, and ends when it is there."""
        return _core.put(self._handle, self._wrap, data, to)

    def get(self, data: Array, source: Remote) -> Done:
        """Fills `data` from exposed memory."""
        return _core.get(self._handle, self._wrap, data, source)
