"""What the communicators of one job share: everything that the library's pointers lead to."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._errand import Errand
from ._errors import ArgumentError, Error
from ._types import Array, ChangeKind, Health

if TYPE_CHECKING:
    from ._comm import Comm


class Call:
    """A remote call, as its handler sees it."""

    def __init__(self, question: _core.Question, caller: int, member: int, data: bytes) -> None:
        self.caller = caller
        """The caller's rank in the world communicator."""
        self.member = member
        """The caller's member id."""
        self.data = data
        """What it sent."""
        self._question = question
        self._deferred = False

    def defer(self) -> None:
        """The handler's return is not the reply: any thread calls `reply` or `fail` later."""
        self._deferred = True

    def reply(self, data: Array = None) -> None:
        """Answers, without waiting for the caller."""
        self._question.reply(data)

    def fail(self, reason: str) -> None:
        """Gives the caller a RemoteError with `reason`."""
        self._question.fail(reason.replace("\0", " ").encode(errors="replace"))

    def _fail_if_open(self, reason: str) -> None:
        if self._question.is_open():
            with contextlib.suppress(Error):  # The caller or the job has gone.
                self.fail(reason)

    def __del__(self) -> None:
        self._fail_if_open("the handler dropped the call without an answer")


class Change(NamedTuple):
    """What a listener is told about the job's membership."""

    kind: ChangeKind
    epoch: int
    """How many times the membership has changed."""
    member: int
    """Whom it is about."""
    rank: int
    """That member's number in the last world that it was in."""
    reason: str
    world: Comm | None
    """For ChangeKind.WORLD, the new world."""


Handler = Callable[[Call], Array]
Listener = Callable[[Change], object]


class Job:
    """The open handles keep it alive, and the last close waits for running callbacks."""

    def __init__(self, comm_type: Callable[[_core.Handle], Comm]) -> None:
        self.comm_type = comm_type
        self._servers: dict[int, Callable[..., None]] = {}
        self.handlers: dict[int, Handler] = {}
        self.op_widths: dict[int, int] = {}
        self.regions: dict[int, _core.Memory] = {}
        self.registered: dict[int, list[_core.Memory]] = {}
        self.listener: Listener | None = None
        self.unfinished: dict[tuple[object, ...], Errand[Any]] = {}  # by handle and call
        self.kept: list[object] = []

    def adopt(self, handle: _core.Handle | None) -> Comm | None:
        return None if handle is None else self.comm_type(handle)

    def announce(
        self, kind: int, epoch: int, member: int, rank: int, why: bytes, world: _core.Handle | None
    ) -> None:
        listener, reason = self.listener, why.decode(errors="replace")
        if listener is not None:
            listener(Change(ChangeKind(kind), epoch, member, rank, reason, self.adopt(world)))
        elif world is not None:
            world.close()

    @staticmethod
    def blame_all_lost(error: Error, handle: _core.Handle) -> Error:
        with contextlib.suppress(Error):  # It has been closed.
            # One that has left may only have been quicker to see this same failure.
            for rank in _core.lost_ranks(handle):
                blamed = handle.world_rank(rank)
                lost = _core.rank_health(handle, rank) == Health.LOST
                if lost and blamed >= 0 and blamed not in error.ranks:
                    error.ranks += (blamed,)
        return error

    def width_of(self, op: int) -> int:
        if op not in self.op_widths:
            raise ArgumentError(f"op {op} is not an operation of this job")
        return self.op_widths[op]

    def server(self, id: int) -> Callable[..., None]:
        """What the library calls for `id`. Queued calls point to it, so it is never replaced."""
        return self._servers.setdefault(id, functools.partial(_serve, self.handlers, id))


def _serve(
    handlers: dict[int, Handler],
    id: int,
    question: _core.Question,
    caller: int,
    member: int,
    data: bytes,
) -> None:
    call = Call(question, caller, member, data)
    handler = handlers.get(id)
    if handler is None:
        call._fail_if_open(f"handler {id} was removed")
        return
    try:
        reply = handler(call)
        if not call._deferred and question.is_open():
            call.reply(reply)
    except Exception as error:
        call._fail_if_open(f"{type(error).__name__}: {error}")
