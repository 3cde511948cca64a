"""The real mpiruns of Open MPI and MPICH, on one host and on two."""

import sys

import cluster
from cluster import ON_TWO_HOSTS, PEERS, RANK, on_one_host

from support import tool

OPEN_MPI = PEERS / "openmpi/bin/mpirun", "--allow-run-as-root", "--map-by", ":OVERSUBSCRIBE"
MPICH = (PEERS / "mpich/bin/mpiexec",)


class Mpirun(cluster.Cluster):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.ssh = cls.start_sshd()
        # Open MPI names its folders after process ids, which repeat from host to host here.
        cls.write(".bashrc", f'export TMPDIR=$(mktemp -dp "{cls.folder}")\n')

    def test_two_jobs_at_once_on_one_host_each_formed_twice(self):
        for launcher in OPEN_MPI, MPICH:
            command = *self.on(1), *launcher, "-n", 3, RANK, 2
            for result in self.together(command, command):
                self.assert_reports(result, 2 * on_one_host(3))

    def test_pmix_on_two_hosts_twice(self):
        places = "--prtemca", "plm_ssh_agent", self.ssh, "--host", "node2:2,node3:2"
        result = tool.run(*self.on(1), *OPEN_MPI, *places, "--bind-to", "none", RANK, 2)
        self.assert_reports(result, 2 * ON_TWO_HOSTS)

    def mpich_on_two_hosts(self, *program):
        places = "-launcher", "ssh", "-launcher-exec", self.ssh, "-hosts", "node2:2,node3:2"
        return tool.run(*self.on(1), *MPICH, *places, "-n", 4, *program)

    def test_pmi_on_two_hosts(self):
        self.assert_reports(self.mpich_on_two_hosts(RANK), ON_TWO_HOSTS)

    def test_pmi_says_what_a_second_job_needs(self):
        self.assertIn("set COVEY_SEED", self.mpich_on_two_hosts(RANK, 2).stderr)

    def test_pmi_is_left_open_for_the_programs_own_mpi(self):
        script = f"""
import ctypes, os
mpi = ctypes.CDLL("{PEERS}/mpich/lib/libmpi.so", ctypes.RTLD_GLOBAL)
covey, world = ctypes.CDLL("{tool.BUILD}/lib/libcovey.so"), ctypes.c_void_p()
for step in lambda: mpi.MPI_Init(None, None), mpi.MPI_Finalize:
    assert covey.covey_init(None, ctypes.byref(world)) == 0
    os.write(1, b"%d of %d\\n" % (covey.covey_rank(world), covey.covey_size(world)))
    assert covey.covey_close(world) == 0 and step() == 0
"""
        result = self.mpich_on_two_hosts(sys.executable, self.write("both.py", script))
        self.assert_reports(result, 2 * [f"{rank} of 4" for rank in range(4)])


if __name__ == "__main__":
    cluster.main(OPEN_MPI[0], MPICH[0], PEERS / "openssh/bin/sshd")
