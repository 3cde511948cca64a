"""Processes without a rank found a job on one machine."""

import socket
import unittest

from support.fleet import Fleet, admit, close, found
from support.ranks import BRIEF, all_do, first_to_answer, on_each_link

GATHERS = "this process gathers"
FOLLOWS = "this process waits for a rank"


class Founding(unittest.TestCase):
    @on_each_link
    def test_first_boot_and_full_restart(self, link):
        with Fleet(4, seeds=3, **link) as job:
            for _ in range(2):
                close(found(job.add(4)))

    def test_a_range_founds_with_few_then_grows_to_its_most(self):
        with Fleet("2:3") as job:
            ranks = found(job.add(2))
            ranks = admit(ranks, job.add(1))
            [late] = job.add(1)
            late.logs("the job runs, so this process joins it")
            ranks.pop().kill()
            all_do(ranks, "recover")
            admit(ranks, [late])

    def test_a_range_may_start_at_one(self):
        with Fleet("1:8") as job:
            admit(found(job.add(1)), job.add(1))

    def test_a_size_of_one_that_may_grow_founds_one_job(self):
        with Fleet(1, max_size=2) as job:
            admit(found(job.add(1)), job.add(1))
        with Fleet(1, seeds=2) as job:
            founder, latecomer = first_to_answer(*job.add(2))
            admit(found([founder]), [latecomer])

    def test_the_gatherer_dies_with_the_only_seeds_port(self):
        with Fleet(3) as job:
            [victim] = job.add(1)
            victim.logs(GATHERS)
            [survivor] = job.add(1)
            survivor.logs(FOLLOWS)
            victim.kill()
            survivor.logs(GATHERS)
            found([survivor, *job.add(2)])

    def test_latecomers_found_anew_when_the_job_ends_with_its_only_seed(self):
        with Fleet(2) as job:
            members = found(job.add(2))
            latecomers = job.add(2)
            for rank in latecomers:
                rank.logs("the job runs, so this process joins it")
            for rank in members:
                rank.kill()
            found(latecomers)

    def test_a_replacement_for_the_seed_founds_no_second_job(self):
        with Fleet(3, max_size=3, seed_wait=BRIEF) as job:
            [seed] = job.add(1)
            seed.logs(GATHERS)
            survivors = found([seed, *job.add(2)])[1:]
            seed.kill()
            all_do(survivors, "recover")
            admit(survivors, job.add(1, size="1:3"))


class Failures(unittest.TestCase):
    def test_a_timeout_says_what_is_lacking(self):
        with Fleet("3:8") as few, Fleet("1:8", seeds=3) as listed, Fleet("1:8") as doubled:
            absent = f"127.0.0.1:{listed.ports[1]}"
            twice = f"{doubled.seed},{doubled.seed}"
            cases = [
                (few, {}, r"did not form in \d+\.\d s: 1 of at least 3 processes came"),
                (listed, {}, f"takes 2 of the 3 listed seeds, and 1 can vote; not {absent}"),
                (doubled, {"seed": twice}, "takes 2 of the 2 listed seeds.*it is listed twice"),
            ]
            ranks = [job.add(1, timeout=BRIEF, **settings)[0] for job, settings, _ in cases]
            for rank, (*_, complaint) in zip(ranks, cases):
                rank.fails("TIMEOUT", complaint)

    def test_a_timeout_says_why_the_seeds_port_cannot_be_had(self):
        with Fleet(2) as job, socket.socket() as squatter:
            squatter.bind(("", job.port))
            [rank] = job.add(1, timeout=BRIEF, seed_wait="1m")
            rank.fails("TIMEOUT", f"could not be a seed: TCP port {job.port} is in use")

    def test_strangers_are_turned_away(self):
        with Fleet(2) as job:
            [seed] = job.add(1)
            seed.logs(GATHERS)
            strangers = job.add(1, key="not the key of this job") + job.add(1, job="pears")
            strangers[0].fails("AUTH", f"^cannot join {job.seed}: its key differs .*covey key show")
            strangers[1].fails("CONFIG", 'is of job "pears", but the seed is of job "default"')
            job.start(1).fails("CONFIG", "has the setting rank set, unlike the seed")
            found([seed, *job.add(1)])

    def test_a_refusal_that_repeats_is_logged_once(self):
        with Fleet(2) as job:
            [seed] = job.add(1)
            seed.logs(GATHERS)
            for name in "pears", "pears", "plums":
                job.add(1, job=name)[0].fails("CONFIG", f'is of job "{name}"')
            seed.logs("plums")
            self.assertEqual(sum("pears" in line for line in seed.log), 1)
            found([seed, *job.add(1)])

    def test_settings_that_differ_end_it_for_all(self):
        with Fleet(2) as job:
            for rank in job.add(1) + job.add(1, segment="64KiB"):
                result = rank.result()
                self.assertEqual(result.status, "COVEY_ERR_CONFIG")
                self.assertIn("disagree on `segment`", result.text)


if __name__ == "__main__":
    unittest.main()
