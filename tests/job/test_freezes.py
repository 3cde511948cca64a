"""A rank that is frozen for `dead_after` is lost, and is told so if it wakes."""

import signal
import unittest

from support import losses
from support.ranks import BRIEF, SMALL, Job, Rank, all_do, exercise, on_each_link


class Frozen(unittest.TestCase):
    @on_each_link
    def test_is_named_and_then_told(self, link):
        with Job(7, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            losses.check_loss(ranks, ranks[3], Rank.freeze, losses.SILENT)
            losses.check_eviction(ranks[3], ranks[4])

    @on_each_link
    def test_a_rank_that_never_reached_it_hears_from_its_monitors(self, link):
        with Job(7, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            ranks[3].freeze()
            ranks[6].tell(f"recv 3 1 {SMALL}")
            ranks[6].fails("PEER_LOST", f"{ranks[3].name} {losses.SILENT}", 3)

    @on_each_link
    def test_rank_0(self, link):
        with Job(7, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            exercise(ranks)
            losses.check_loss(ranks, ranks[0], Rank.freeze, losses.SILENT, losses.BARRIER_FIRST)
            losses.check_eviction(ranks[0], ranks[3])

    @on_each_link
    def test_in_a_large_allreduce(self, link):
        with Job(7, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            losses.check_loss_in_allreduce(ranks, ranks[2], signal.SIGSTOP, losses.SILENT)

    @on_each_link
    def test_close_does_not_wait_for_it(self, link):
        with Job(7, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            ranks[4].do(f"send 0 1 {SMALL}")
            ranks[0].do(f"recv 4 1 {SMALL}")
            ranks[0].freeze()
            # A monitor of rank 0, a rank that has talked to it, and one that never has.
            leavers = [ranks[1], ranks[4], ranks[3]]
            all_do(leavers, f"send 0 1 {SMALL}")
            all_do(leavers, "close")


if __name__ == "__main__":
    unittest.main()
