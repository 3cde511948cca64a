"""Jobs get through firewalls, forwarded ports and connections that are reset."""

import unittest

from support import hosts
from support.ranks import LARGE, Job, all_do, exercise, has_quic


class Firewalls(unittest.TestCase):
    def check_only(self, protocol, link):
        with hosts.network(2) as lan, Job(4, lan[0].name) as job:
            for host in lan:
                host.firewall(f"meta l4proto != {protocol} drop")
            ranks = job.form(*hosts.place(job, lan * 2))
            exercise(ranks)
            self.assertEqual(ranks[0].do("link 1"), link)

    def test_only_udp(self):
        if not has_quic():
            self.skipTest("this build has no QUIC")
        self.check_only("udp", "quic")

    def test_only_tcp(self):
        self.check_only("tcp", "tcp")

    def test_one_port_for_each_rank(self):
        with hosts.network(3) as lan, Job(3, lan[0].name) as job:
            for host in lan:
                host.firewall(f"ct state new th dport != {job.port} counter drop")
            exercise(job.form(*hosts.place(job, lan, port=job.port)))
            self.assertEqual([host.counted() for host in lan], [0, 0, 0])

    def test_resets_in_the_middle_of_collectives(self):
        for encrypt in ("on", "off"):
            with self.subTest(encrypt=encrypt), hosts.network(3) as lan:
                self.check_resets(lan, encrypt)

    def check_resets(self, lan, encrypt):
        with Job(4, lan[0].name, encrypt=encrypt) as job:
            ranks = job.form(*hosts.place(job, [*lan, lan[0]]))
            for host in lan:
                # Only bulk data fills packets. The sender gets the reset; the receiver nothing.
                every_100th = "meta length > 1400 numgen inc mod 100 == 99"
                host.firewall(f"meta l4proto tcp {every_100th} counter reject with tcp reset")
            all_do(ranks, f"allreduce {7 * LARGE} 3")
            exercise(ranks)
            for host in lan:
                self.assertGreater(host.counted(), 0)


class Advertise(unittest.TestCase):
    """Each host can be reached only on port 9000, which leads to its rank's port 7000."""

    def forward_ports(self, lan):
        for host in lan:
            forward = "meta l4proto { tcp, udp } th dport 9000 redirect to :7000"
            host.firewall(forward, hook="prerouting", kind="nat")
            # Without the last rule, two ranks that dial each other would open a way for UDP.
            host.firewall("ct status dnat accept", "ct state new drop", "udp sport 7000 drop")
        return Job(3, seed=f"{lan[0].name}:9000", port=7000)

    def test_with_it(self):
        with hosts.network(3) as lan, self.forward_ports(lan) as job:
            ranks = [job.start(n, h.prefix, advertise=f"{h.name}:9000") for n, h in enumerate(lan)]
            exercise(job.form(*ranks))

    def test_without_it_the_seed_relays(self):
        with hosts.network(3) as lan, self.forward_ports(lan) as job:
            ranks = job.form(*hosts.place(job, lan, dead_after=5))
            exercise(ranks)
            self.assertEqual([ranks[1].do(f"link {n}") for n in (0, 2)], ["tcp", "relay"])


if __name__ == "__main__":
    hosts.main()
