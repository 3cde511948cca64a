"""MLX's Linux build on Covey, and the real mlx.launch."""

import json
from pathlib import Path

import cluster
from cluster import RANK, on_one_host

from support import tool
from support.manual import blocks

PYTHON = cluster.CACHE / "mlx/bin/python"
LAUNCH = cluster.CACHE / "mlx/bin/mlx.launch"
PROGRAM = Path(__file__).with_name("mlx_rank.py")
ON_COVEY = {"MLX_MPI_LIBNAME": tool.BUILD / "lib/libcovey_mpi.so"}


class Mlx(cluster.Cluster):
    def covey_run(self, *arguments):
        command = tool.COVEY, "run", "-n3", "--grace=30", PYTHON, PROGRAM, *arguments
        return tool.run(*self.on(1), *command, env=ON_COVEY)

    def test_a_program_that_names_no_back_end(self):
        self.assert_reports(self.covey_run("any"), [f"{rank} of 3" for rank in range(3)])

    def test_a_program_under_mlx_launch(self):
        result = tool.run(*self.on(1), LAUNCH, "-n2", "--", PYTHON, PROGRAM, "mpi", env=ON_COVEY)
        self.assert_reports(result, ["0 of 2", "1 of 2"])

    def test_the_manual(self):
        (block,) = blocks(tool.ROOT / "docs/mlx.md", "python")
        report = r"os.write(1, f'{world.rank()} of {world.size()}\n'.encode())"
        program = self.write("manual.py", f"import os, mlx.core as mx\n{block}{report}\n")
        result = tool.run(*self.on(1), LAUNCH, "-n2", "--", PYTHON, program, env=ON_COVEY)
        self.assert_reports(result, ["0 of 2", "1 of 2"])

    def test_a_lost_rank_ends_the_others_with_its_name(self):
        result = self.covey_run("mpi", "die")
        self.assertEqual(result.returncode, 1)
        for rank in 0, 2:
            self.assertRegex(result.stderr, rf"\[{rank}\] covey: MPI_Allreduce: .*rank 1 ")

    def test_covey_init_under_mlx_launch(self):
        start = *self.on(1), LAUNCH
        alone, first, second = self.together(
            (*start, "-n1", "--", RANK),
            (*start, "-n3", "--", RANK),
            (*start, "-n2", "--starting-port=31000", "--", RANK),
        )
        self.assert_reports(alone, ["0 of 1 by self"])
        self.assert_reports(first, on_one_host(3))
        self.assert_reports(second, on_one_host(2))

    def test_covey_init_under_its_jaccl_back_end(self):
        cables = [None, "rdma_en2"], ["rdma_en2", None]
        entries = [{"ssh": "127.0.0.1", "ips": ["127.0.0.1"], "rdma": row} for row in cables]
        flags = "--backend=jaccl", "--hostfile", self.write("hosts.json", json.dumps(entries))
        result = tool.run(*self.on(1), LAUNCH, *flags, "--env=COVEY_LINKS=shm", "--", RANK)
        self.assert_reports(result, on_one_host(2))


if __name__ == "__main__":
    cluster.main(LAUNCH)
