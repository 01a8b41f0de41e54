#!/usr/bin/env bash
# 32 ranks on one node.
#     sbatch reconstruct.sbatch RAW.h5 RECO.h5 [OPTION...]

# Site settings: add --partition, --account and `module load` here.
#SBATCH --job-name=spidercube
#SBATCH --nodes=1
#SBATCH --ntasks=32
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

exec spidercube launch -- spidercube reconstruct "${1:?give RAW.h5}" -o "${2:?give RECO.h5}" --resume "${@:3}"
