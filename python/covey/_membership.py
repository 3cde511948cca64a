"""The calls by which a job outlives its members."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from . import _core
from ._caller import Caller
from ._errand import Errand
from ._errors import Error
from ._job import Listener
from ._types import Array, Health

if TYPE_CHECKING:
    from ._comm import Comm

T = TypeVar("T")


def _handles_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


def _close_result(result: object) -> None:
    if isinstance(result, _core.Handle):
        result.close()


class Membership(Caller):
    """`recover`, `resize`, `shrink` and `agree` are called by every rank that remains.

    They end alike on all of those, whoever dies meanwhile. After NoQuorumError, TimedOutError or
    Ctrl-C, the same call goes on where it stopped. The old communicator must still be closed.
    """

    __slots__ = ()

    def recover(self) -> Comm:
        """Aborts this communicator and its descendants, and gives the rest a new one."""
        return self._job.comm_type(self._meet(_core.recover))

    def resize(self) -> Comm | None:
        """On the world: appends waiting joiners, and raises Left in ranks that called `leave`.

        It gives the new world, or None if nothing changed.
        """
        return self._job.adopt(self._meet(_core.resize))

    def shrink(self, ranks: Sequence[int]) -> Comm:
        """As recover, but also without `ranks`. They need not call it; any that does gets Left."""
        return self._job.comm_type(self._meet(_core.shrink, tuple(ranks)))

    def agree(self, flags: int) -> int:
        """The bitwise "and" of every remaining rank's 64 flags, even after a failed collective."""
        return self._meet(_core.agree, flags)

    def leave(self) -> None:
        """Asks to be let go at the next resize. Until then this rank takes part as usual."""
        _core.leave(self._handle)

    @property
    def joined(self) -> bool:
        """Whether this process joined a running job, rather than helped to found it."""
        return _core.joined(self._handle)

    def share_state(self, state: Array, version: int) -> int:
        """A collective: fills `state` with that of the highest version, and gives that version.

        The lowest rank wins a tie. After a failure, `state` is as it was.
        """
        return self._abortably(lambda: _core.share_state(self._handle, state, version))

    def share_any_state(
        self, state: Array, version: int, *, limit: int = 2**40
    ) -> tuple[memoryview, int]:
        """The same where lengths differ, or `state` is None: gives the bytes and their version."""
        newest, version = self._abortably(
            lambda: _core.share_state_pooled(self._handle, state, version, limit)
        )
        return memoryview(newest), version

    def member_id(self, rank: int) -> int:
        """The id that the process has for as long as it is in the job, and no other ever gets."""
        return _core.member_id(self._handle, self._checked(rank))

    def member_rank(self, member: int) -> int | None:
        """The rank of `member` in this communicator, if it has one."""
        return _core.member_rank(self._handle, member)

    def translate_rank(self, rank: int, to: Comm) -> int | None:
        """The number that `rank` has in another communicator of the job, if it is in that."""
        return _core.translate_rank(self._handle, self._checked(rank), to._handle)

    def lost_ranks(self) -> list[int]:
        """The ranks that are known to be lost, or to have left."""
        return _core.lost_ranks(self._handle)

    def health(self, rank: int) -> Health:
        """What this rank knows of `rank` now. It sends nothing, and waits for nobody."""
        return Health(_core.rank_health(self._handle, rank))

    def on_change(self, listener: Listener | None) -> None:
        """Sets the job's one listener, which runs like a request's callback; None removes it."""
        self._job.listener = listener
        _core.listen(self._handle, listener is not None)

    def _meet(self, call: Callable[..., T], *arguments: object) -> T:
        unfinished, key = self._job.unfinished, (self._handle, call, *arguments)
        errand: Errand[T] | None = unfinished.get(key)
        if errand is None:
            if not _handles_signals():
                return call(self._handle, *arguments)
            errand = Errand()
            errand.start(lambda: call(self._handle, *arguments))
            unfinished[key] = errand
        errand.await_end()
        del unfinished[key]
        return errand.outcome.result()

    def _abandon_meetings(self) -> None:
        for key in [key for key in list(self._job.unfinished) if key[0] is self._handle]:
            self._job.unfinished.pop(key).abandon(_close_result)

    def _abortably(self, call: Callable[[], T]) -> T:
        if not _handles_signals():
            return call()
        errand: Errand[T] = Errand()
        errand.start(call)
        try:
            errand.await_end()
        except BaseException:
            with contextlib.suppress(Error):
                self._handle.abort()
                errand.await_end()
            raise
        return errand.outcome.result()
