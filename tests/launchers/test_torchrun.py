"""The real torchrun, on one host and on two."""

import cluster
from cluster import ON_TWO_HOSTS, RANK, on_one_host

TORCHRUN = cluster.CACHE / "torch/bin/torchrun"


class Torchrun(cluster.Cluster):
    def test_two_jobs_at_once_on_neighbouring_ports(self):
        start = *self.on(1), TORCHRUN, "--nproc-per-node=2", "--no-python"
        for result in self.together((*start, RANK), (*start, "--master-port=29501", RANK)):
            self.assert_reports(result, on_one_host(2))

    def test_two_hosts(self):
        flags = "--nnodes=2", "--nproc-per-node=2", "--master-addr=node1", "--no-python"
        commands = [(*self.on(n + 1), TORCHRUN, *flags, f"--node-rank={n}", RANK) for n in (0, 1)]
        first, second = self.together(*commands)
        self.assert_reports(first, ON_TWO_HOSTS[:2])
        self.assert_reports(second, ON_TWO_HOSTS[2:])


if __name__ == "__main__":
    cluster.main(TORCHRUN)
