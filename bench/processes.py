"""Child processes that are all gone by a deadline, however they behave."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

GRACE_SECONDS = 3
POLL_SECONDS = 0.05


class RunError(Exception):
    """A program failed, ran out of time, or did not report what it should."""


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


class Child:
    def __init__(self, command: Sequence[str], process: subprocess.Popen[bytes], log: Path):
        self._command = command
        self._process = process
        self._log = log

    def output(self) -> str:
        """What it has written so far, to stdout and stderr."""
        return self._log.read_text(errors="replace")

    def finish(self, seconds: float) -> str:
        """Waits for it to succeed, and returns its output."""
        try:
            # A wait with a timeout polls every 50 ms, which is too seldom to disturb a timing.
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise self._error(f"did not finish in {seconds:g} s") from None
        if status != 0:
            raise self._error(f"ended with status {status}")
        return self.output()

    def await_output(self, text: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while text not in self.output():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise self._error(f"never said {text!r}")
            time.sleep(POLL_SECONDS)

    def _error(self, what: str) -> RunError:
        tail = "".join(f"\n    {line}" for line in self.output().splitlines()[-12:])
        return RunError(f"{shlex.join(self._command)} {what}{tail}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    # Politely at first: a launcher's ranks may be in groups of their own, which only it knows.
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)


@contextlib.contextmanager
def started(
    command: Sequence[str], environment: Mapping[str, str] | None = None
) -> Iterator[Child]:
    """Starts `command`, and ends it on leaving if it still runs."""
    with tempfile.NamedTemporaryFile(prefix="covey-bench-") as log:
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise RunError(f"cannot start {command[0]}: {error.strerror}") from None
        try:
            yield Child(command, process, Path(log.name))
        finally:
            _stop(process)


def run(
    command: Sequence[str], seconds: float, environment: Mapping[str, str] | None = None
) -> str:
    with started(command, environment) as child:
        return child.finish(seconds)
