# shellcheck shell=bash
# Sourced by ./dev test launchers: installs the real launchers, an sshd and MLX in the user's cache.
# The system's own packages would start daemons that listen on the machine's network.

source scripts/python.sh
provide venv
provide_python_stack
PYTHONPATH=bench python3 -B -c '
import contenders, mlx_peer
for package in "openmpi", "mpich", "openssh", "slurm":
    contenders.install(package)
mlx_peer.install()' || die "cannot install the launchers"
