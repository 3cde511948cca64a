"""CUDA and RDMA devices, and registered memory."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from typing import NamedTuple

from . import _core
from ._caller import Caller
from ._errors import Error
from ._job import Job
from ._types import Array


class RdmaDevice(NamedTuple):
    """One port of an RDMA device. `problem` says why it cannot be used, and is empty if it can."""

    name: str
    port: int
    kind: str
    state: str
    address: str
    problem: str


def rdma_devices() -> list[RdmaDevice]:
    """This machine's RDMA ports. Without a verbs library, a SystemFailureError gives the cure."""
    return [RdmaDevice(*row) for row in _core.rdma_devices()]


def rdma_available() -> bool:
    """Whether some port is ready for use."""
    return _core.rdma_available()


def set_stream(stream: int | None) -> int:
    """Sets the CUDA stream whose earlier work this thread's calls wait for, and gives the last.

    0 or None, as at first, is the default stream.
    """
    return _core.set_stream(stream)


def _free(job: Job, address: int) -> None:
    handles = [handle for handle in list(_core.open_handles) if handle.describe()[2] is job]
    # Refused in a forked child, or in the midst of the last close. It may be pinned, so it stays.
    with contextlib.suppress(Error):
        _core.free(address, *sorted(handles, key=_core.Handle.is_closed)[:1])


class Hardware(Caller):
    """These calls concern the whole job, and are no collectives."""

    __slots__ = ()

    def attach_cuda(self, ordinal: int) -> None:
        """Lets a Memory be on that device. An array that speaks DLPack attaches its own."""
        _core.attach_cuda(self._handle, ordinal)

    def register(self, data: Array) -> None:
        """Pins and holds `data`, so that large transfers by RDMA need no copy."""
        memory = _core.Memory.of(data)
        _core.register(self._handle, memory.address, memory.nbytes)
        self._job.registered.setdefault(memory.address, []).append(memory)

    def unregister(self, data: Array) -> None:
        """Undoes one `register` of `data`, if there is one. No request may be using it."""
        address = _core.Memory.of(data).address
        if held := self._job.registered.get(address):
            _core.unregister(self._handle, address)
            # The library does not say which it undid, so the longest is held until the last.
            held.remove(min(held, key=lambda memory: memory.nbytes))
            if not held:
                del self._job.registered[address]

    def alloc(self, nbytes: int) -> memoryview:
        """Zeroed, page-aligned memory that is registered, and is freed when nothing uses it."""
        address = _core.alloc(self._handle, nbytes)
        block = (ctypes.c_ubyte * nbytes).from_address(address)
        weakref.finalize(block, _free, self._job, address).atexit = False
        return memoryview(block).cast("B")
