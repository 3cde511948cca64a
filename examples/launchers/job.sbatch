#!/bin/sh
# Runs PROGRAM as one job of four ranks on two nodes:
#
#     sbatch examples/launchers/job.sbatch PROGRAM [ARGUMENT...]
#
#SBATCH --job-name=covey
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10

# Every rank needs the same key. A shared home folder sees to that; this does without one.
COVEY_KEY=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export COVEY_KEY

# covey_init finds its rank, the size and rank 0's node in what srun sets.
exec srun --kill-on-bad-exit "$@"
