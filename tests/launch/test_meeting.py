"""How ranks meet on one host, given a launcher's variables. tests/launchers has the real ones."""

import contextlib
import os
import socket
import tempfile
import unittest

from support import tool
from support.ranks import BRIEF

PROGRAM = tool.program("placed_rank")


def slurm(rank, size, step, **more):
    names = {"PROCID": rank, "NTASKS": size, "JOB_ID": os.getpid(), "STEP_ID": step}
    return {f"SLURM_{k}": v for k, v in names.items()} | {"SLURM_STEP_NODELIST": "n1"} | more


def together(environments, *arguments):
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(tool.start(PROGRAM, *arguments, env=e)) for e in environments]
        return [tool.finish(rank) for rank in ranks]


class OnOneHost(unittest.TestCase):
    def test_two_jobs_at_once_each_formed_thrice_and_with_no_key_file(self):
        homeless = {"HOME": "/nonexistent", "XDG_CONFIG_HOME": None}
        places = [(rank, step) for rank in (2, 1, 0) for step in (0, 1)]
        results = together([slurm(rank, 3, step, **homeless) for rank, step in places], 3)
        for (rank, _), result in zip(places, results):
            self.assertEqual((result.stdout, result.stderr), (f"{rank} of 3 by shm\n" * 3, ""))

    def test_a_missing_rank_is_named(self):
        for present, missing in ((0, 1), 2), ((1, 2), 0):
            for result in together([slurm(rank, 3, 2, COVEY_TIMEOUT=1) for rank in present]):
                self.assertRegex(
                    result.stderr,
                    rf"^COVEY_ERR_TIMEOUT: under Slurm: .* rank {missing} did not come",
                )

    def test_so_are_the_rdma_devices_that_it_would_have_used(self):
        (result,) = together([slurm(0, 2, 4, COVEY_TIMEOUT=0.1, COVEY_RDMA_DEVICES="hca7")])
        self.assertRegex(result.stderr, "rank 1 did not come.*; rank 0's RDMA.* is on hca7")

    def test_a_rank_that_comes_twice(self):
        results = together([slurm(rank, 3, 3) for rank in (0, 1, 1)])
        self.assertIn("rank 1 is claimed twice", results[0].stderr)
        self.assertEqual([result.returncode for result in results], [1, 1, 1])


class WithAFakePmixThatLosesFences(unittest.TestCase):
    def form(self, *jobs, **settings):
        """Each rank forms so many jobs in a row."""
        with tempfile.TemporaryDirectory() as store, contextlib.ExitStack() as stack:
            shared = {
                "OMPI_COMM_WORLD_SIZE": len(jobs),
                "OMPI_LIBDIR_LOC": tool.BUILD / "tests/doubles/fake_pmix",
                "PMIX_NAMESPACE": store,
                "TEST_PMIX_STORE": store,
                **settings,
            }
            ranks = []
            for rank, count in enumerate(jobs):
                place = {"OMPI_COMM_WORLD_RANK": rank, **shared}
                ranks.append(stack.enter_context(tool.start(PROGRAM, count, env=place)))
            return [tool.finish(rank) for rank in ranks]

    def test_a_second_job_forms(self):
        for rank, result in enumerate(self.form(2, 2)):
            self.assertEqual((result.stdout, result.stderr), (f"{rank} of 2 by shm\n" * 2, ""))

    def test_a_rank_that_stays_away_from_it_is_a_timeout(self):
        result, _ = self.form(2, 1, COVEY_TIMEOUT=BRIEF)
        self.assertRegex(result.stderr, "^COVEY_ERR_TIMEOUT: .* not every rank called covey_init")


class WithAFakePmiServer(unittest.TestCase):
    def test_silence_nonsense_and_a_hang_up_are_errors(self):
        for reply, text in [
            (b"", "COVEY_ERR_TIMEOUT"),
            (b"cmd=response_to_init rc=-1\n", "the launcher answered"),
            (b"x" * 2000, "the socket in PMI_FD failed"),
            (None, "set COVEY_SEED"),
        ]:
            server, client = socket.socketpair()
            with self.subTest(text), server, client:
                server.close() if reply is None else server.sendall(reply)
                pmi = {"PMI_RANK": 0, "PMI_SIZE": 2, "PMI_FD": client.fileno()}
                pmi["COVEY_TIMEOUT"] = 0.1 if reply == b"" else None
                result = tool.run(PROGRAM, env=pmi, pass_fds=[client.fileno()])
                self.assertIn(text, result.stderr)


if __name__ == "__main__":
    unittest.main()
