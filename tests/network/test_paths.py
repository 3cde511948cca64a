"""Ranks find a way to each other, whatever names, NAT and firewalls make of their addresses."""

import tempfile
import time
import unittest
from pathlib import Path

from support import hosts, tool
from support.ranks import BRIEF, LARGE, SMALL, Job, all_do, exercise, pass_around


def send(sender, receiver, count=LARGE):
    sender.tell(f"send {receiver.number} 5 {count}")
    receiver.do(f"recv {sender.number} 5 {count}")
    sender.succeeds()


def await_link(rank, peer, name):
    deadline = time.monotonic() + tool.DEADLINE
    while rank.do(f"link {peer.number}") != name:
        rank.check(time.monotonic() < deadline, f"never reached rank {peer.number} on {name}")
        send(rank, peer)


class Addresses(unittest.TestCase):
    def test_each_name_means_loopback_on_its_own_host(self):
        with hosts.network(2) as lan, tempfile.TemporaryDirectory() as folder:
            prefixes = []
            for host in lan:
                table = Path(folder, f"hosts-{host.number}")
                addresses = {h.number: "127.0.1.1" if h is host else h.address for h in lan}
                table.write_text("".join(f"{at} node{n}\n" for n, at in addresses.items()))
                rename = (
                    f'mount --bind {table} /etc/hosts && hostname node{host.number} && exec "$@"'
                )
                prefixes.append((*host.prefix, "unshare", "-mu", "sh", "-c", rename, "-"))
            with Job(4, "node1") as job:
                ranks = job.form(*(job.start(n, prefixes[n % 2]) for n in range(4)))
                exercise(ranks)
                self.assertEqual([ranks[2].do(f"link {n}") for n in (0, 1)], ["shm", "tcp"])

    def test_the_first_address_leads_nowhere(self):
        with hosts.network(3) as lan, Job(3, lan[0].name) as job:
            hosts.add_network(lan)
            hosts.keep_apart(lan[1], lan[2])
            ranks = job.form(*hosts.place(job, lan))
            exercise(ranks)
            await_link(ranks[1], ranks[2], "tcp")
            before = lan[2].received("spare")
            send(ranks[1], ranks[2])
            self.assertGreater(lan[2].received("spare") - before, 4 * LARGE)

    def test_an_interface_can_be_named(self):
        with hosts.network(3) as lan, Job(3, lan[0].name, interface="none, spa*") as job:
            hosts.add_network(lan)
            hosts.keep_apart(lan[1], lan[2], "accept")
            ranks = job.form(*hosts.place(job, lan))
            exercise(ranks)
            send(ranks[1], ranks[2], 10 * LARGE)
            self.assertEqual([lan[1].counted(), lan[2].counted()], [0, 0])

    def test_a_wrong_interface_is_refused(self):
        with hosts.network(1) as lan, Job(2, lan[0].name, interface="eth9") as job:
            job.start(0, lan[0].prefix).fails(
                "CONFIG", '"eth9".*interface.*this host has lo, wire$'
            )

    def test_two_containers_with_one_private_address(self):
        with hosts.network(2) as lan, Job(2, lan[0].name) as job:
            homes = [host.container(published=job.port) for host in lan]
            ranks = [
                job.start(n, home.prefix, port=job.port, advertise=lan[n].name)
                for n, home in enumerate(homes)
            ]
            exercise(job.form(*ranks))
            self.assertEqual(ranks[0].do("link 1"), "tcp")


class OneWay(unittest.TestCase):
    def test_a_rank_behind_nat(self):
        """Rank 3 is none of rank 0's monitors, so at first nothing joins them."""
        with hosts.network(2) as lan, Job(7, lan[0].name, links="tcp", dead_after=5) as job:
            homes = [lan[0]] * 3 + [lan[1].container()] + [lan[0]] * 3
            ranks = job.form(*hosts.place(job, homes))
            for sender in (ranks[0], ranks[2]):
                send(sender, ranks[3])
                await_link(sender, ranks[3], "tcp")
            exercise(ranks)

    def test_a_firewall_that_refuses_callers_is_no_exit(self):
        with hosts.network(2) as lan, Job(2, lan[0].name) as job:
            lan[1].firewall("ct state new reject")
            ranks = job.form(*hosts.place(job, lan))
            send(*ranks)
            exercise(ranks)

    def test_every_rank_but_the_seed_behind_nat(self):
        with hosts.network(6) as lan, Job(6, lan[0].name, dead_after=5) as job:
            homes = [lan[0], *(host.container() for host in lan[1:])]
            ranks = job.form(*hosts.place(job, homes))
            all_do(ranks, f"allreduce {SMALL}")
            send(ranks[2], ranks[5])
            self.assertEqual(ranks[2].do("link 5"), "relay")


class NoWay(unittest.TestCase):
    def test_a_pair_is_relayed_until_it_has_a_path(self):
        for verdict in ("drop", "reject"):
            with self.subTest(verdict), hosts.network(3) as lan:
                self.check_relayed(lan, verdict)

    def check_relayed(self, lan, verdict):
        hosts.keep_apart(lan[1], lan[2], verdict)
        with Job(3, lan[0].name, dead_after=5) as job:
            ranks = job.form(*hosts.place(job, lan))
            exercise(ranks)
            self.assertEqual(ranks[1].do("link 2"), "relay")
            hosts.open_firewalls(lan)
            await_link(ranks[1], ranks[2], "tcp")
            exercise(ranks)

    def test_a_link_that_fails_one_way_costs_no_rank(self):
        with hosts.network(3) as lan, Job(3, lan[0].name, dead_after=5) as job:
            ranks = job.form(*hosts.place(job, lan))
            exercise(ranks)
            lan[2].firewall(f"ip saddr {lan[1].address} drop")
            pass_around(ranks, LARGE)
            all_do(ranks, "compute 6000")
            exercise(ranks)

    def test_with_nobody_to_relay_the_error_names_the_address(self):
        with hosts.network(2) as lan, Job(2, lan[0].name, links="tcp") as job:
            ranks = job.form(
                job.start(0, lan[0].prefix, timeout=BRIEF), job.start(1, lan[1].prefix)
            )
            for host in lan:
                host.firewall("tcp flags syn drop")
            ranks[0].tell(f"send 1 1 {LARGE}")
            cause = f"{ranks[1].name} could not be reached.*tcp to {lan[1].name}:"
            ranks[0].fails("PEER_LOST", cause, 1)
            for rank in ranks:
                rank.kill()


if __name__ == "__main__":
    hosts.main()
