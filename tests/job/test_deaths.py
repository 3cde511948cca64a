"""A rank dies or leaves. Of seven ranks, two are not its monitors and must hear it from others."""

import signal
import unittest

from support import losses
from support.ranks import LARGE, SMALL, Job, Rank, all_do, exercise, on_each_link


def exit_without_closing(rank):
    rank.tell("exit")


class Deaths(unittest.TestCase):
    def check_both_victims(self, link, strike):
        with Job(7, **link) as job:
            ranks = job.form()
            losses.check_loss(ranks, ranks[3], strike, losses.EXITED)
        with Job(7, **link) as job:
            ranks = job.form()
            exercise(ranks)
            losses.check_loss(ranks, ranks[0], strike, losses.EXITED, losses.BARRIER_FIRST)

    @on_each_link
    def test_killed(self, link):
        self.check_both_victims(link, Rank.kill)

    @on_each_link
    def test_exits_without_closing(self, link):
        self.check_both_victims(link, exit_without_closing)

    @on_each_link
    def test_killed_in_a_large_allreduce(self, link):
        for victim in (0, 4):
            with Job(7, **link) as job:
                ranks = job.form()
                losses.check_loss_in_allreduce(ranks, ranks[victim], signal.SIGKILL, losses.EXITED)

    @on_each_link
    def test_closes_while_it_is_needed(self, link):
        # Of seven, those that it has never talked to get no goodbye, and only find it gone.
        for size, cause in ((5, "has closed and left"), (7, "has (closed and left|exited)")):
            with Job(size, **link) as job:
                ranks = job.form()
                losses.check_loss(ranks, ranks[3], lambda rank: rank.do("close"), cause)

    @on_each_link
    def test_close_does_not_wait_for_a_dead_rank(self, link):
        with Job(7, **link) as job:
            ranks = job.form()
            survivors = ranks[1:]
            ranks[0].freeze()
            all_do(survivors, f"start send 0 1 {LARGE}")
            ranks[0].kill()
            all_do(survivors, "close")
            for rank in survivors:
                rank.tell("wait")
                self.assertIn(rank.result().status, ("COVEY_ERR_ABORTED", "COVEY_ERR_PEER_LOST"))

    @on_each_link
    def test_a_message_outlives_a_sender_that_closed(self, link):
        with Job(7, **link) as job:
            ranks = job.form()
            ranks[0].do(f"send 3 1 {SMALL} 5")
            ranks[0].do("close")
            ranks[3].do(f"recv 0 1 {SMALL} 5")


if __name__ == "__main__":
    unittest.main()
