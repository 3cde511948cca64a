"""Tagged messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

from . import _core
from ._caller import Caller, Done
from ._types import ANY_PEER, ANY_TAG, Array, Priority

Found = TypeVar("Found")
Pooled = TypeVar("Pooled")


class Messages(Caller, Generic[Done, Found, Pooled]):
    """A message is bytes: it has no type or shape, and None stands for an empty one.

    Messages from one sender with one tag arrive in order, at most once.
    """

    __slots__ = ()

    def send(self, data: Array, peer: int, tag: int = 0, priority: int = Priority.NORMAL) -> Done:
        """Sends `data` to `peer`, which may be this rank. It may wait for the receiver.

        While `peer` has `max_unread` bytes unread, any send to it raises ResourceError at once.
        """
        return _core.send(self._handle, self._wrap, data, peer, tag, priority)

    def recv(self, data: Array, peer: int = ANY_PEER, tag: int = ANY_TAG) -> Found:
        """Receives into `data`, and gives an Envelope. A longer message is a TruncatedError."""
        return _core.recv(self._handle, self._wrap, data, peer, tag)

    def recv_message(
        self, peer: int = ANY_PEER, tag: int = ANY_TAG, *, limit: int = 2**30
    ) -> Pooled:
        """Receives a Message of unknown length, up to `limit` bytes."""
        return _core.recv_pooled(self._handle, self._wrap, limit, peer, tag)

    def sendrecv(
        self,
        send: Array,
        to: int,
        recv: Array,
        source: int,
        *,
        send_tag: int = 0,
        recv_tag: int = ANY_TAG,
    ) -> Found:
        """A send and a receive as one operation, so that a ring of them cannot deadlock."""
        return _core.sendrecv(self._handle, self._wrap, send, to, send_tag, recv, source, recv_tag)

    def sendv(self, pieces: Sequence[Array], peer: int, tag: int = 0) -> Done:
        """Sends a list of arrays as one message."""
        return _core.sendv(self._handle, self._wrap, pieces, peer, tag)

    def recvv(self, pieces: Sequence[Array], peer: int = ANY_PEER, tag: int = ANY_TAG) -> Found:
        """Receives one message into a list of arrays."""
        return _core.recvv(self._handle, self._wrap, pieces, peer, tag)

    def probe(self, peer: int = ANY_PEER, tag: int = ANY_TAG) -> Found:
        """Waits until a receive would find a message, and gives its Envelope."""
        return _core.probe(self._handle, self._wrap, None, peer, tag)
