"""Carries the library's log to Python's `logging`, through one pipe and one thread."""

from __future__ import annotations

import logging
import os
import threading

_LEVELS = {b"1": logging.ERROR, b"2": logging.WARNING, b"3": logging.INFO, b"4": logging.DEBUG}
_END = b"\0\n"

# Seconds that an exit waits for the last lines.
_PATIENCE = 1


class _Relay:
    def __init__(self) -> None:
        self._source, self.sink = os.pipe()
        os.set_blocking(self.sink, False)
        self._thread = threading.Thread(target=self._run, name="covey-log", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        logger = logging.getLogger("covey")
        # Neither end is ever closed, since a job may write at any time.
        with open(self._source, "rb", closefd=False) as lines:
            for line in iter(lines.readline, _END):
                level = _LEVELS.get(line[:1], logging.WARNING)
                logger.log(level, "%s", line[1:-1].decode(errors="replace"))

    def finish(self) -> None:
        try:
            os.write(self.sink, _END)
        except BlockingIOError:
            return
        self._thread.join(_PATIENCE)


# By process, because a forked child inherits the pipe but not the thread.
_relays: dict[int, _Relay] = {}


def sink() -> int:
    """The descriptor to which the extension module writes lines."""
    return (_relays.get(os.getpid()) or _relays.setdefault(os.getpid(), _Relay())).sink


def finish() -> None:
    """At exit, lets the lines that are on their way arrive."""
    if relay := _relays.pop(os.getpid(), None):
        relay.finish()
