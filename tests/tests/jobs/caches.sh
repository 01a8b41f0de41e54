#!/usr/bin/env bash
# What the tests in caches.rs do on three hosts, each of which sees the folder `server` as `shared`
# through a mount of its own. A mount remembers names, missing ones too, for longer than any test.
# It runs in namespaces of its own, so the mounts end with it.
# shellcheck disable=SC2016
set -euo pipefail

mkdir shared
for host in 0 1 2; do
    mkdir "host$host"
    bindfs -o negative_timeout=900,entry_timeout=900,attr_timeout=900 server "host$host"
done
test ! -e host0/probe
touch server/probe
if [[ -e host0/probe ]]; then
    echo "this bindfs remembers nothing, so the test would show nothing" >&2
    exit 1
fi

# on_hosts FIRST RANKS COMMAND...: rank 0 is on host FIRST, and each further rank on the next.
on_hosts() {
    "${MPIRUN:-mpirun}" -n "$2" unshare --mount sh -ec '
        mount --bind "host$((($0 + ${OMPI_COMM_WORLD_RANK:-$PMI_RANK}) % 3))" shared
        cd shared
        exec "$@"' "$1" "${@:3}"
}

# Every host looks for these, and so remembers them as missing or as they are now.
look_for() {
    for name; do
        ls -d host?/"$name" >/dev/null 2>&1 || true
    done
}

saved() {
    spidercube status --progress "server/$1" 2>/dev/null | grep -oP 'saved=\K\d+' || echo 0
}

# killed OUTPUT WHEN ARGUMENT...: runs `on_hosts` until the command WHEN succeeds, and kills every rank.
killed() {
    rm -f "server/$1/status.json"
    on_hosts "${@:3}" >/dev/null &
    until grep -qs '"pid":[1-9]' "server/$1/status.json" && eval "$2"; do
        kill -0 $!
        sleep 0.1
    done
    grep -oP '"pid":\K[1-9]\d*' "server/$1/status.json" | xargs kill -KILL || true
    wait $! || true
}

kill_and_resume() {
    local reconstruct=(spidercube reconstruct -o reco.h5 --resume raw.h5)
    look_for reco.h5 reco.h5.work
    for first in 0 1 2; do
        killed reco.h5.work "((\$(saved reco.h5) > $(saved reco.h5)))" "$first" $((3 + first % 2)) "${reconstruct[@]}" --rate 50
        look_for reco.h5.work/{job.json,0.merging,0-0.bookmark,set-aside.json,run.json}
    done
    saved reco.h5 >saved.txt
    on_hosts 1 3 "${reconstruct[@]}" --summary resumed.json
    cp server/reco.h5 first.h5
    # Each other host then finds it complete, and sees what a third has grown from it.
    on_hosts 2 2 "${reconstruct[@]}" --summary complete.json
    on_hosts 0 3 "${reconstruct[@]}" second.h5 --summary grown.json
    on_hosts 2 2 "${reconstruct[@]}" second.h5 --summary again.json
}

per_input() {
    local reconstruct=(spidercube reconstruct {0..5}.h5 --per-input -o reco --resume --calibration sets.toml)
    look_for reco
    killed reco/spidercube.work 'test -e server/reco/0.h5' 0 3 "${reconstruct[@]}" --rate 50
    look_for reco/{0..5}.h5
    # The first rank can open every result afterwards, whichever host has written it.
    on_hosts 1 4 sh -ec '"$@"; test "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" != 0 || cksum reco/0.h5 reco/5.h5' sh \
        "${reconstruct[@]}" --layout writers.toml --summary resumed.json
    on_hosts 2 2 "${reconstruct[@]}" --summary complete.json
}

# In the second run, every host remembers another file as the one that is being merged.
shared_merge() {
    local farm=(programs farm out=out.h5 padding=9001 writers=all)
    look_for out.h5 out.h5.work
    on_hosts 0 3 "${farm[@]}" tasks=3000
    on_hosts 1 3 sh -ec '"$@"; test "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" != 0 || cmp out.h5 ../server/out.h5' sh \
        "${farm[@]}" tasks=3100
}

set_aside_and_retry() {
    local farm=(programs farm out=out.h5 tasks=1000 "log=$PWD/ran.txt")
    killed out.h5.work 'test -e server/out.h5.work/set-aside.json' 0 3 "${farm[@]}" error=3 us=200000
    on_hosts 1 3 "${farm[@]}" || test $? = 3
    cp server/out.h5 without.h5
    grep -cx 3 ran.txt >attempts.txt
    on_hosts 2 3 "${farm[@]}" retry=true
}

# A second job cannot see the first's process, and must go by its heartbeat.
second_job() {
    on_hosts 0 2 programs farm out=out.h5 tasks=10000 us=100000 &
    look_for out.h5.work
    until [[ -e server/out.h5.work/job.json ]]; do
        kill -0 $!
        sleep 0.1
    done
    cd host2
    exec unshare --pid --fork --mount-proc programs farm out=out.h5 tasks=10000
}

doctor() {
    on_hosts 0 3 spidercube doctor
}

"$@"
