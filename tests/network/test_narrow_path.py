"""Both hosts take 9,000-byte packets, and the path between them drops those above 1,280 unsaid."""

import concurrent.futures
import contextlib
import unittest

from support import hosts, tool
from support.ranks import Job, exercise, has_quic


def narrow(lan):
    """A bridge sends no ICMP. Without offload, it sees packets as they would be on a cable."""
    for host in lan:
        for prefix, device, mtu in ((host.prefix, "wire", 9000), ((), host.cable, 1280)):
            change = f"ip link set {device} mtu {mtu} gso_max_segs 1".split()
            tool.run(*prefix, *change).check_returncode()


def complete(lan, links):
    with Job(2, lan[0].name, links=links, log="info") as job:
        exercise(job.form(*hosts.place(job, lan)))
    return job.transcript()


class NarrowPath(unittest.TestCase):
    def test_a_job_completes_on_each_link(self):
        cases = [("tcp", 4), ("tcp", 6)]
        if has_quic():
            cases += [("quic", 4), ("quic", 6), ("tcp,quic", 4)]
        with contextlib.ExitStack() as stack, concurrent.futures.ThreadPoolExecutor(5) as pool:
            lans = [stack.enter_context(hosts.network(2, family)) for _, family in cases]
            for lan in lans:
                narrow(lan)
            runs = [pool.submit(complete, lan, links) for lan, (links, _) in zip(lans, cases)]
            for (links, family), run in zip(cases, runs):
                with self.subTest(links=links, family=family):
                    said = run.result()
                    if links == "tcp":
                        self.assertIn("in case its MTU is the cause", said)


if __name__ == "__main__":
    hosts.main()
