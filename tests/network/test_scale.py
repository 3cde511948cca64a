"""Many processes work on a hypercube, within the usual limit on descriptors and in little memory.

There are 64, unless TEST_RANKS gives another power of two.
"""

import os
import unittest

from support import hosts, tool
from support.ranks import SMALL, Job, all_do

SIZE = int(os.environ.get("TEST_RANKS", "64"))
COUNT = 30_011


@unittest.skipIf(tool.SANITIZE, "a sanitizer's memory is not Covey's")
class Hypercube(unittest.TestCase):
    def test_in_shared_memory(self):
        self.run_job()

    def test_on_tcp(self):
        """Each rank then acts as a host of its own, so the collectives too follow the edges."""
        self.run_job(links="tcp")

    def run_job(self, **settings):
        with hosts.network(1) as lan, Job(SIZE, topology="hypercube", **settings) as job:
            try:
                self.check(job, lan[0])
            except BaseException:
                # All at once, or the survivors would vote on each loss in turn.
                for rank in job.processes:
                    rank.process.kill()
                raise

    def check(self, job, host):
        limited = (*host.prefix, "prlimit", "--nofile=1024")
        ranks = job.form(*(job.start(n, limited) for n in range(SIZE)))
        for count in (SMALL, COUNT):
            all_do(ranks, f"allreduce {count}")

        # Between opposite corners.
        pairs = [(ranks[n], ranks[SIZE - 1 - n]) for n in range(0, SIZE // 2, 16)]
        for sender, receiver in pairs:
            sender.tell(f"send {receiver.number} 2 {COUNT}")
            receiver.tell(f"recv {sender.number} 2 {COUNT}")
        for sender, receiver in pairs:
            sender.succeeds()
            receiver.succeeds()
            self.assertEqual(sender.do(f"link {receiver.number}"), "relay")

        memory = max(rank.memory("RssAnon") for rank in ranks)
        descriptors = max(len(os.listdir(f"/proc/{rank.process.pid}/fd")) for rank in ranks)
        print(f"at most {memory / 2**20:.1f} MiB and {descriptors} descriptors", flush=True)
        self.assertLess(memory, 16 << 20)
        self.assertLess(descriptors, 128)


if __name__ == "__main__":
    hosts.main()
