#!/usr/bin/env bash
# Runs any program with durable work until it is done, or until a run makes no progress.
# OUTPUT is required but not read: the program itself tells `spidercube launch` what it writes.
#     sbatch requeue.sbatch OUTPUT PROGRAM [ARGUMENT...]
#     sbatch requeue.sbatch reco.h5 spidercube reconstruct raw.h5 -o reco.h5 --resume

# Site settings: add --partition, --account and `module load` here.
#SBATCH --job-name=spidercube
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

exec spidercube launch -- "${2:?give OUTPUT and PROGRAM}" "${@:3}"
