#!/bin/sh
# Runs a job on a cluster that lasts as long as the allocation, with a worker for each GPU:
#
#   sbatch treadle.sbatch sweep.yaml
#   sbatch --nodes 8 --time 12:00:00 treadle.sbatch sweep.yaml
#
# Slurm records the job's exit status. `treadle` must be on PATH, at the same path on every node.
#
#SBATCH --job-name=treadle
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --time=1:00:00
#
# Slurm sends SIGTERM 120 seconds before the time limit. After that, no new tasks start, and the
# running tasks have the remaining time to finish.
#SBATCH --signal=B:TERM@120

exec treadle run --slurm "$@"
