"""Lets Ctrl-C end the wait for a call that the library offers only in a blocking form."""

from __future__ import annotations

import _thread
import concurrent.futures
import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")

# A signal that another thread happens to take wakes nobody, so the wait comes up this often.
_SLICE = 0.025


def _fulfil(future: Future[T], function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except Exception as error:
        future.set_exception(error)


class Errand(Generic[T]):
    """Runs a function on a thread of its own, while the thread that wants its result waits."""

    def __init__(self) -> None:
        self.outcome: Future[T] = Future()
        self._chores: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._abandoned: Future[Any] = Future()

    def start(self, function: Callable[[], T]) -> None:
        def run() -> None:
            _fulfil(self.outcome, function)
            self._chores.put(lambda: None)

        # Thread.start would wait for the new thread, and Ctrl-C might come during that wait.
        _thread.start_new_thread(run, ())

    def await_end(self) -> None:
        while not self.outcome.done():
            try:
                chore = self._chores.get(timeout=_SLICE)
            except queue.Empty:
                continue
            chore()

    def ask_waiter(self, function: Callable[[], U]) -> U:
        """From the errand's thread: has the waiting thread run `function`."""
        answer: Future[U] = Future()
        self._chores.put(lambda: _fulfil(answer, function))
        concurrent.futures.wait((answer, self._abandoned), return_when="FIRST_COMPLETED")
        return answer.result(timeout=0)

    def abandon(self, dispose: Callable[[T], object]) -> None:
        """Nobody will wait any more, so `dispose` gets the result if there ever is one."""

        def on_end(outcome: Future[T]) -> None:
            if outcome.exception() is None:
                dispose(outcome.result())

        self._abandoned.set_result(None)
        self.outcome.add_done_callback(on_end)
