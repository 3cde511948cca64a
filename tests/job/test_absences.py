"""Ranks that never come, or that die while the job forms."""

import unittest

from support.ranks import BRIEF, SMALL, Job, all_do, on_each_link


class Absences(unittest.TestCase):
    @on_each_link
    def test_every_rank_that_came_names_one_that_did_not(self, link):
        with Job(4, **link) as job:
            for rank in [job.start(1), job.start(3), job.start(0, timeout=BRIEF)]:
                rank.fails("TIMEOUT", r"did not form in \d+\.\d s: rank 2 never came", 2)

    def test_a_guest_that_gives_up_first_names_the_missing_too(self):
        with Job(6) as job:
            seed, guest = job.start(0), job.seat(1)
            job.start(3, timeout=BRIEF).fails("TIMEOUT", "ranks 2, 4-5 never came", 2)
            all_do(job.form(seed, guest), f"allreduce {SMALL}")

    @on_each_link
    def test_the_seed_never_comes(self, link):
        with Job(2, timeout="300ms", **link) as job:
            job.start(1).fails("TIMEOUT", f"^cannot join {job.seed}: rank 0 never came", 0)

    @on_each_link
    def test_the_seed_dies_early_and_stays_dead(self, link):
        with Job(3, **link) as job:
            seed, guest = job.start(0), job.seat(1, timeout=2 * BRIEF)
            seed.kill()
            guest.fails("TIMEOUT", f"^cannot join {job.seed}: rank 0 ", 0)

    def test_the_seed_dies_early_and_is_started_again(self):
        # With `links=quic`, a guest learns of the new seed only after QUIC's 30 s of silence.
        with Job(3) as job:
            seed, guest = job.start(0), job.seat(1)
            seed.kill()
            all_do(job.form(guest), f"allreduce {SMALL}")

    def stall_after_introductions(self, job):
        """Every rank has come, but rank 1 is frozen and the others wait for its next word."""
        seed, frozen = job.start(0), job.seat(1)
        frozen.freeze()
        return seed, frozen, job.seat(2)

    @on_each_link
    def test_the_seed_dies_late(self, link):
        with Job(3, **link) as job:
            seed, _, guest = self.stall_after_introductions(job)
            seed.kill()
            guest.fails("PEER_LOST", "rank 0 was lost while the job formed", 0)

    @on_each_link
    def test_a_guest_dies_late(self, link):
        with Job(3, **link) as job:
            seed, victim, guest = self.stall_after_introductions(job)
            victim.kill()
            for rank in (seed, guest):
                rank.fails("PEER_LOST", f"{victim.name} was lost while the job formed", 1)


if __name__ == "__main__":
    unittest.main()
