"""Ranks that are forked from the test's process, which imports PyTorch once for all of them."""

import faulthandler
import functools
import multiprocessing
import multiprocessing.connection
import os
import tempfile
import time
import unittest
import warnings
from datetime import timedelta

import covey.torch
import torch
import torch.distributed as dist

from support import tool
from support.ranks import FOREVER

for name in [name for name in os.environ if name.startswith("COVEY_")]:
    del os.environ[name]
os.environ.update(COVEY_DEAD_AFTER=FOREVER, COVEY_TIMEOUT=FOREVER, GLOO_SOCKET_IFNAME="lo")
torch.set_num_threads(1)
torch.testing.assert_close(0, 0)  # Its first use imports much: once here, and not in every rank.

FORK = multiprocessing.get_context("fork")
BRIEFLY = timedelta(milliseconds=200)


def values(rank, *shape, dtype=torch.float32):
    """They differ by rank and by position, and sum exactly in every type."""
    ramp = torch.arange(torch.Size(shape).numel()).view(shape)
    real = (ramp * 7 + rank * 3) % 23 + rank
    return (real + 1j * (ramp % 5 - rank) if dtype.is_complex else real).to(dtype)


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


needs_gpu = unittest.skipUnless(torch.cuda.device_count(), "PyTorch sees no GPU")


class Forks(unittest.TestCase):
    default_device = None  # Of the tensors that ranks make.

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="covey-torch-")
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def fork(self, function, *arguments):
        def run():
            warnings.simplefilter(
                "ignore", FutureWarning
            )  # Tests use names that all versions have.
            faulthandler.dump_traceback_later(tool.DEADLINE - 5)
            if self.default_device:
                torch.set_default_device(self.default_device)
            function(*arguments)

        process = FORK.Process(target=run)
        process.start()
        self.addCleanup(process.join)
        self.addCleanup(process.kill)
        return process

    def finish(self, processes):
        """Fails as soon as one does. Its traceback is on stderr."""
        running = {process.sentinel: process for process in processes}
        deadline = time.monotonic() + tool.DEADLINE
        while running:
            ended = multiprocessing.connection.wait(running, deadline - time.monotonic())
            self.assertTrue(ended, "a rank hangs")
            for process in map(running.pop, ended):
                process.join()
                self.assertEqual(process.exitcode, 0, f"rank {processes.index(process)} failed")

    def run_ranks(self, size, function):
        self.finish([self.fork(function, rank) for rank in range(size)])

    def join_group(self, backend, rank, size, **options):
        path = f"file://{self.folder}/{backend}"
        dist.init_process_group(backend, init_method=path, rank=rank, world_size=size, **options)
        assert isinstance(dist.group.WORLD, covey.torch.ProcessGroup) == (backend == "covey")


def on_ranks(size):
    """Makes a test of `test(self, rank)`, which runs in a default group of `size` on Covey."""

    def decorate(test):
        @functools.wraps(test)
        def run(self):
            def rank_main(rank):
                self.join_group("covey", rank, size)
                test(self, rank)
                dist.destroy_process_group()

            self.run_ranks(size, rank_main)

        return run

    return decorate
