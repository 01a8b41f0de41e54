#!/usr/bin/env bash
# A job array: each task reconstructs one of the files, into a result of the same name in FOLDER.
#     sbatch --array=0-99 array.sbatch FOLDER RAW.h5... [OPTION...]

# Site settings: add --partition, --account and `module load` here.
#SBATCH --job-name=spidercube
#SBATCH --nodes=1
#SBATCH --ntasks=8
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

folder=${1:?give FOLDER}
shift
files=()
while (($#)) && [[ $1 != -* ]]; do
    files+=("$1")
    shift
done
[[ ${1:-} != -- ]] || shift
if ((${#files[@]} == 0)) || [[ " $* " == *" --input-list"[\ =]* ]]; then
    echo "error: name the files after FOLDER; in place of --input-list LIST, write \$(cat LIST) there" >&2
    exit 2
fi
last=$((${#files[@]} - 1))
task=${SLURM_ARRAY_TASK_ID:?submit it with --array=0-$last}
# Only a warning, since part of the range may be submitted again.
min=${SLURM_ARRAY_TASK_MIN:-0} max=${SLURM_ARRAY_TASK_MAX:-$last} count=${SLURM_ARRAY_TASK_COUNT:-${#files[@]}}
if ((min != 0 || max != last || count != ${#files[@]})); then
    echo "warning: this array has $count tasks from $min to $max, but doing each of the" \
        "${#files[@]} files takes --array=0-$last" >&2
fi
raw=${files[task]:?there is no file for task $task; tasks count from 0}
if [[ $(basename -a -- "${files[@]}" | grep -cxF -- "${raw##*/}") != 1 ]]; then
    echo "error: several inputs are called ${raw##*/}, and would share a result" >&2
    exit 2
fi
mkdir -p -- "$folder"
exec spidercube launch -- spidercube reconstruct "$raw" -o "$folder/${raw##*/}" --resume "$@"
