"""A real Slurm: the controller on node1, and a slurmd each on node2 and node3."""

import unittest
from pathlib import Path

import cluster
from cluster import ON_TWO_HOSTS, RANK, on_one_host
from test_torchrun import TORCHRUN

from support import tool

IS_REALLY_ROOT = Path("/proc/self/setgroups").read_text().strip() == "allow"

# Nothing outside the test's namespaces can reach it, so it does without munge.
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MailProg=/bin/true
StateSaveLocation={0}
SlurmctldPidFile={0}/controller.pid
SlurmctldLogFile={0}/controller.log
SlurmdPidFile={0}/%n.pid
SlurmdLogFile={0}/%n.log
SlurmdSpoolDir={0}/%n
NodeName=node[2-3] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


@unittest.skipUnless(IS_REALLY_ROOT, "slurmd needs root")
class Slurm(cluster.Cluster):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.env = {"SLURM_CONF": cls.write("slurm.conf", CONFIGURATION.format(cls.folder))}
        daemons = {1: ("slurmctld", 6817), 2: ("slurmd", 6818), 3: ("slurmd", 6818)}
        for number, (name, port) in daemons.items():
            cls.serve(number, port, name, "-D", env=cls.env)

    def test_two_jobs_at_once_on_one_node_and_on_two(self):
        for flags, expected in [
            (["-n4", "--nodelist=node2"], on_one_host(4)),
            (["-N2", "--ntasks-per-node=2"], ON_TWO_HOSTS),
        ]:
            command = *self.on(1), "srun", *flags, RANK
            for result in self.together(command, command, env=self.env):
                self.assert_reports(result, expected)

    def batch(self, *arguments):
        """sbatch --wait would look only after 2, 10 and 42 seconds."""
        script = """
job=$(sbatch --parsable --output=batch.out "$@") || exit
while [ -n "$(squeue -h -j "$job")" ]; do sleep 0.2; done
cat batch.out; cat batch.out >&2
scontrol show job "$job" | grep -q JobState=COMPLETED"""
        command = *self.on(1), "sh", "-c", script, "sh", *arguments
        return tool.run(*command, env=self.env, cwd=self.folder)

    def test_the_example_script(self):
        script = tool.ROOT / "examples/launchers/job.sbatch"
        self.assert_reports(self.batch(script, RANK), ON_TWO_HOSTS)

    def test_a_batch_script_is_no_task_and_other_launchers_under_it_count(self):
        inner = [
            RANK,
            f"srun -n1 {TORCHRUN} --standalone --nproc-per-node=3 --no-python {RANK}",
            f"srun -n1 {tool.COVEY} run -n2 {RANK}",
        ]
        result = self.batch("-N1", "-n4", "--wrap", " && ".join(map(str, inner)))
        self.assert_reports(result, ["0 of 1 by self", *on_one_host(3), *on_one_host(2)])


if __name__ == "__main__":
    cluster.main(Path("/usr/sbin/slurmd"), TORCHRUN)
