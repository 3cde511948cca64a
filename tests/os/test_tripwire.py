"""A killed rank's sockets stay open, as they do while the kernel frees a large process's memory."""

import contextlib
import ctypes
import os
import time
import unittest
from pathlib import Path

from support import losses, tool
from support.ranks import LARGE, SMALL, Job, all_do, exercise

SYS_PIDFD_GETFD = 438

# Elements that fit a pipe's ring, but take several polls to read.
MIDDLING = 90_000


def holds_tripwire(rank):
    for task in Path(f"/proc/{rank.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            if "(covey-tripwire) S" in (task / "stat").read_text():
                return True
    return False


@unittest.skipIf(
    "COVEY_PORTABLE:BOOL=ON" in (tool.BUILD / "CMakeCache.txt").read_text(),
    "only Linux's own calls have a tripwire",
)
class Tripwire(unittest.TestCase):
    def keep_sockets_open(self, rank):
        process = os.pidfd_open(rank.process.pid)
        self.addCleanup(os.close, process)
        for path in Path(f"/proc/{rank.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if not str(path.readlink()).startswith("socket:"):
                    continue
                copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(path.name), 0)
                if copy >= 0:
                    self.addCleanup(os.close, copy)

    def kill_quietly(self, rank):
        self.keep_sockets_open(rank)
        rank.kill()

    def settle(self, ranks):
        deadline = time.monotonic() + tool.DEADLINE
        while not all(map(holds_tripwire, ranks)):
            self.assertLess(time.monotonic(), deadline, "a rank has no tripwire")
            all_do(ranks, "barrier")
        all_do(ranks, "barrier")

    def test_an_exit_is_noticed_before_the_sockets_close(self):
        for size, victim in ((3, 0), (7, 6)):
            with self.subTest(size=size), Job(size) as job:
                ranks = job.form()
                self.settle(ranks)
                losses.check_loss(ranks, ranks[victim], self.kill_quietly, losses.EXITED)

    def test_its_last_message_still_arrives(self):
        with Job(3) as job:
            sender, receiver, _ = ranks = job.form()
            self.settle(ranks)
            sender.do(f"send 1 1 {SMALL} 4")
            receiver.do(f"recv 0 1 {SMALL} 4")
            receiver.freeze()
            sender.do(f"send 1 1 {SMALL} 5")
            self.kill_quietly(sender)
            receiver.thaw()
            receiver.tell(f"recv 0 2 {SMALL}")
            receiver.fails("PEER_LOST", losses.EXITED, 0)
            receiver.do(f"recv 0 1 {SMALL} 5")

    def test_a_large_message_that_it_had_written_still_arrives(self):
        with Job(3) as job:
            sender, receiver, bystander = ranks = job.form()
            self.settle(ranks)
            exercise(ranks)
            sender.do(f"start send 1 1 {MIDDLING}")
            sender.do(f"send 1 8 {SMALL}")  # behind its announcement
            receiver.do(f"recv 0 8 {SMALL}")
            sender.freeze()
            receiver.do(f"start recv 0 1 {MIDDLING}")
            receiver.do(f"send 0 8 {SMALL}")  # behind its acceptance
            receiver.freeze()
            sender.thaw()
            sender.do(f"recv 1 8 {SMALL}")
            bystander.do(f"start recv 0 1 {LARGE}")
            sender.do(f"send 2 1 {LARGE}")  # takes many turns, in which it writes the other too
            bystander.do("wait")
            self.kill_quietly(sender)
            receiver.thaw()
            receiver.do("wait")


if __name__ == "__main__":
    unittest.main()
