#!/usr/bin/env bash
# A few ranks with several threads each, for events that are large or need much memory.
#     sbatch threads.sbatch RAW.h5 RECO.h5 [OPTION...]

# Site settings: add --partition, --account and `module load` here.
#SBATCH --job-name=spidercube
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

exec spidercube launch -- spidercube reconstruct "${1:?give RAW.h5}" -o "${2:?give RECO.h5}" \
    --threads "$SLURM_CPUS_PER_TASK" --resume "${@:3}"
