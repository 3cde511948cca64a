"""A rank on another host is lost, where no local socket tells of it."""

import contextlib
import signal
import unittest

from support import hosts, losses
from support.ranks import BRIEF, Job, Rank, exercise

ALONE, IN_COMPANY = 3, 4


@contextlib.contextmanager
def seven_ranks(family=4, **settings):
    with hosts.network(3, family) as lan, Job(7, lan[0].name, **settings) as job:
        homes = [lan[int(digit)] for digit in "0102101"]
        ranks = job.form(*hosts.place(job, homes))
        exercise(ranks)
        yield ranks, homes


class Losses(unittest.TestCase):
    def test_killed(self):
        for family in (4, 6):
            for victim in (0, ALONE, IN_COMPANY):
                with self.subTest(ip=family, victim=victim), seven_ranks(family) as (ranks, _):
                    losses.check_loss(ranks, ranks[victim], Rank.kill, losses.EXITED)

    def test_killed_in_a_large_allreduce(self):
        for victim in (ALONE, IN_COMPANY):
            with self.subTest(victim=victim), seven_ranks() as (ranks, _):
                losses.check_loss_in_allreduce(ranks, ranks[victim], signal.SIGKILL, losses.EXITED)

    def test_frozen(self):
        for victim in (ALONE, IN_COMPANY):
            with self.subTest(victim=victim), seven_ranks(dead_after=BRIEF) as (ranks, _):
                losses.check_loss(ranks, ranks[victim], Rank.freeze, losses.SILENT)
                losses.check_eviction(ranks[victim], ranks[0])

    def test_its_host_loses_power(self):
        with seven_ranks(dead_after=BRIEF) as (ranks, homes):

            def cut_power(victim):
                homes[ALONE].unplug()
                victim.kill()

            losses.check_loss(ranks, ranks[ALONE], cut_power, losses.SILENT)


if __name__ == "__main__":
    hosts.main()
