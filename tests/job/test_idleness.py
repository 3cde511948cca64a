"""A job in which no rank makes a call stays whole, and costs next to nothing."""

import os
import time
import unittest
from pathlib import Path

from support import tool
from support.ranks import BRIEF, Job, exercise, on_each_link

SECONDS = float(os.environ.get("IDLE_SECONDS", 4 * BRIEF))
# The promise is 1% of a core with the default `dead_after` of 5 s, and here heartbeats come sooner.
SHARE = 0.01 * 5 / BRIEF


def processor_seconds(rank):
    fields = Path(f"/proc/{rank.process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@unittest.skipIf(tool.SANITIZE, "a sanitizer's own work hides the library's")
@unittest.skipUnless(Path("/proc/self/stat").exists(), "needs /proc")
class Idleness(unittest.TestCase):
    @on_each_link
    def test_for_many_times_dead_after(self, link):
        with Job(4, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            exercise(ranks)
            before = [processor_seconds(rank) for rank in ranks]
            time.sleep(SECONDS)
            used = [processor_seconds(rank) - start for rank, start in zip(ranks, before)]
            exercise(ranks)
            self.assertLess(max(used), SECONDS * SHARE)


if __name__ == "__main__":
    unittest.main()
