"""Jobs that span hosts form, pick the right links and give exact results."""

import itertools
import tempfile
import unittest
from pathlib import Path

from support import hosts
from support.ranks import Job, exercise, has_quic


class Placements(unittest.TestCase):
    def check(self, placement, family, between="tcp", within="shm", gather_in=None, **settings):
        """`placement` has each rank's host, as in "0100"."""
        with self.subTest(placement, ip=family, **settings), hosts.network(2, family) as lan:
            homes = [lan[int(digit)] for digit in placement]
            with Job(len(homes), homes[0].name, **settings) as job:
                ranks = job.form(*hosts.place(job, homes, gather_in=gather_in))
                exercise(ranks)
                for rank, home in zip(ranks, homes):
                    expected = [within if other is home else between for other in homes]
                    expected[rank.number] = "self"
                    self.assertEqual([rank.do(f"link {peer.number}") for peer in ranks], expected)

    def test_shared_memory_within_a_host_and_tcp_between(self):
        for family in (4, 6):
            for placement in ("01", "0011", "0101", "0100", "0111"):
                self.check(placement, family)

    def test_tcp_alone(self):
        for family in (4, 6):
            for encrypt in ("on", "off"):
                self.check("0100", family, within="tcp", links="tcp", encrypt=encrypt)

    def test_quic_alone(self):
        if not has_quic():
            self.skipTest("this build has no QUIC")
        for family in (4, 6):
            self.check("0100", family, between="quic", within="quic", links="quic")
            self.check("0101", family, between="quic", links="shm,quic")

    def test_shared_memory_alone_is_refused(self):
        with hosts.network(2) as lan, Job(3, lan[0].name, links="shm") as job:
            ranks = hosts.place(job, [lan[0], lan[0], lan[1]])
            for rank in ranks:
                rank.fails("CONFIG", f"{ranks[2].name} shares no memory with rank 0.*`links`", 0)

    @unittest.skipIf(Path("/dev/infiniband").exists(), "this machine has RDMA devices")
    def test_ranks_without_shared_memory_or_rdma_fall_back_quietly(self):
        self.assertEqual(self.log_of_fallback(), [])
        self.assertIn("doing without RDMA", "".join(self.log_of_fallback(log="info")))

    def log_of_fallback(self, **settings):
        """Ranks 0 to 2 share a host. With `encrypt=off`, a rank looks for an RDMA device."""
        with hosts.network(2) as lan, Job(4, lan[0].name, **settings) as job:
            ranks = job.form(
                job.start(0, lan[0].prefix),
                job.start(1, lan[0].prefix, links="tcp"),
                job.start(2, lan[0].prefix, encrypt="off"),
                job.start(3, lan[1].prefix, encrypt="off"),
            )
            exercise(ranks)
            for one, other in itertools.permutations(range(4), 2):
                link = "shm" if {one, other} == {0, 2} else "tcp"
                self.assertEqual(ranks[one].do(f"link {other}"), link)
        return [line for rank in ranks for line in rank.log if not line.startswith("= COVEY_OK")]

    def test_an_all_gather_in_place_of_the_seed(self):
        for family in (4, 6):
            with tempfile.TemporaryDirectory(prefix="covey-gather-") as folder:
                self.check("0100", family, gather_in=folder, seed=None)


if __name__ == "__main__":
    hosts.main()
