"""Forming a job, and leaving it when the interpreter exits."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence

from . import _core, _log
from ._comm import Comm
from ._errand import Errand
from ._errors import ArgumentError, ConfigError, Error
from ._job import Handler, Job, Listener
from ._settings import Value, make_options

Allgather = Callable[[bytes], Sequence[bytes]]


class _SideChannel:
    """Runs the program's all-gather on the thread that called init, and checks what it gives."""

    def __init__(self, allgather: Allgather, size: int, errand: Errand[_core.Handle]) -> None:
        self._allgather, self._size, self._errand = allgather, size, errand
        self.failure: Exception | None = None

    def __call__(self, mine: bytes) -> bytes | None:
        try:
            parts = self._errand.ask_waiter(lambda: [bytes(p) for p in self._allgather(mine)])
            if len(parts) != self._size or any(len(part) != len(mine) for part in parts):
                raise ArgumentError(f"allgather must give {self._size} parts of {len(mine)} bytes")
        except Exception as error:
            self.failure = self.failure or error
            return None
        return b"".join(parts)


def _options(settings: Mapping[str, Value], use_logging: bool) -> object:
    options = make_options(settings)
    if use_logging:
        _core.options_set_log(options, _log.sink())
    return options


def init(
    *,
    allgather: Allgather | None = None,
    handlers: Mapping[int, Handler] | None = None,
    on_change: Listener | None = None,
    use_logging: bool = False,
    **settings: Value,
) -> Comm:
    """Forms or joins a job, and gives its world communicator when every rank has come.

    With nothing given here or in the environment, the job is a group of one.

    Args:
        allgather: Forms the job in place of a seed. It is given this rank's bytes, and gives every
            rank's, in order. It must keep its own deadline, and needs `rank` and `size`.
        handlers: For remote calls, by id, if a peer may call as soon as the job has formed.
        on_change: As `Comm.on_change`, but it misses no change.
        use_logging: Sends the log to `logging.getLogger("covey")` in place of stderr.
        settings: Any of `covey.settings()`, such as `seed="node-a:7420"` or `timeout=10`. What is
            left out comes from the environment.
    """
    _close_when_a_fork_ends()
    job = Job(Comm)
    options = _options(settings, use_logging)
    for id, handler in (handlers or {}).items():
        job.handlers[id] = handler
        _core.options_set_handler(options, id, job.server(id))
    if on_change is not None:
        job.listener = on_change
        _core.options_listen(options, job)

    errand: Errand[_core.Handle] = Errand()
    channel = None
    if allgather is not None:
        size = settings.get("size")
        if not isinstance(size, int):
            raise ConfigError("with allgather, pass size as an integer")
        channel = _SideChannel(allgather, size, errand)
        job.kept.append(channel)
        _core.options_set_allgather(options, channel)

    try:
        errand.start(lambda: _core.init(options, job))
        errand.await_end()
        return Comm(errand.outcome.result())
    except BaseException as error:
        errand.abandon(_core.Handle.close)
        if isinstance(error, Error) and channel and channel.failure:
            raise error from channel.failure
        raise


def init_local(size: int, *, use_logging: bool = False, **settings: Value) -> list[Comm]:
    """Forms a job of `size` ranks inside this process. Drive each from a thread, or by `start`."""
    jobs = tuple(Job(Comm) for _ in range(size))
    return [Comm(world) for world in _core.init_local(_options(settings, use_logging), jobs)]


class Seed:
    """A stand-alone seed, which introduces the processes of a job and is no member of it.

    It takes the settings `job`, `port` and those of the key, and serves until it is closed.
    """

    def __init__(self, *, use_logging: bool = False, **settings: Value) -> None:
        seed, port = _core.seed_open(_options(settings, use_logging))
        self.port = port
        """The port on which it listens."""
        self._by_process = {os.getpid(): seed}

    def __enter__(self) -> Seed:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A job that has formed goes on. To close it again, or in a forked child, does nothing."""
        if seed := self._by_process.pop(os.getpid(), None):
            _core.seed_close(seed)


@atexit.register
def _close_all() -> None:
    """Says goodbye, and stops Covey's threads from calling into a dying interpreter."""
    while _core.open_handles:
        with contextlib.suppress(Error):
            _core.open_handles.pop().close()
    _log.finish()


def _close_when_a_fork_ends() -> None:
    """What `multiprocessing` forks ends without `atexit`, and would seem to its peers to crash."""
    module = sys.modules.get("multiprocessing")
    if module and module.parent_process() and module.get_start_method(allow_none=True) != "spawn":
        module.util.Finalize(None, _close_unless_in_use, exitpriority=-sys.maxsize)


def _close_unless_in_use() -> None:
    """Unlike `atexit`, `multiprocessing` runs this before it waits for the program's threads."""
    if all(thread.daemon or thread is threading.main_thread() for thread in threading.enumerate()):
        _close_all()
