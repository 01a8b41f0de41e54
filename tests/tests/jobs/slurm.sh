#!/usr/bin/env bash
# What the tests in slurm.rs do on their cluster.
# shellcheck disable=SC2016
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
    # The first rank has more to do after a job that ends with 3.
    ends_with 3 "${submit[@]}" after.h5 sh -c 'programs farm out=after.h5 error=5; test "$SLURM_PROCID" != 0 || { sleep 13; touch after; }; exit 3'
    test -e after
    ends_with 0 "${submit[@]}" long.h5 programs farm out=long.h5 tasks=400 us=50000 limit_ms=4000
    grep -q 'Restarts=[1-9]' last-job.txt
    ends_with 1 "${submit[@]}" stuck.h5 programs farm out=stuck.h5 tasks=1 error=0 processes=0
}

# Slurm's shortest limit is a minute, most of which the job sleeps through.
time_limit() {
    # Only the array's last task, whose id is the array's, crosses its limit. It has a command longer than the margin.
    cat >long.sbatch <<'END'
#!/bin/sh
echo "$SLURM_ARRAY_TASK_ID" >>starts
test "$SLURM_ARRAY_TASK_ID" = 1 || { until test -e long.h5; do sleep 1; done; exit; }
test -n "$SLURM_RESTART_COUNT" || { scontrol update JobId="${SLURM_ARRAY_JOB_ID}_1" TimeLimit=1 && sleep 40; }
exec spidercube launch -- spidercube run -j 1 -o long.h5 --force -- sh -c 'echo $1 >>ran; sleep $1' sh ::: 0 21
END
    sbatch --array=0-1 --time=10 --requeue --open-mode=append long.sbatch
    ends_with 75 --time=1 --ntasks=2 --wrap 'sleep 48; exec mpirun spidercube reconstruct raw.h5 -o reco.h5 --rate 20'
    ends_with 0 --ntasks=3 "$SCRIPTS/reconstruct.sbatch" raw.h5 reco.h5 --summary s.json
    while [[ -n $(squeue --noheader) ]]; do
        sleep 0.3
    done
}

# meanwhile COMMAND...: waits until it succeeds, unless the job that `follower` follows ends first.
meanwhile() {
    until "$@"; do
        kill -0 "$follower"
        sleep 0.3
    done
}

has_saved_more_than() {
    (($(spidercube status --progress lost.h5 | grep -oP 'saved=\K\d+' || echo 0) > $1))
}

# All processes of one host are stopped, and then another is set down. The last tasks wait for both.
lost_hosts() {
    local task='test $1 -lt 20 || until test -e "go$(($1 / 20))"; do sleep 0.2; done; echo $(($1 * $1))'
    ends_with 0 --nodes=4 --ntasks-per-node=2 --no-kill --wrap "exec spidercube launch --launcher $1 --silence 10s -- \
        spidercube run -j 1 -o lost.h5 -- sh -c '$task' sh ::: $(seq -s ' ' 0 59)" &
    local follower=$! host process
    meanwhile has_saved_more_than 0
    host=$(readlink "/proc/$(cat "${SLURM_CONF%/*}/n2.pid")/ns/uts")
    for process in /proc/[0-9]*; do
        [[ $(readlink "$process/ns/uts") != "$host" ]] || kill -STOP "${process#/proc/}" || true
    done
    meanwhile grep -q 'lost n2' slurm-*.out
    touch go1
    meanwhile has_saved_more_than 20
    scontrol update NodeName=n4 State=down Reason=test
    meanwhile grep -q 'lost n4' slurm-*.out
    touch go2
    until ! grep -qx RUNNING <(squeue --noheader --format=%T); do
        sleep 0.3
    done
    # The job cannot leave the queue while one of its hosts is silent.
    scontrol update NodeName=n2 State=down Reason=test
    wait "$follower"
    grep -q Restarts=0 last-job.txt
    spidercube log lost.h5 --stdout >squares.txt
}

# One program in an interactive shell of eight tasks is a job of one.
interactive() {
    script --quiet --return --command "srun --mpi=$1 --ntasks=8 --pty sh -c 'test -t 0 || exit 0; spidercube doctor >$1.txt 2>&1; touch ended'" /dev/null &
    until [[ -e ended ]]; do
        sleep 0.3
    done
}

"$@"
