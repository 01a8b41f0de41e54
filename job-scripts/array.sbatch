#!/usr/bin/env bash
# A job array: each task reconstructs one of the files, into a result of the same name in FOLDER.
#     sbatch --array=0-99 array.sbatch FOLDER RAW.h5... [OPTION...]

# Site settings: add --partition, --account and `module load` here.
#SBATCH --job-name=spidercube
#SBATCH --nodes=1
#SBATCH --ntasks=8
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
set -euo pipefail

folder=${1:?give FOLDER}
shift
files=()
while (($#)) && [[ $1 != -* ]]; do
    files+=("$1")
    shift
done
[[ ${1:-} != -- ]] || shift
task=${SLURM_ARRAY_TASK_ID:?submit it with --array=0-$((${#files[@]} - 1))}
raw=${files[task]:?there is no file for task $task; tasks count from 0}
if [[ $(basename -a -- "${files[@]}" | grep -cxF -- "${raw##*/}") != 1 ]]; then
    echo "error: several inputs are called ${raw##*/}, and would share a result" >&2
    exit 2
fi
mkdir -p -- "$folder"
exec mpirun spidercube reconstruct "$raw" -o "$folder/${raw##*/}" --resume "$@"
