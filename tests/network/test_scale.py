"""256 processes work on a hypercube, within the usual limit on descriptors and in little memory."""

import os
import unittest

from support import hosts, tool
from support.ranks import SMALL, Job, all_do, pass_around

SIZE = 256
COUNT = 30_011


@unittest.skipIf(tool.SANITIZE, "a sanitizer's memory is not Covey's")
class Hypercube(unittest.TestCase):
    def check(self, **settings):
        with hosts.network(1) as lan, Job(SIZE, topology="hypercube", **settings) as job:
            limited = (*lan[0].prefix, "prlimit", "--nofile=1024")
            ranks = job.form(*(job.start(n, limited) for n in range(SIZE)))
            for command in (f"allreduce {SMALL}", f"allreduce {COUNT}", "barrier"):
                all_do(ranks, command)
            pass_around(ranks, SMALL)

            # Each rank sends to the one that is furthest from it.
            for rank in ranks:
                opposite = SIZE - 1 - rank.number
                rank.tell(f"start recv {opposite} 2 {COUNT}", f"send {opposite} 2 {COUNT}", "wait")
            for rank in ranks * 3:
                rank.succeeds()

            memory = max(rank.memory("RssAnon") for rank in ranks)
            descriptors = max(len(os.listdir(f"/proc/{rank.process.pid}/fd")) for rank in ranks)
            print(f"{settings}: at most {memory / 2**20:.1f} MiB and {descriptors} descriptors")
            self.assertLess(memory, 16 << 20)
            self.assertLess(descriptors, 128)

    def test_in_shared_memory(self):
        self.check(links="shm")

    def test_on_tcp(self):
        self.check(links="tcp")


if __name__ == "__main__":
    hosts.main()
