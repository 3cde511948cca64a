"""Ranks as threads of the test's process, or as processes that run parts of roles.py."""

import concurrent.futures
import contextlib
import os
import queue
import subprocess
import sys
import threading
import unittest
from pathlib import Path

import covey
import numpy

from support import tool
from support.ranks import FOREVER, Job

RANKS = 3
ROLES = Path(__file__).with_name("roles.py")

for name in [name for name in os.environ if name.startswith("COVEY_")]:
    del os.environ[name]


def values(rank, count, dtype="float32"):
    """They differ by rank and by position, and sum exactly in every type."""
    return ((numpy.arange(count) * 7 + rank * 3) % 23 + rank).astype(dtype)


def same(got, expected):
    numpy.testing.assert_array_equal(got, expected, strict=True)


def at_once(function, arguments):
    """Calls `function` with each, on a thread each, and gives the results or the first error."""
    with concurrent.futures.ThreadPoolExecutor(len(arguments)) as threads:
        futures = [threads.submit(function, argument) for argument in arguments]
        for future in concurrent.futures.as_completed(futures):
            if isinstance(future.exception(), AssertionError):
                raise future.exception()
        return [future.result() for future in futures]


def new_seed(test):
    """An address whose port is the test's until it ends."""
    stack = contextlib.ExitStack()
    test.addCleanup(stack.close)
    return f"127.0.0.1:{stack.enter_context(Job(0)).reserve_port()}"


class LocalJob(unittest.TestCase):
    """Each test has a new job of RANKS."""

    def setUp(self):
        self.worlds = covey.init_local(RANKS, timeout=tool.DEADLINE, dead_after=FOREVER)
        for world in self.worlds:
            self.addCleanup(world.close)


def on_every_rank(test):
    """Makes a LocalJob's test of `test(self, world)`."""
    return lambda self: at_once(lambda world: test(self, world), self.worlds) and None


class Process:
    def __init__(self, process):
        self.process = process
        self.seen = []
        self._lines = queue.SimpleQueue()
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.seen.append(line)
            if line.startswith("= "):
                self._lines.put(line[2:-1])
        self._lines.put(None)

    def hear(self):
        """What it next says."""
        with contextlib.suppress(queue.Empty):
            if (line := self._lines.get(timeout=tool.DEADLINE)) is not None:
                return line
        raise AssertionError(f"a rank hangs or has ended, after:\n{''.join(self.seen)}")

    def says(self, *lines):
        for line in lines:
            if self.hear() != line:
                raise AssertionError(f"expected {line!r}, but got:\n{''.join(self.seen)}")

    def go(self):
        """Lets it past its next `pause()`."""
        os.write(self.process.stdin.fileno(), b"\n")

    def ends(self, status=0):
        ended = self.process.wait(tool.DEADLINE)
        self.reader.join()
        if ended != status:
            raise AssertionError(f"a rank ended with {ended}, after:\n{''.join(self.seen)}")

    def kill(self):
        self.process.kill()
        self.process.wait()


class Processes(unittest.TestCase):
    """The library's limits are far beyond the test's deadline, unless a test sets them."""

    def start(self, role, *arguments, **settings):
        settings = {"timeout": FOREVER, "dead_after": FOREVER, **settings}
        env = {f"COVEY_{name.upper()}": value for name, value in settings.items()}
        command = sys.executable, "-B", ROLES, role, *arguments
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        rank = Process(stack.enter_context(tool.start(*command, env=env, **pipes)))
        stack.callback(rank.reader.join)
        stack.callback(rank.kill)
        return rank

    def launch(self, size, role, *arguments, **settings):
        self.seed = new_seed(self)
        return [
            self.start(role, *arguments, seed=self.seed, size=size, rank=rank, **settings)
            for rank in range(size)
        ]
