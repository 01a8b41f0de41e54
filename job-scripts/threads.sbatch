#!/usr/bin/env bash
# A few ranks with several threads each, for events that are large or need much memory.
#     sbatch threads.sbatch RAW.h5 RECO.h5 [OPTION...]

# Site settings: add --partition, --account and `module load` here. MPICH needs --mpi=pmi2.
#SBATCH --job-name=spidercube
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
set -euo pipefail
launcher=(srun --mpi=pmix --kill-on-bad-exit=0 --wait=15)
# Slurm's default barrier can let ranks send to one that is still in MPI_Init, which crashes it.
export SLURM_PMIX_FENCE=ring

# Not every Slurm's srun inherits the job's CPUs a task.
exec "${launcher[@]}" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    spidercube reconstruct "${1:?give RAW.h5}" -o "${2:?give RECO.h5}" --threads "$SLURM_CPUS_PER_TASK" --resume "${@:3}"
