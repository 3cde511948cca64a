"""`covey seed` introduces processes, with or without ranks, and is then not needed."""

import itertools
import json
import signal
import unittest

from support import tool
from support.fleet import Fleet, admit, close, found
from support.ranks import BRIEF, all_do, first_to_answer, on_each_link


def stop(seed):
    seed.send_signal(signal.SIGTERM)
    result = tool.finish(seed)
    assert result.returncode == 0, result.stderr


class LoneSeed(unittest.TestCase):
    def test_it_assigns_ranks_to_one_job_after_another(self):
        with Fleet(3) as job:
            seed = job.lone_seed()
            for rank in found(job.add(3)):
                rank.kill()
            ranks = found(job.add(3))
            stop(seed)
            all_do(ranks, "sum")

    @on_each_link
    def test_it_serves_ranks_that_are_set(self, link):
        with Fleet(3, seed_wait=BRIEF, **link) as job:
            seed = job.lone_seed()
            close(job.form())
            ranks = job.form(job.start(2), job.start(1))
            stop(seed)
            all_do(ranks, "sum")

    def test_it_sends_a_latecomer_on_after_its_own_restart(self):
        with Fleet(2, seed_wait=BRIEF) as job:
            seed = job.lone_seed()
            ranks = job.form()
            stop(seed)
            job.lone_seed()
            admit(ranks, job.add(1))
            job.start(1).fails("CONFIG", "has already formed; to join it, leave the setting rank")

    def test_rank_0_claimed_twice_and_started_again(self):
        with Fleet(3, seed_wait=BRIEF) as job:
            job.lone_seed()
            second, first = first_to_answer(job.start(0), job.start(0))
            second.fails("CONFIG", "rank 0 is claimed twice", 0)
            guest = job.seat(1)
            first.kill()
            all_do(job.form(guest), "sum")

    def test_rank_0_never_comes(self):
        with Fleet(2) as job:
            job.lone_seed()
            job.start(1, timeout=BRIEF).fails(
                "TIMEOUT", f"rank 0 never came to the seed {job.seed}", 0
            )

    def test_it_does_not_guess_among_ports(self):
        with Fleet(2, seeds=2) as job:
            result = tool.covey("seed", env={"COVEY_SEED": job.settings["seed"]})
        self.assertEqual(result.returncode, 1)
        self.assertIn("the listed seeds' ports differ", result.stderr)

    def test_its_command_line(self):
        command = (tool.COVEY, "seed", "--json")
        with Fleet(2) as job, tool.start(*command, env={"COVEY_SEED": job.seed}) as seed:
            said = "".join(itertools.takewhile(lambda line: line != "}\n", seed.stdout)) + "}"
            self.assertEqual(json.loads(said), {"port": job.port})
            cases = [
                (("--port", job.port), 1, f"port {job.port} is in use"),
                (("--port", "many"), 2, '"many" for the setting port'),
                ((), 1, "needs the setting port"),
            ]
            for flags, status, complaint in cases:
                result = tool.covey("seed", *flags)
                self.assertEqual(result.returncode, status)
                self.assertIn(complaint, result.stderr)
            stop(seed)


if __name__ == "__main__":
    unittest.main()
