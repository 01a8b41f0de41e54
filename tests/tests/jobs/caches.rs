//! What a job asks of a shared file system, and how it fares on hosts that remember old answers.

use std::time::Instant;

use spidercube_tests::{Ended, Run, built, checkout, command, on_ranks};

use crate::calibration::SETS;
use crate::reconstruct::built_in_layout;
use crate::support::{Place, path};

fn with_server() -> Place {
    let place = Place::new();
    std::fs::create_dir(place.path("server")).unwrap();
    place
}

/// Runs a function of `caches.sh`.
fn on_hosts(place: &Place, function: &str) -> Ended {
    let mut unshare = command("unshare");
    unshare.args(["--mount", "--pid", "--mount-proc", "--kill-child"]);
    unshare.arg(checkout().join("tests/tests/jobs/caches.sh")).arg(function);
    unshare.env("PATH", path()).current_dir(place.path("")).run()
}

fn simulate(place: &Place, name: &str, events: u64, seed: u64) {
    place
        .run(0, &format!("simulate --detector cplear --events {events} --seed {seed} -o server/{name}"))
        .ok();
}

fn resumed(place: &Place, summary: &str) -> u64 {
    place.json(&format!("server/{summary}.json"))["resumed_events"].as_u64().unwrap()
}

#[test]
#[cfg_attr(not(has_fuse), ignore = "the mounts need root and FUSE")]
fn a_job_is_killed_resumed_and_grown_on_hosts_that_take_turns_to_lead() {
    let place = with_server();
    simulate(&place, "raw.h5", 2000, 1);
    simulate(&place, "second.h5", 100, 2);
    on_hosts(&place, "kill_and_resume").ok();
    let saved: u64 = place.text("saved.txt").trim().parse().unwrap();
    assert!((3..2000).contains(&saved));
    assert_eq!(
        ["resumed", "complete", "grown", "again"].map(|name| resumed(&place, name)),
        [saved, 2000, 2000, 2100]
    );
    for (result, inputs) in
        [("first.h5", "server/raw.h5"), ("server/reco.h5", "server/raw.h5 server/second.h5")]
    {
        place.run(0, &format!("reconstruct {inputs} -o reference.h5 --force")).ok();
        place.assert_holds(result, &place.datasets("reference.h5"));
    }
    assert_eq!(place.list("server", ".work"), [""; 0]);
}

#[test]
#[cfg_attr(not(has_fuse), ignore = "the mounts need root and FUSE")]
fn writers_on_several_hosts_make_a_result_for_each_input() {
    let place = with_server();
    for (input, events) in (0..).zip([20, 300, 300, 0, 300, 300]) {
        simulate(&place, &format!("{input}.h5"), events, input);
    }
    place.write("server/sets.toml", SETS);
    place.write("server/writers.toml", built_in_layout("farm").replace("\"last\"", "\"last of each 2\""));
    on_hosts(&place, "per_input").ok();
    assert!((20..1220).contains(&resumed(&place, "resumed")) && resumed(&place, "complete") == 1220);
    let names = Vec::from_iter((0..6).map(|input| format!("{input}.h5")));
    assert_eq!(place.list("server/reco", ""), names);
    let inputs = names.join(" server/");
    place
        .run(
            0,
            &format!("reconstruct server/{inputs} --per-input -o reference --calibration server/sets.toml"),
        )
        .ok();
    for name in names {
        place.assert_holds(&format!("server/reco/{name}"), &place.datasets(&format!("reference/{name}")));
    }
}

#[test]
#[cfg_attr(not(has_fuse), ignore = "the mounts need root and FUSE")]
fn writers_on_several_hosts_share_one_result() {
    let place = with_server();
    let ended = on_hosts(&place, "shared_merge").ok();
    assert!(!ended.stderr.contains("damaged"), "{}", ended.stderr);
    crate::merge::assert_padded(&place, "server/out.h5", 3100);
}

#[test]
#[cfg_attr(not(has_fuse), ignore = "the mounts need root and FUSE")]
fn a_task_that_was_set_aside_before_a_kill_waits_for_a_retry() {
    let place = with_server();
    on_hosts(&place, "set_aside_and_retry").ok();
    assert_eq!(place.text("attempts.txt"), "2\n");
    place.assert_squares("without.h5", (0..1000).filter(|&key| key != 3));
    place.assert_squares("server/out.h5", 0..1000);
}

#[test]
#[cfg_attr(not(has_fuse), ignore = "the mounts need root and FUSE")]
fn a_second_job_on_another_host_sees_the_first() {
    let ended = on_hosts(&with_server(), "second_job");
    ended.fails(2, &["another job (process"]);
}

#[test]
#[cfg_attr(not(has_fuse), ignore = "the mounts need root and FUSE")]
fn doctor_finds_such_a_folder_fit() {
    let place = with_server();
    let ended = on_hosts(&place, "doctor").ok();
    assert!(ended.stdout.contains("files in .: work"), "{}", ended.stdout);
    assert_eq!(place.list("server", ""), ["probe"]);
}

/// `docs/performance.md` has the figures that this prints. `SPIDERCUBE_TRACE` gives other ranks and options.
#[test]
fn only_the_first_rank_and_the_writer_use_the_folder_and_not_for_each_task() {
    const CALLS: &str = "trace=%file,%fstat,close,fsync,fdatasync,getdents64";
    let line = std::env::var("SPIDERCUBE_TRACE").unwrap_or("5 tasks=100000".into());
    let (ranks, options) = line.split_once(' ').unwrap();
    let (place, ranks, start) = (with_server(), ranks.parse().unwrap(), Instant::now());
    let trace =
        "exec strace -f --seccomp-bpf -ttt -y -e $0 -o trace.${OMPI_COMM_WORLD_RANK:-$PMI_RANK} \"$@\"";
    let mut job = on_ranks(ranks, "sh");
    job.args(["-c", trace, CALLS]).arg(built("programs")).args(["farm", "out=server/out.h5"]);
    job.args(options.split(' ')).current_dir(place.path("")).run().ok();
    let seconds = start.elapsed().as_secs_f64();
    for rank in 0..ranks {
        let trace = place.text(&format!("trace.{rank}"));
        let calls = trace.lines().filter(|line| line.contains("server") && !line.contains("execve("));
        let times =
            Vec::from_iter(calls.map(|line| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()));
        if rank > 0 && rank < ranks - 1 {
            assert!(!trace.is_empty() && times.is_empty(), "rank {rank} has made {} calls", times.len());
            continue;
        }
        let (first, span) = (times[0], times[times.len() - 1] - times[0]);
        let in_the_middle =
            times.iter().filter(|&time| (0.1..0.9).contains(&((time - first) / span))).count();
        let rate = in_the_middle as f64 / (0.8 * span);
        println!("rank {rank}: {} calls in {span:.1} s, and {rate:.1} a second in mid-run", times.len());
        assert!((times.len() as f64) < 600.0 + 20.0 * seconds);
    }
}
