"""Several paths share the load, and the loss of one costs time, not the operation."""

import contextlib
import time
import unittest

from support import hosts, tool
from support.ranks import LARGE, Job, all_do, exercise, has_quic

COUNT = 7 * LARGE
BYTES = 4 * COUNT

# Whatever comes after this much is lost, which is in the middle of an allreduce.
GO_DARK = "quota over 1 mbytes counter drop"


@contextlib.contextmanager
def two_paths(rates, **settings):
    with hosts.network(2) as lan, Job(2, lan[0].name, **settings) as job:
        hosts.add_network(lan)
        for host in lan:
            for wire, rate in rates.items():
                host.slow_down(rate, wire)
        yield job.form(*hosts.place(job, lan)), lan


def reduce_until(ranks, host, wanted):
    """Until `wanted` holds of the shares of one allreduce that came on the two wires."""
    deadline = time.monotonic() + tool.DEADLINE
    while True:
        before = [host.received(wire) for wire in ("wire", "spare")]
        all_do(ranks, f"allreduce {COUNT}")
        shares = [(host.received(w) - b) / BYTES for w, b in zip(("wire", "spare"), before)]
        if wanted(*shares):
            return
        ranks[0].check(time.monotonic() < deadline, f"the wires' shares are still {shares}")


def evenly(*shares):
    return min(shares) > 0.3


class TwoPaths(unittest.TestCase):
    def check_outage(self, wire, **settings):
        with two_paths({"wire": "300mbit", "spare": "300mbit"}, **settings) as (ranks, lan):
            reduce_until(ranks, lan[1], evenly)
            for host in lan:
                host.firewall(GO_DARK, wire=wire)
            all_do(ranks, f"allreduce {COUNT} 2")
            self.assertGreater(sum(host.counted() for host in lan), 0)
            exercise(ranks)
            hosts.open_firewalls(lan)
            reduce_until(ranks, lan[1], evenly)

    def test_the_first_goes_dark_and_returns(self):
        self.check_outage("wire")

    def test_the_second_goes_dark_and_returns(self):
        self.check_outage("spare", encrypt="off")

    def test_on_quic(self):
        if not has_quic():
            self.skipTest("this build has no QUIC")
        self.check_outage("wire", links="quic")

    def test_the_faster_one_carries_more(self):
        with two_paths({"wire": "20mbit"}) as (ranks, lan):
            reduce_until(ranks, lan[1], lambda slow, fast: slow < 0.2 and fast > 0.8)

    def test_resets_on_both(self):
        with two_paths({"wire": "300mbit", "spare": "300mbit"}) as (ranks, lan):
            reduce_until(ranks, lan[1], evenly)
            rule = "meta l4proto tcp meta length > 1400 numgen inc mod 150 == 149"
            for wire in ("wire", "spare"):
                lan[1].firewall(f"{rule} counter reject with tcp reset", wire=wire)
            all_do(ranks, f"allreduce {COUNT} 3")
            self.assertGreater(lan[1].counted(), 0)

    def test_a_receiver_leaves_as_soon_as_it_has_all(self):
        with two_paths({"wire": "300mbit", "spare": "300mbit"}) as (ranks, lan):
            reduce_until(ranks, lan[1], evenly)
            ranks[1].tell(f"recv 0 1 {COUNT}", "close")
            ranks[0].do(f"send 1 1 {COUNT}")
            ranks[1].succeeds()
            ranks[1].succeeds()


class OnePath(unittest.TestCase):
    def test_a_rank_gets_a_new_address(self):
        for mover in (0, 1):
            with self.subTest(mover), hosts.network(3) as lan, Job(3, lan[0].name) as job:
                ranks = job.form(*hosts.place(job, lan))
                exercise(ranks)
                host = lan[mover]
                host.ip(f"address del {host.address}/24 dev wire")
                for rank in ranks:
                    rank.tell(f"allreduce {COUNT}")
                host.ip("address add 192.0.2.99/24 dev wire")
                for rank in ranks:
                    rank.succeeds()
                exercise(ranks)

    def test_a_firewall_forgets_its_connections(self):
        with hosts.network(2) as lan, Job(2, lan[0].name, links="tcp") as job:
            ranks = job.form(*hosts.place(job, lan))
            exercise(ranks)
            for host in lan:
                seen_opening = "ct state new tcp flags syn / syn,ack ct mark set 1"
                host.firewall(seen_opening, "ct direction reply tcp flags syn ct mark set 1")
                host.firewall("meta l4proto tcp ct mark 0 counter drop")
            exercise(ranks)
            self.assertGreater(sum(host.counted() for host in lan), 0)


if __name__ == "__main__":
    hosts.main()
