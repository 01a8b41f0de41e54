#!/usr/bin/env bash
# Several nodes, started by srun.
#     sbatch srun.sbatch RAW.h5 RECO.h5 [OPTION...]

# Site settings: add --partition, --account and `module load` here.
#SBATCH --job-name=spidercube
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

exec spidercube launch --launcher srun -- spidercube reconstruct "${1:?give RAW.h5}" -o "${2:?give RECO.h5}" --resume "${@:3}"
