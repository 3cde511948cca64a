"""Operations in progress."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Generic, TypeVar

from . import _core
from ._errors import Error

T = TypeVar("T")


class Request(Generic[T]):
    """An operation that `Comm.start` began, and that advances in the background.

    It holds its arrays until it ends, even if it is dropped. Any thread may use it, any number of
    times. In asyncio, `await request` gives what `wait` does.
    """

    __slots__ = ("_operation",)

    def __init__(self, operation: _core.Operation) -> None:
        self._operation = operation

    def wait(self) -> T:
        """Waits for the end, and gives the result or raises. Ctrl-C leaves it pending."""
        result: T = self._operation.wait()
        return result

    def test(self, timeout: float = 0) -> bool:
        """Whether it has ended, however it ended. Waits up to `timeout` seconds for that."""
        if timeout <= 0:
            return self._operation.poll(0)
        deadline = time.monotonic() + timeout
        while not self._operation.poll(timeout):
            timeout = deadline - time.monotonic()
            if not timeout > 0:
                return False
        return True

    def cancel(self) -> None:
        """Ends it with AbortedError, unless it has ended or is a receive that has begun to arrive.

        A cancelled collective breaks its communicator.
        """
        self._operation.cancel()

    def add_done_callback(self, callback: Callable[[Request[T]], object]) -> None:
        """Calls `callback(request)` at the end, or at once if that is known to have come.

        A job's callbacks run one at a time on a thread of Covey's, and may call Covey.
        """
        if not self._operation.when_done(lambda: callback(self)):
            callback(self)

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # Slow to import, and few programs need it.

        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended.set)

        self.add_done_callback(wake)
        try:
            yield from ended.wait().__await__()
        except asyncio.CancelledError:
            self.cancel()
            raise
        return self.wait()

    def __del__(self) -> None:
        try:  # noqa: SIM105 - a context manager would double the cost of a small request
            self._operation.when_done(None)
        except Error:
            pass  # This is a forked child, which leaves its parent's requests alone.


def wait_all(requests: Iterable[Request[T]]) -> list[T]:
    """Waits for every one, and gives their results, or raises the first failure among them."""
    requests = list(requests)
    for request in requests:
        request.test(math.inf)
    return [request.wait() for request in requests]


def wait_any(requests: Sequence[Request[Any]], timeout: float = math.inf) -> int | None:
    """The index of one that has ended, or None after `timeout` seconds or if there are none.

    They must be of one job. Take it out of the list, and call its `wait` for the result.
    """
    operations = tuple(request._operation for request in requests)
    deadline = time.monotonic() + timeout
    while operations:
        index = _core.poll_any(operations, timeout)
        timeout = deadline - time.monotonic()
        if index is not None or not timeout > 0:
            return index
    return None
