"""Real processes join and leave a running job."""

import os
import unittest

from support import tool
from support.members import ElasticJob, all_say, are_world, ends_with, recover, tell, without, work
from support.ranks import BRIEF, on_each_link


class Joining(unittest.TestCase):
    @on_each_link
    def test_through_a_survivor_of_the_founder(self, link):
        with ElasticJob(3, **link) as job:
            founder, *ranks = job.form()
            all_say([founder, *ranks], "resize", "unchanged")
            founder.kill()
            recover(ranks)
            ranks = job.admit(ranks, founder, ranks[1])
            ranks = job.admit(ranks, ranks[2])
            self.assertEqual([rank.do("joined") for rank in ranks], ["0", "0", "1", "1"])
            for rank, offer in zip(ranks, ("6 70001", "7 300000", "7 5", "0 0")):
                rank.tell(f"share {offer}")
            self.assertEqual({rank.succeeds() for rank in ranks}, {"7 300000"})
            work(ranks)
            heard = [ranks[0].do("change") for _ in range(3)]
            self.assertEqual(
                heard, ["lost 0 in epoch 1", "joined 3 in epoch 2", "joined 4 in epoch 3"]
            )
            self.assertIn("answers member 1, rank 0", ranks[0].do("call 4"))

    def test_a_job_of_one_grows(self):
        with ElasticJob(1) as job:
            ranks = job.form()
            work(job.admit(ranks, *ranks))

    def test_a_joiner_without_shared_memory(self):
        with ElasticJob(2) as job:
            ranks = job.form()
            ranks = job.admit(ranks, ranks[0], links="tcp")
            work(job.admit(ranks, ranks[2]))

    def test_replacements_take_the_lost_positions(self):
        with ElasticJob(4) as job:
            zero, one, two, three = job.form()
            zero.kill()
            two.kill()
            recover([one, three])
            new_two = job.knock(one, rank=2)
            tell([one, three], "grow 3")
            are_world([one, new_two, three])
            new_zero = job.knock(three, rank=0)
            tell([one, new_two, three], "grow 4")
            ranks = [new_zero, one, new_two, three]
            are_world(ranks)
            work(job.admit(ranks, one, rank=1))

    def test_its_contact_dies_while_it_waits(self):
        with ElasticJob(3) as job:
            contact, *ranks = job.form()
            joiner = job.knock(contact, log="info")
            joiner.logs("waiting to be admitted")
            contact.kill()
            recover(ranks)
            tell(ranks, "grow 3")
            are_world([*ranks, joiner])

    def test_at_the_maximum_it_waits_for_a_place(self):
        with ElasticJob(2, max_size=2) as job:
            ranks = job.form()
            joiner = job.knock(ranks[0], log="info")
            joiner.logs("waiting to be admitted")
            all_say(ranks, "resize", "unchanged")
            ranks[0].do("leave")
            tell(ranks, "resize")
            ends_with(ranks[0], "COVEY_LEFT")
            are_world([ranks[1], joiner])
            work([ranks[1], joiner])

    def test_refusals(self):
        with ElasticJob(2) as job:
            first = job.form()[0]
            job.knock(first, job="other").fails("CONFIG", 'the job there is named "default"')
            job.knock(first, segment="4K").fails("CONFIG", "another `segment`")
            job.knock(first, key="another key altogether").fails("AUTH", "its key differs")
            late = job.knock(first, late_timeout=BRIEF / 4, timeout="1h")
            late.fails("TIMEOUT", "has not called covey_resize")
            nobody = f"127.0.0.1:{job.reserve_port()}"
            job.knock(join=nobody, timeout="100ms").fails("TIMEOUT", "reached no member .*refused")


class Leaving(unittest.TestCase):
    @on_each_link
    def test_at_a_resize_down_to_the_minimum(self, link):
        with ElasticJob(4, min_size=2, **link) as job:
            ranks = job.form()
            for leavers, gone in ([0], 0), ([0, 2], 2):
                for place in leavers:
                    ranks[place].do("leave")
                tell(ranks, "resize")
                ends_with(ranks[gone], "COVEY_LEFT")
                ranks = without(ranks, ranks[gone])
                are_world(ranks)
                work(ranks)
            all_say(ranks, "resize", "unchanged")
            all_say(ranks, "change", "left 0 in epoch 1")

    @on_each_link
    def test_a_close_hands_over_its_vote(self, link):
        """Without that, two of five would be no quorum."""
        with ElasticJob(5, dead_after=BRIEF, **link) as job:
            ranks = job.form()
            for epoch, leaver in enumerate(ranks[:2], 1):
                leaver.process.stdin.close()
                all_say(ranks[2:], "change", f"left {leaver.number} in epoch {epoch}")
            ranks[2].freeze()
            recover(ranks[3:])

    def test_shrinking_past_a_rank_that_never_calls(self):
        with ElasticJob(4) as job:
            straggler, *ranks = job.form()
            tell(ranks, "shrink 0")
            are_world(ranks)
            work(ranks)
            straggler.tell("sum", "recover")
            self.assertIn("called covey_shrink", ends_with(straggler, "COVEY_ERR_ABORTED").text)
            ends_with(straggler, "COVEY_LEFT")


def footprint(rank):
    folder = f"/proc/{rank.process.pid}"
    return (
        len(os.listdir(f"{folder}/fd")),
        len(os.listdir(f"{folder}/task")),
        rank.memory("RssAnon"),
    )


class Churn(unittest.TestCase):
    @on_each_link
    def test_kill_recover_and_regrow(self, link):
        """On one port, so that a joiner also listens where a dead member did."""
        rounds, warm = (12, 4) if tool.SANITIZE else (200, 40)
        with ElasticJob(3, env={"TEST_DEAF": 1}, **link) as job:
            ranks = job.form()
            port = job.reserve_port()
            for number in range(rounds):
                ranks.pop().kill()
                tell(ranks, "recover")
                are_world(ranks)
                ranks = job.admit(ranks, ranks[number % 2], port=port)
                all_say(ranks, "sum", "")
                ranks[0].do(f"call {ranks[2].number}")
                if number == warm:
                    before = footprint(ranks[0])
            descriptors, threads, memory = footprint(ranks[0])
            # A connection that has lost a race may or may not have been closed yet.
            self.assertLessEqual(descriptors, before[0] + 3)
            self.assertEqual(threads, before[1])
            if not tool.SANITIZE:
                self.assertLess(memory, before[2] + 128 * 1024)


if __name__ == "__main__":
    unittest.main()
