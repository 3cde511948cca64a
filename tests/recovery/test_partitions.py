"""Hosts are cut off from each other by their firewalls."""

import contextlib
import unittest

from support import hosts
from support.members import INTERRUPTED, ElasticJob, all_say, ends_with, recover, tell, work
from support.ranks import BRIEF, LINKS, has_quic, on_each_link


@contextlib.contextmanager
def spread(size, link):
    """A rank on each host. Between hosts, "shm" stands for the default links."""
    settings = {} if link is LINKS["shm"] else link
    with (
        hosts.network(size) as homes,
        ElasticJob(size, homes[0].name, dead_after=BRIEF, **settings) as job,
    ):
        ranks = job.form(homes)
        work(ranks)
        yield job, ranks, homes


def recover_at_last(ranks):
    """Each tries again for as long as it has no quorum, and the results are returned."""
    results = {}
    tell(ranks, "recover")
    while len(results) < len(ranks):
        for rank in (rank for rank in ranks if rank not in results):
            result = rank.result()
            if result.status == "COVEY_ERR_NO_QUORUM":
                rank.tell("recover")
            else:
                results[rank] = result
    return [results[rank] for rank in ranks]


class Partitions(unittest.TestCase):
    def check_two_against_three(self, link, verdict):
        with spread(5, link) as (job, ranks, homes):
            few, many = ranks[:2], ranks[2:]
            apart = dict.fromkeys(homes[:2], homes[2:]) | dict.fromkeys(homes[2:], homes[:2])
            hosts.close_firewalls(apart, verdict)
            tell(few, "sum", "recover")
            recover(many)
            for rank in few:
                ends_with(rank, *INTERRUPTED)
                ends_with(rank, "COVEY_ERR_NO_QUORUM")
            hosts.open_firewalls(homes)
            for result in recover_at_last(few):
                self.assertEqual(result.status, "COVEY_ERR_EVICTED")
            work(job.admit(many, many[0], home=homes[0]))

    @on_each_link
    def test_three_go_on_and_two_are_told_when_it_heals(self, link):
        self.check_two_against_three(link, "drop")

    def test_a_firewall_that_rejects_is_no_witness(self):
        self.check_two_against_three(LINKS["quic" if has_quic() else "tcp"], "reject")

    @on_each_link
    def test_no_side_has_a_quorum_and_all_go_on_when_it_heals(self, link):
        self.check_everyone_apart(3, link, "drop")

    def test_the_same_where_ranks_that_never_met_are_rejected(self):
        self.check_everyone_apart(6, LINKS["tcp"], "reject")

    def check_everyone_apart(self, size, link, verdict):
        with spread(size, link) as (_, ranks, homes):
            hosts.close_firewalls(dict.fromkeys(homes, homes), verdict)
            tell(ranks, "sum", "recover")
            for rank in ranks:
                ends_with(rank, "COVEY_ERR_PEER_LOST")
                ends_with(rank, "COVEY_ERR_NO_QUORUM")
            hosts.open_firewalls(homes)
            ids = " ".join(map(str, range(size)))
            texts = [result.text for result in recover_at_last(ranks)]
            self.assertEqual(texts, [f"rank {place} of {ids}" for place in range(size)])
            work(ranks)

    @on_each_link
    def test_a_host_that_hears_nothing(self, link):
        with spread(4, link) as (_, ranks, homes):
            hosts.close_firewalls({homes[0]: homes})
            ranks[0].tell("recover")
            all_say(ranks[1:], "change", "lost 0 in epoch 1")
            recover(ranks[1:])
            ends_with(ranks[0], "COVEY_ERR_NO_QUORUM")

    @on_each_link
    def test_between_just_two_ranks(self, link):
        """The others relay for them, so the one verdict is that nobody is lost."""
        with spread(4, link) as (_, ranks, homes):
            hosts.close_firewalls({homes[1]: homes[:1]})
            work(ranks)
            all_say(ranks, "agree 1", "0x1")
            all_say(ranks, "lost", "")


if __name__ == "__main__":
    hosts.main()
