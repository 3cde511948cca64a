"""A rank's resident memory does not grow with the work that it does."""

import os
import unittest
from pathlib import Path

from support import tool
from support.ranks import LARGE, SMALL, Job, all_do, on_each_link

MIB = 1 << 20
COLLECTIVES = int(os.environ.get("MEMORY_COLLECTIVES", "8000"))
BATCH = 8000  # Each has to end within the deadline.


@unittest.skipIf(tool.SANITIZE, "a sanitizer's own memory hides the library's")
@unittest.skipUnless(Path("/proc/self/status").exists(), "needs /proc")
class Memory(unittest.TestCase):
    @on_each_link
    def test_many_collectives(self, link):
        with Job(3, **link) as job:
            ranks = job.form()

            def work(collectives):
                all_do(ranks, f"allreduce {SMALL} {collectives // 2}")
                all_do(ranks, f"barrier {collectives // 2}")
                return [rank.memory("RssAnon") for rank in ranks]

            warm = work(1000)
            for done in range(0, COLLECTIVES, BATCH):
                # A leak of one smallest allocation in each would be 250 KiB a batch.
                for before, after in zip(warm, work(BATCH)):
                    self.assertLess(after - before, 128 * 1024, f"in the batch after {done}")

    @on_each_link
    def test_a_receiver_that_stops_reading(self, link):
        with Job(2, **link) as job:
            sender, receiver = ranks = job.form()
            before = [rank.memory() for rank in ranks]
            messages = "1 1024 16384"  # 64 MiB, in pieces that need not wait for a receive
            sender.tell(f"send 1 {messages}")
            receiver.do("compute 1000")
            self.assertFalse(sender.results, "nothing held the sender back")
            receiver.do(f"recv 0 {messages}")
            sender.succeeds()
            for rank, resident in zip(ranks, before):
                self.assertLess(rank.memory("VmHWM") - resident, 16 * MIB)

    @on_each_link
    def test_a_large_allreduce(self, link):
        count = 100 * LARGE
        with Job(3, **link) as job:
            ranks = job.form()
            before = [rank.memory() for rank in ranks]
            all_do(ranks, f"allreduce {count}")
            for rank, resident in zip(ranks, before):
                self.assertLess(rank.memory("VmHWM") - resident - 4 * count, 32 * MIB)


if __name__ == "__main__":
    unittest.main()
