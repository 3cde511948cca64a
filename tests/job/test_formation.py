"""Ranks that are started by hand form a job."""

import itertools
import socket
import tempfile
import unittest
from pathlib import Path

from support.ranks import SMALL, Job, all_do, exercise, on_each_link


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class Formation(unittest.TestCase):
    def form_at(self, host, link):
        with Job(3, host, **link) as job:
            ranks = job.form()
            exercise(ranks)
            names = [ranks[1].do(f"link {peer}") for peer in range(3)]
            self.assertEqual(names, [link["links"], "self", link["links"]])

    @on_each_link
    def test_ipv4(self, link):
        self.form_at("127.0.0.1", link)

    @unittest.skipUnless(has_ipv6_loopback(), "this host has no ::1")
    @on_each_link
    def test_ipv6(self, link):
        self.form_at("[::1]", link)

    @on_each_link
    def test_host_name(self, link):
        self.form_at("localhost", link)

    @on_each_link
    def test_every_start_order(self, link):
        for order in itertools.permutations(range(3)):
            with Job(3, unknown="1", **link) as job:
                ranks = []
                for number in order:
                    ranks.append(job.start(number))
                    ranks[-1].logs("COVEY_UNKNOWN")  # It is inside covey_init.
                all_do(job.form(*ranks), f"allreduce {SMALL}")

    def test_one_host_shares_memory_by_default(self):
        with Job(2) as job:
            self.assertEqual(job.form()[0].do("link 1"), "shm")

    def test_no_settings_give_a_group_of_one(self):
        with Job(1, seed=None, timeout=None, dead_after=None) as job:
            exercise(job.form(size=None, rank=None))

    def test_ranks_that_create_the_key_file_together_get_one_key(self):
        with tempfile.TemporaryDirectory(prefix="covey-home-") as home:
            with Job(12, env={"XDG_CONFIG_HOME": Path(home, "new")}) as job:
                # Each shell waits for a line, so that all become ranks at the same moment.
                gate = ("sh", "-c", 'read -r go && exec "$@"', "gate")
                ranks = [job.start(number, gate) for number in range(job.size)]
                for rank in ranks:
                    rank.tell("go")
                all_do(job.form(*ranks), f"allreduce {SMALL}")
            files = {f.name: f.stat().st_mode & 0o777 for f in Path(home, "new/covey").iterdir()}
            self.assertEqual(files, {"key": 0o600})

    def test_32_ranks(self):
        for links in (None, "tcp"):
            with self.subTest(links=links), Job(32, links=links) as job:
                exercise(job.form())

    @on_each_link
    def test_a_port_serves_the_next_job_at_once(self, link):
        with Job(2, **link) as job:
            for _ in range(3):
                ranks = job.form()
                all_do(ranks, f"allreduce {SMALL}")
                all_do(ranks, "close")

    @on_each_link
    def test_ranks_may_close_as_soon_as_they_have_joined(self, link):
        with Job(7, **link) as job:
            ranks = [job.start(number) for number in range(job.size)]
            for rank in ranks:
                rank.process.stdin.close()
            job.form(*ranks)

    @on_each_link
    def test_ranks_may_close_as_soon_as_their_collective_ends(self, link):
        with Job(7, **link) as job:
            ranks = [job.start(number) for number in range(job.size)]
            for rank in ranks:
                rank.tell(f"allreduce {SMALL}", "close")
            for rank in job.form(*ranks) * 2:
                rank.succeeds()


if __name__ == "__main__":
    unittest.main()
