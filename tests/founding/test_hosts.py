"""One command line on several hosts, which are network namespaces."""

import unittest

from support import hosts
from support.fleet import Fleet, admit, found
from support.ranks import BRIEF, all_do

PORT = 7420


def listing(homes):
    return ",".join(f"{home.name}:{PORT}" for home in homes)


class Hosts(unittest.TestCase):
    def test_only_the_side_with_most_seeds_founds(self):
        with hosts.network(3) as homes, Fleet("2:4", seed=listing(homes)) as job:
            homes[2].unplug()
            minority = job.add(2, homes[2].prefix, timeout=BRIEF)
            found(job.add(1, homes[0].prefix) + job.add(1, homes[1].prefix))
            for rank in minority:
                rank.fails("TIMEOUT", "takes 2 of the 3 listed seeds")

    def test_every_seed_restarts_while_the_job_lives_elsewhere(self):
        with hosts.network(5) as homes, Fleet(5, seed=listing(homes[:2]), seed_wait=BRIEF) as job:
            ranks = [job.add(1, home.prefix)[0] for home in homes]
            found(ranks)
            for seed in ranks[:2]:
                seed.kill()
            all_do(ranks[2:], "recover")
            admit(ranks[2:], [job.add(1, home.prefix, size=2)[0] for home in homes[:2]])

    def test_a_seed_that_loses_touch_with_the_job_founds_no_other(self):
        with hosts.network(3) as homes, Fleet(2, seed=listing(homes[:1])) as job:
            job.lone_seed(PORT, homes[0].prefix)
            found(job.add(2, homes[1].prefix))
            homes[1].unplug()
            for rank in job.add(2, homes[2].prefix, timeout=BRIEF):
                rank.fails("TIMEOUT", f"lost touch with this job, .* at {homes[1].address}:")

    def test_a_seed_learns_of_a_jobs_end_though_udp_is_dropped(self):
        with hosts.network(2) as homes, Fleet(2, seed=listing(homes[:1])) as job:
            homes[1].firewall("meta l4proto udp drop")
            job.lone_seed(PORT, homes[0].prefix)
            for rank in found(job.add(2, homes[1].prefix)):
                rank.kill()
            found(job.add(2, homes[1].prefix))

    def test_ranks_that_are_set_meet_at_a_seed_on_another_host(self):
        with hosts.network(3) as homes, Fleet(3, seed=listing(homes[:1])) as job:
            job.lone_seed(PORT, homes[0].prefix)
            job.form(*hosts.place(job, [homes[1], homes[2], homes[0]]))


if __name__ == "__main__":
    hosts.main()
