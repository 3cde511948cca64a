"""On a sparse topology only neighbours connect, and the rest get round a relay that is lost."""

import contextlib
import itertools
import unittest

from support import hosts, losses, members
from support.ranks import BRIEF, LARGE, SMALL, Job, Rank, all_do, exercise

SIZE = 6

JOINS = {
    "ring": lambda a, b: b - a in (1, SIZE - 1),
    "k-regular:3": lambda a, b: b - a in (1, SIZE - 1, SIZE // 2),
    "hypercube": lambda a, b: a ^ b in (1, 2, 4),
}


@contextlib.contextmanager
def cabled(shape, **settings):
    """Hosts that can reach only their neighbours, and the seed's port while the job forms."""
    with hosts.network(SIZE) as lan, Job(SIZE, lan[0].name, **settings) as job:
        for a, b in itertools.combinations(range(SIZE), 2):
            if a > 0 and not JOINS[shape](a, b):
                hosts.keep_apart(lan[a], lan[b])
        ranks = job.form(*hosts.place(job, lan))
        for b in range(1, SIZE):
            if not JOINS[shape](0, b):
                hosts.keep_apart(lan[0], lan[b])
        yield ranks, lan


def trade(one, other, count=LARGE):
    for sender, receiver in ((one, other), (other, one)):
        receiver.do(f"start recv {sender.number} 3 {count}")
        sender.do(f"start send {receiver.number} 3 {count}")
    for _ in range(2):
        all_do([one, other], "wait")


class Sparse(unittest.TestCase):
    def test_every_pair_talks_and_only_neighbours_connect(self):
        for shape, joins in JOINS.items():
            with self.subTest(shape), cabled(shape, topology=shape, links="tcp") as (ranks, lan):
                exercise(ranks)
                for one, other in itertools.combinations(ranks, 2):
                    trade(one, other)
                    link = "tcp" if joins(one.number, other.number) else "relay"
                    self.assertEqual(one.do(f"link {other.number}"), link)
                self.assertEqual([host.counted() for host in lan], [0] * SIZE)

    def test_a_ring_of_cables_needs_no_setting(self):
        with cabled("ring", dead_after=5) as (ranks, _):
            trade(ranks[1], ranks[4])
            all_do(ranks, f"allreduce {LARGE}")

    def test_ranks_must_agree_on_it(self):
        with hosts.network(1) as lan, Job(2, lan[0].name) as job:
            ranks = [job.start(0, lan[0].prefix), job.start(1, lan[0].prefix, topology="ring")]
            for rank in ranks:
                rank.fails("CONFIG", "disagree on `topology`", 1)


class LostRelay(unittest.TestCase):
    """Ranks 1 and 3 talk through rank 2, and must then go the long way round."""

    def check(self, strike, **settings):
        with cabled("ring", topology="ring", **settings) as (ranks, _):
            trade(ranks[1], ranks[3])
            strike(ranks)
            trade(ranks[1], ranks[3])
            trade(ranks[0], ranks[4], SMALL)

    def test_killed_in_a_transfer(self):
        def strike(ranks):
            ranks[2].freeze()
            ranks[3].do(f"start recv 1 4 {10 * LARGE}")
            ranks[1].do(f"start send 3 4 {10 * LARGE}")
            ranks[2].thaw()
            ranks[2].kill()
            all_do([ranks[1], ranks[3]], "wait")

        self.check(strike)

    def test_frozen_and_not_yet_given_up(self):
        def strike(ranks):
            ranks[2].freeze()
            trade(ranks[1], ranks[3])
            ranks[2].thaw()
            exercise(ranks)

        self.check(strike)

    def test_it_closes(self):
        self.check(lambda ranks: ranks[2].do("close"))

    def test_only_the_relay_is_blamed(self):
        for strike, cause in ((Rank.kill, losses.EXITED), (Rank.freeze, losses.SILENT)):
            with self.subTest(cause), cabled("ring", topology="ring", dead_after=2 * BRIEF) as job:
                ranks, _ = job
                exercise(ranks)
                losses.check_loss(ranks, ranks[2], strike, cause)


def call(callee, callers):
    for caller in callers:
        said = caller.do(f"call {callee.number}")
        wanted = f"pid {callee.process.pid} answers member {caller.number},"
        caller.check(said.startswith(wanted), f"got {said!r}")


class NewViews(unittest.TestCase):
    """Each rank is on a host of its own, and ranks 1 and 4 always need a relay."""

    @contextlib.contextmanager
    def ring(self):
        with hosts.network(SIZE + 1) as lan:
            hosts.keep_apart(lan[1], lan[4])
            with members.ElasticJob(SIZE, lan[0].name, topology="ring") as job:
                ranks = job.form(lan[:SIZE])
                members.work(ranks)
                call(ranks[4], ranks[1:2])
                yield job, ranks, lan

    def test_routes_follow_a_kill(self):
        with self.ring() as (_, founders, _):
            founders[2].kill()
            ranks = members.without(founders, founders[2])
            members.recover(ranks)
            for callee in ranks:
                call(callee, ranks)

    def test_routes_follow_a_resize_into_a_used_slot(self):
        with self.ring() as (job, founders, lan):
            founders[5].kill()
            members.recover(founders[:5])
            ranks = job.admit(founders[:5], founders[2], home=lan[SIZE])
            members.work(ranks)
            for callee in ranks:
                call(callee, ranks)


class Bounds(unittest.TestCase):
    def test_a_relay_holds_little_for_a_slow_receiver(self):
        with cabled("ring", topology="ring") as (ranks, lan):
            trade(ranks[1], ranks[3], SMALL)
            lan[2].slow_down("400mbit")
            before = ranks[2].memory("VmHWM")
            ranks[3].do(f"start recv 1 4 {50 * LARGE}")
            ranks[1].do(f"send 3 4 {50 * LARGE}")
            ranks[3].do("wait")
            self.assertGreater(lan[2].received(), 4 * 50 * LARGE)
            self.assertLess(ranks[2].memory("VmHWM") - before, 8 << 20)


if __name__ == "__main__":
    hosts.main()
