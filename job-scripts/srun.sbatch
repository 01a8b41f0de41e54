#!/usr/bin/env bash
# Several nodes, started by srun.
#     sbatch srun.sbatch RAW.h5 RECO.h5 [OPTION...]

# Site settings: add --partition, --account and `module load` here. MPICH needs --mpi=pmi2.
#SBATCH --job-name=spidercube
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
set -euo pipefail
# These two options end the job after one rank's death, and keep the exit status of an orderly stop.
launcher=(srun --mpi=pmix --kill-on-bad-exit=0 --wait=15)
# Slurm's default barrier can let ranks send to one that is still in MPI_Init, which crashes it.
export SLURM_PMIX_FENCE=ring

exec "${launcher[@]}" spidercube reconstruct "${1:?give RAW.h5}" -o "${2:?give RECO.h5}" --resume "${@:3}"
