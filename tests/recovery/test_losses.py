"""Real processes are killed and frozen, and the rest go on."""

import unittest

from support.members import (
    INTERRUPTED,
    ElasticJob,
    all_say,
    are_world,
    ends_with,
    recover,
    tell,
    without,
    work,
)
from support.ranks import BRIEF, all_do, on_each_link


def kill(ranks, *places):
    victims = [ranks[place] for place in places]
    for victim in victims:
        victim.kill()
    return without(ranks, *victims)


class Kills(unittest.TestCase):
    @on_each_link
    def test_down_to_one_rank(self, link):
        """The last two losses leave no majority, but are witnessed."""
        with ElasticJob(6, **link) as job:
            ranks = job.form()
            for places in ([0], [2], [0, 1], [0]):
                work(ranks)
                ranks = kill(ranks, *places)
                recover(ranks)

    @on_each_link
    def test_what_the_survivors_can_ask(self, link):
        with ElasticJob(4, **link) as job:
            ranks = job.form()
            all_say(ranks, "lost", "")
            ranks = kill(ranks, 1)
            all_say(ranks, "change", "lost 1 in epoch 1")
            all_say(ranks, "lost", "1")
            all_say(ranks, "health 1", "lost")
            all_say(ranks, "health 2", "alive")
            recover(ranks)
            said = ranks[2].do("call 2")
            self.assertEqual(said, f"pid {ranks[1].process.pid} answers member 3, rank 2")
            ranks[2].tell("call 1", "call 9")
            ranks[2].fails("PEER_LOST", "on member 1 failed: .*did not run", 1)
            ranks[2].fails("ARGUMENT", "no such member")

    def test_most_at_once_are_lost_though_no_survivor_had_met_them(self):
        with ElasticJob(10, env={"TEST_DEAF": 1}) as job:
            ranks = job.form()
            # So that none of them can testify for another.
            for rank in ranks[2:]:
                rank.freeze()
                rank.frozen = False
            ranks = kill(ranks, *range(2, 10))
            all_say(ranks, "agree 1", "0x1")
            all_say(ranks, "health 5", "lost")
            recover(ranks)

    def test_the_loss_stays_the_first_cause_once_another_rank_recovers(self):
        with ElasticJob(3) as job:
            first, second = ranks = kill(job.form(), 2)
            first.tell("sum", "recover")
            first.fails("PEER_LOST", "has exited", 2)
            second.tell("recv 0", "sum", "recover")
            second.fails("ABORTED", "called covey_recover", 0)
            second.fails("PEER_LOST", "^allreduce failed: rank 2 .* has exited", 2)
            are_world(ranks)

    def test_errors_use_the_new_numbers(self):
        with ElasticJob(4) as job:
            ranks = kill(job.form(), 0)
            recover(ranks)
            pid = ranks[2].process.pid
            ranks = kill(ranks, 2)
            ranks[0].tell("recv 2")
            ranks[0].fails("PEER_LOST", rf"rank 2 \([^,]+, pid {pid}\)", 2)

    @on_each_link
    def test_the_chair_dies_in_a_recovery(self, link):
        with ElasticJob(5, **link) as job:
            ranks = kill(job.form(), 4)
            tell(ranks[:3], "recover")
            all_say(ranks[3:], "change", "lost 4 in epoch 1")
            ranks = kill(ranks, 0)
            ranks[2].tell("recover")
            are_world(ranks)
            work(ranks)

    @on_each_link
    def test_a_rank_dies_in_an_agreement(self, link):
        with ElasticJob(4, **link) as job:
            ranks = job.form()
            for rank, flags in zip(ranks[1:], ("0xfe", "0xfd", "0x7f")):
                rank.tell(f"agree {flags}")
            ranks = kill(ranks, 0)
            self.assertEqual([rank.succeeds() for rank in ranks], ["0x7c"] * 3)
            all_say(ranks, "agree 5", "0x5")
            recover(ranks)

    @on_each_link
    def test_children_of_a_split(self, link):
        with ElasticJob(6, **link) as job:
            ranks = job.form()
            for rank in ranks:
                rank.tell(f"split {rank.number % 2}")
            even, odd = ranks[::2], ranks[1::2]
            are_world(even)
            are_world(odd)
            even = kill(even, 0)
            recover(even)
            work(odd)
            all_do(ranks[1:], "up")
            recover(ranks[1:])


