#!/usr/bin/env bash
# Runs any program with durable work until OUTPUT is done, or until a run makes no progress. After
# a crash it starts again at once, and at the time limit it goes back into the queue.
#     sbatch requeue.sbatch OUTPUT PROGRAM [ARGUMENT...]
#     sbatch requeue.sbatch reco.h5 spidercube reconstruct raw.h5 -o reco.h5 --resume

# Site settings: add --partition, --account and `module load` here. MPICH needs --mpi=pmi2.
#SBATCH --job-name=spidercube
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
#SBATCH --requeue
set -euo pipefail
launcher=(srun --mpi=pmix --kill-on-bad-exit=0 --wait=15)
# Slurm's default barrier can let ranks send to one that is still in MPI_Init, which crashes it.
export SLURM_PMIX_FENCE=ring
most_requeues=100

output=${1:?give OUTPUT}
program=("${2:?give PROGRAM}" "${@:3}")
while true; do
    before=$(spidercube status --progress -- "$output")
    status=0
    "${launcher[@]}" "${program[@]}" || status=$?
    case $status in
    0 | 2 | 3) exit "$status" ;; # done, bad input, or done with rows set aside
    esac
    after=$(spidercube status --progress -- "$output")
    if [[ $after == "$before" ]]; then
        echo "error: the run ended with status $status and made no progress on $output, so it is not repeated" >&2
        exit "$status"
    elif ((status != 75)); then
        echo "the run ended with status $status; starting again" >&2
    elif ((${SLURM_RESTART_COUNT:-0} < most_requeues)); then
        exec scontrol requeue "$SLURM_JOB_ID"
    else
        echo "error: the job is not done after $most_requeues requeues" >&2
        exit "$status"
    fi
done
