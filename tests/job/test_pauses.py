"""A rank that is only busy, or paused briefly or together with the others, stays a member."""

import time
import unittest

from support.ranks import BRIEF, LARGE, Job, all_do, exercise, on_each_link


class Spared(unittest.TestCase):
    @on_each_link
    def test_a_rank_that_is_frozen_briefly(self, link):
        with Job(7, **link) as job:
            ranks = job.form()
            for victim in (ranks[0], ranks[3]):
                victim.freeze()
                for rank in ranks:
                    rank.tell(f"allreduce {LARGE}")
                time.sleep(0.3)  # The length of the freeze.
                victim.thaw()
                for rank in ranks:
                    rank.succeeds()

    @on_each_link
    def test_a_whole_job_that_is_stopped_and_continued(self, link):
        with Job(7, dead_after=BRIEF, timeout=2 * BRIEF, **link) as job:
            ranks = job.form()
            all_do(ranks[1:], f"start allreduce {LARGE}")
            for rank in ranks:
                rank.freeze()
            time.sleep(2.1 * BRIEF)  # The length of the freeze: past both limits.
            for rank in ranks[::-1]:
                rank.thaw()
            ranks[0].do(f"start allreduce {LARGE}")
            all_do(ranks, "wait")
            all_do(ranks, "patience 0")  # From here on, a rank is as late as this script makes it.
            exercise(ranks)

    @on_each_link
    def test_a_rank_that_computes(self, link):
        with Job(7, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            ranks[3].tell(f"compute {3 * BRIEF * 1000}")
            all_do(ranks, f"allreduce {LARGE}")
            ranks[3].succeeds()


if __name__ == "__main__":
    unittest.main()
