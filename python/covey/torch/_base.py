"""What PyTorch expects of a process group, apart from its calls, and how a call is started."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .. import ArgumentError, Comm, Error
from ..torch_entry import NAME
from ._staging import RefusedError, Staging
from ._work import ENDED, Work

Started = tuple[Sequence[Any], list[torch.Tensor]]
"""A call's requests, unless it blocked, and the tensors that its future gives."""

_DEFAULT_SECONDS = 30 * 60


class BaseGroup(dist.ProcessGroup):
    """A ProcessGroup keeps most of these facts in a C++ backend, which this one does not have."""

    supports_splitting = False
    supports_coalescing = False

    def __init__(self, comm: Comm, store: dist.Store | None = None) -> None:
        """It takes `comm` over, and closes it."""
        super().__init__(comm.rank, comm.size)
        self.comm = comm
        self._store = store
        self._name = self._description = ""
        self._seconds: float = _DEFAULT_SECONDS
        self._unfinished: dict[Work, None] = {}  # collectives, oldest first
        # At exit the package closes what is open, after the program's own handlers.
        weakref.finalize(self, comm.close).atexit = False

    def shutdown(self) -> None:
        self.comm.close()
        self._unfinished.clear()

    def abort(self) -> None:
        if not self.comm.closed:
            self.comm.abort()
        self.shutdown()

    def set_timeout(self, timeout: timedelta) -> None:
        """Sets how long later calls wait for a rank that is alive."""
        self.comm.set_late_timeout(timeout.total_seconds())
        self._seconds = timeout.total_seconds()

    @contextlib.contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """Another timeout, for the calls that start meanwhile."""
        self.comm.set_late_timeout(seconds)
        try:
            yield
        finally:
            self.comm.set_late_timeout(self._seconds)

    def get_group_store(self) -> dist.Store | None:
        return self._store

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    # The names above are those that C++ looks for, and these are Python's.
    name = _get_backend_name = getBackendName
    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, _device: torch.device) -> BaseGroup:
        return self

    def _forget_ended(self) -> None:
        """Lets go of the collectives for which nobody has waited."""
        for work in list(self._unfinished):
            if not work.is_completed():
                break

    def _use_up_a_number(self) -> None:
        """Or else this rank's next collective would match the one that it has just refused."""
        with contextlib.suppress(ArgumentError):
            self.comm.start.allreduce(None, op=-1)


def collective(body: Callable[..., Started]) -> Callable[..., dist.Work]:
    """Makes a group's method of `body(group, staging, ...)`, which checks all, and then calls."""

    @functools.wraps(body)
    def call(group: BaseGroup, *arguments: Any, **named: Any) -> dist.Work:
        if group._unfinished:
            group._forget_ended()
        options = named.get("opts", arguments[-1] if arguments else None)
        blocks = not getattr(options, "asyncOp", True)
        staging = Staging(group.comm, blocks)
        try:
            requests, outputs = body(group, staging, *arguments, **named)
        except Exception as error:
            if isinstance(error, RefusedError) or not isinstance(error, Error):
                group._use_up_a_number()
            raise
        finally:
            if staging.stream is not None:
                staging.stream.restore()
        if blocks:
            staging.finish()
            return ENDED
        work = Work(requests, staging, outputs, group._unfinished)
        group._unfinished[work] = None
        return work

    return call


def message(body: Callable[..., Started]) -> Callable[..., dist.Work]:
    """The same for a send or a receive, which never blocks."""

    @functools.wraps(body)
    def call(group: BaseGroup, *arguments: Any) -> dist.Work:
        staging = Staging(group.comm, blocks=False)
        try:
            requests, outputs = body(group, staging, *arguments)
        finally:
            if staging.stream is not None:
                staging.stream.restore()
        return Work(requests, staging, outputs, {})

    return call
