"""A rank forks a child that sleeps, goes on working, and is then killed."""

import os
import unittest

from support import losses
from support.ranks import Job, Rank, exercise, on_each_link


class ForkedRank(unittest.TestCase):
    @on_each_link
    def test_a_child_does_not_hide_its_parents_death(self, link):
        with Job(3, **link) as job:
            ranks = job.form()
            exercise(ranks)
            sleeper = int(ranks[0].do("fork"))
            exercise(ranks)
            losses.check_loss(ranks, ranks[0], Rank.kill, losses.EXITED)
            self.assertIn("0", os.listdir(f"/proc/{sleeper}/fd"), "the child has not outlived it")


if __name__ == "__main__":
    unittest.main()
