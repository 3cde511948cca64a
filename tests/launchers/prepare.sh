# shellcheck shell=bash
# Sourced by ./dev test launchers: installs the real launchers, an sshd and MLX. All but Slurm, which
# stays idle until it is configured, go in the user's cache: a system's sshd would start listening.

source scripts/python.sh
PACKAGES+='
slurm       |slurmctld slurmd slurm-client|slurm slurm-slurmctld slurm-slurmd||Slurm is not tried
'
present_slurm() {
    has slurmctld && has slurmd && has srun
}
provide venv slurm
provide_python_stack
PYTHONPATH=bench python3 -B -c '
import contenders, mlx_peer
for package in "openmpi", "mpich", "openssh":
    contenders.install(package)
mlx_peer.install()' || die "cannot install the launchers"
