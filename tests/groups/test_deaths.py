"""A process that dies breaks the communicators that contain it, and no others."""

import unittest

from support.ranks import LARGE, SMALL, Job, all_do, on_each_link


def split(ranks, colors):
    for rank, color in zip(ranks, colors):
        rank.tell(f"split {color}")
    for rank in ranks:
        rank.succeeds()


class Deaths(unittest.TestCase):
    @on_each_link
    def test_a_death_breaks_only_its_own_communicators(self, settings):
        with Job(5, **settings) as job:
            ranks = job.form()
            split(ranks, [0, 1, 0, 1, 1])
            all_do(ranks, "use 1")
            all_do(ranks, f"allreduce {SMALL}")
            spared, stricken, victim = ranks[0:3:2], ranks[1:4:2], ranks[4]

            for rank in stricken:
                rank.tell(f"allreduce {LARGE}")
            victim.kill()
            for rank in stricken:
                rank.fails("PEER_LOST", rf"{victim.name}.* \(communicator [0-9a-f]{{16}}\)$", 4)

            all_do(spared, f"allreduce {LARGE} 2")
            split(spared, [0, 0])
            all_do(spared, "use 2")
            all_do(spared, f"allreduce {SMALL}")
            stricken[0].do(f"send 1 7 {SMALL}")
            stricken[1].do(f"recv 0 7 {SMALL}")
            for rank in spared + stricken:
                rank.do("use 0")
                rank.tell("barrier")
                rank.fails("PEER_LOST", victim.name, 4)

    @on_each_link
    def test_a_death_ends_a_split(self, settings):
        with Job(3, **settings) as job:
            *survivors, victim = job.form()
            all_do([*survivors, victim], "barrier")
            for rank in survivors:
                rank.tell("split 0")
            victim.kill()
            for rank in survivors:
                rank.fails("PEER_LOST", f"split #2 failed: {victim.name}", 2)


if __name__ == "__main__":
    unittest.main()
