"""The base of the classes that make calls on a communicator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from . import _core
from ._job import Job

Done = TypeVar("Done")
"""What a call with no result gives: None from a Comm, and a Request[None] from its `start`."""


class Caller:
    """One body serves a call's blocking and non-blocking forms, which differ only in `_wrap`."""

    __slots__ = ("_handle", "_job", "_wrap")

    _handle: _core.Handle
    _job: Job
    _wrap: Callable[[_core.Operation], object] | None
