"""The base of the classes that make calls on a communicator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from . import _core
from ._errors import ArgumentError
from ._job import Job

Done = TypeVar("Done")
"""What a call with no result gives: None from a Comm, and a Request[None] from its `start`."""


class Caller:
    """One body serves a call's blocking and non-blocking forms, which differ only in `_wrap`."""

    __slots__ = ("_handle", "_job", "_wrap")

    _handle: _core.Handle
    _job: Job
    _wrap: Callable[[_core.Operation], object] | None

    def _checked(self, rank: int) -> int:
        size = self._handle.describe()[1]
        if not 0 <= rank < size:
            raise ArgumentError(f"rank is {rank}, but the ranks are 0 to {size - 1}")
        return rank