class Freezes(unittest.TestCase):
    @on_each_link
    def test_evicted_and_back_as_a_joiner(self, link):
        with ElasticJob(4, dead_after=BRIEF, **link) as job:
            frozen, *ranks = job.form()
            frozen.freeze()
            recover(ranks)
            frozen.thaw()
            frozen.tell("recv 1", "recover", "change")
            frozen.fails("EVICTED", "evicted: rank 0 .* silent", 0)
            frozen.fails("EVICTED", "^recover failed: this rank was evicted", 0)
            self.assertRegex(frozen.succeeds(), "^evicted 0")
            work(job.admit(ranks, ranks[1]))

    def test_no_quorum_until_it_thaws(self):
        with ElasticJob(2, dead_after=BRIEF) as job:
            first, second = ranks = job.form()
            first.freeze()
            second.tell("sum", "recover", "health 0", "change")
            second.fails("PEER_LOST", "silent", 0)
            second.fails("NO_QUORUM", "1 of the job's 2 members are in touch", 0)
            self.assertEqual(
                [second.succeeds() for _ in "12"], ["suspect", "no quorum 1 in epoch 0"]
            )
            first.thaw()
            first.tell("recover")
            second.tell("recover")
            while (result := second.result()).status == "COVEY_ERR_NO_QUORUM":
                second.tell("recover")
            self.assertEqual((first.succeeds(), result.text), ("rank 0 of 0 1", "rank 1 of 0 1"))
            work(ranks)

    def test_with_quorum_any_whoever_remains_goes_on(self):
        with ElasticJob(3, dead_after=BRIEF, quorum="any") as job:
            ranks = job.form()
            ranks[0].freeze()
            ranks[1].freeze()
            recover(ranks[2:])


class Policies(unittest.TestCase):
    def test_the_library_recovers_and_hands_the_world_over(self):
        with ElasticJob(4, on_loss="recover") as job:
            ranks = job.form()
            for epoch, place in (1, 0), (2, 1):
                lost = ranks[place].number
                ranks = kill(ranks, place)
                all_say(ranks, "change", f"lost {lost} in epoch {epoch}")
                tell(ranks, "change")
                are_world(ranks)
                work(ranks)

    def test_without_a_listener_the_world_waits_for_the_call(self):
        with ElasticJob(3, on_loss="recover", env={"TEST_DEAF": 1}) as job:
            recover(kill(job.form(), 1))

    def test_everything_aborts(self):
        with ElasticJob(4, on_loss="abort") as job:
            ranks = job.form()
            ranks[0].tell("recv 1")
            ranks = kill(ranks, 3)
            ranks[0].fails("ABORTED", "the job aborts on a loss, and rank 3", 3)
            all_say(ranks, "change", "lost 3 in epoch 1")
            tell(ranks, "sum", "recover")
            for rank in ranks * 2:
                rank.fails("ABORTED", "the job aborts on a loss", 3)

    def test_below_the_minimum_a_joiner_makes_up_the_number(self):
        with ElasticJob(3, min_size=3) as job:
            ranks = kill(job.form(), 0)
            tell(ranks, "sum", "recover")
            for rank in ranks:
                ends_with(rank, *INTERRUPTED)
                rank.fails("NO_QUORUM", "2 ranks remain and 0 wait to join, but min_size is 3")
            joiner = job.knock(ranks[1])
            results = []
            while not results or results[0].status == "COVEY_ERR_NO_QUORUM":
                tell(ranks, "recover")
                results = [rank.result() for rank in ranks]
            texts = [*(result.text for result in results), joiner.succeeds()]
            self.assertEqual(texts, [f"rank {place} of 1 2 3" for place in range(3)])
            work([*ranks, joiner])

    def test_the_rules_must_agree(self):
        with ElasticJob(2) as job:
            for rank in job.start(0), job.start(1, quorum="any"):
                rank.fails("CONFIG", "disagree on `quorum`", 1)


if __name__ == "__main__":
    unittest.main()
