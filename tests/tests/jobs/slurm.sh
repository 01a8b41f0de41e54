#!/usr/bin/env bash
# What the tests in slurm.rs do on their cluster.
set -euo pipefail

# ends_with STATUS SBATCH_ARGUMENT...: submits a job, follows it through its requeues, and checks how it ends.
ends_with() {
    local job
    job=$(sbatch --parsable "${@:2}")
    while [[ -n $(squeue --noheader --jobs="$job") ]]; do
        sleep 0.3
    done
    scontrol --oneliner show job "$job" >last-job.txt
    if grep -v "ExitCode=$1:0" last-job.txt; then
        echo "job $job did not end with status $1" >&2
        return 1
    fi
}

every_script() {
    for script in reconstruct srun mpirun threads; do
        ends_with 0 "$SCRIPTS/$script.sbatch" raw.h5 "$script.h5" --summary "$script.json"
    done
    ends_with 0 --array=0-1 --ntasks=2 "$SCRIPTS/array.sbatch" array raw.h5 "second run.h5"
    SLURM_PMIX_FENCE=ring srun --mpi=pmix --nodes=4 --ntasks-per-node=3 --distribution=cyclic spidercube doctor >doctor.txt
    srun --ntasks=2 spidercube reconstruct --help | grep -c ^Usage | grep -qx 1
}

slow_start() {
    mpicc -shared -fPIC "$(dirname "$0")/slow_start.c" -o slow_start.so
    local submit=(--ntasks-per-node=1 "--export=ALL,LD_PRELOAD=$PWD/slow_start.so")
    ends_with 0 "${submit[@]}" "$SCRIPTS/srun.sbatch" raw.h5 srun.h5
    ends_with 0 "${submit[@]}" "$SCRIPTS/threads.sbatch" raw.h5 threads.h5
    ends_with 0 "${submit[@]}" "$SCRIPTS/requeue.sbatch" requeue.h5 spidercube reconstruct raw.h5 -o requeue.h5
}

requeues() {
    local submit=(--ntasks-per-node=1 "$SCRIPTS/requeue.sbatch")
    ends_with 3 "${submit[@]}" bad.h5 programs farm out=bad.h5 overflow=10 loop=50 exit=90 row_ms=1500
    ends_with 0 "${submit[@]}" long.h5 programs farm out=long.h5 tasks=400 us=50000 limit_ms=4000
    grep -q 'Restarts=[1-9]' last-job.txt
    ends_with 1 "${submit[@]}" stuck.h5 programs farm out=stuck.h5 tasks=1 error=0 processes=0
}

# Slurm's shortest limit is a minute, most of which the job sleeps through.
time_limit() {
    ends_with 75 --time=1 --ntasks=2 --wrap 'sleep 48; exec mpirun spidercube reconstruct raw.h5 -o reco.h5 --rate 20'
    ends_with 0 --ntasks=3 "$SCRIPTS/reconstruct.sbatch" raw.h5 reco.h5 --summary s.json
}

"$1"
