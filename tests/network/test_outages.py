"""A lane cannot be opened for a while, or at all, although its peer is alive."""

import resource
import unittest

from support import hosts
from support.ranks import BRIEF, SMALL, Job, exercise


class Outages(unittest.TestCase):
    def test_a_lost_route_is_not_a_death(self):
        with hosts.network(2) as lan, Job(2, lan[0].name, links="tcp", log="debug") as job:
            ranks = job.form(*hosts.place(job, lan))
            lan[1].set_wire("down")
            ranks[1].do(f"send 0 1 {SMALL}")
            # The last address that it tries leads back to its own host, which refuses.
            ranks[1].logs(f"dialling failed: tcp to 127.0.0.1:{job.port}")
            lan[1].set_wire("up")
            ranks[0].do(f"recv 1 1 {SMALL}")
            exercise(ranks)

    def test_close_reports_a_send_that_it_gave_up(self):
        with hosts.network(2) as lan, Job(2, lan[0].name, links="tcp") as job:
            ranks = job.form(
                job.start(0, lan[0].prefix), job.start(1, lan[1].prefix, timeout=BRIEF)
            )
            lan[0].firewall("tcp flags syn drop")
            ranks[1].tell(f"send 0 1 {SMALL}", "close")
            ranks[1].succeeds()
            ranks[1].fails("TIMEOUT", "some sends may not have been delivered", 0)

    def test_close_does_not_wait_for_a_frozen_stranger(self):
        with hosts.network(1) as lan, Job(7, links="tcp") as job:
            sender = job.start(0, lan[0].prefix, dead_after=BRIEF)
            ranks = job.form(sender, *(job.start(n, lan[0].prefix) for n in range(1, 7)))
            ranks[3].freeze()
            sender.do(f"send 3 1 {SMALL}")
            sender.do("close")
            sender.logs(f"{ranks[3].name} has been silent.*what was sent to it is lost")

    def test_a_rank_without_descriptors_blames_itself(self):
        with hosts.network(2) as lan, Job(2, lan[0].name, links="tcp") as job:
            ranks = job.form(
                job.start(0, lan[0].prefix), job.start(1, lan[1].prefix, timeout=BRIEF)
            )
            pid = ranks[1].process.pid
            limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
            ranks[1].do(f"send 0 1 {SMALL}")
            ranks[1].logs("cannot open a connection to rank 0")
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
            ranks[1].tell(f"recv 0 1 {SMALL}")
            ranks[1].fails("RESOURCE", "Too many open files", 1)


if __name__ == "__main__":
    hosts.main()
