use std::process::Command;

use spidercube_tests::{Run, checkout, command};

use crate::support::{Place, path};

/// Runs a function of `slurm.sh` beside a cluster of its own.
fn on_cluster(place: &Place, function: &str) -> String {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", "400"]).arg(checkout().join("tools/with-slurm"));
    command.arg(checkout().join("tests/tests/jobs/slurm.sh")).args(function.split(' '));
    let ended = command
        .env("PATH", path())
        .env("RUST_BACKTRACE", "0")
        .env("SCRIPTS", checkout().join("job-scripts"))
        .current_dir(place.path(""))
        .run();
    let logs: String = place.list("", ".out").iter().map(|name| place.text(name)).collect();
    assert_eq!(ended.status, 0, "{}{}{logs}", ended.stdout, ended.stderr);
    logs
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn every_script_gives_the_same_datasets() {
    let place = Place::with_events(1000);
    std::fs::copy(place.path("raw.h5"), place.path("second run.h5")).unwrap();
    on_cluster(&place, "every_script");
    let expected = place.reference("");
    for (script, ranks, hosts) in
        [("reconstruct", 32, 1), ("srun", 32, 4), ("mpirun", 32, 4), ("threads", 8, 4)]
    {
        place.assert_holds(&format!("{script}.h5"), &expected);
        let summary = place.json(&format!("{script}.json"));
        assert_eq!([&summary["ranks"], &summary["hosts"]], [ranks, hosts]);
    }
    ["array/raw.h5", "array/second run.h5"].into_iter().for_each(|name| place.assert_holds(name, &expected));
    let report = place.text("doctor.txt");
    let hosts = report.lines().filter_map(|line| {
        line.split_whitespace().nth(2).filter(|word| word.len() == 2 && word.starts_with('n'))
    });
    assert_eq!(hosts.collect::<String>(), "n1n1n1n2n2n2n3n3n3n4n4n4", "{report}");
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn the_srun_scripts_wait_for_a_rank_that_is_slow_to_start() {
    let place = Place::with_events(50);
    on_cluster(&place, "slow_start");
    let expected = place.reference("");
    for name in ["srun.h5", "threads.h5", "requeue.h5"] {
        place.assert_holds(name, &expected);
    }
}

#[test]
fn a_launch_believes_status_0_only_of_finished_work() {
    let place = Place::new();
    let launch = |script: &str| {
        let mut launch = place.command(0, "launch -- sh -c");
        launch.arg(script).env("PATH", path()).run()
    };
    let once = "programs farm out=out.h5 $(test -e out.h5.work/job.json || echo forget=7); true";
    assert!(launch(once).ok().stderr.contains("starting again"));
    place.assert_squares("out.h5", 0..100);
    let always = launch("programs farm out=never.h5 forget=7; true");
    assert!(always.status == 1 && always.stderr.contains("made no progress"), "{}", always.stderr);
}

#[test]
fn the_array_script_tells_options_from_files() {
    let place = Place::with_events(50);
    let task = |number: &str| {
        command(checkout().join("job-scripts/array.sbatch"))
            .args(["array", "raw.h5", "--mass", "kaon"])
            .envs([("PATH", &*path()), ("SLURM_ARRAY_TASK_ID", number)])
            .current_dir(place.path(""))
            .run()
    };
    task("0").ok();
    place.assert_holds("array/raw.h5", &place.reference("--mass kaon"));
    assert!(task("1").stderr.contains("there is no file for task 1"));
}

#[test]
fn the_array_script_says_when_its_range_misses_files() {
    let place = Place::with_events(5);
    let first_task = |range: [&str; 3], options: &[&str]| {
        command(checkout().join("job-scripts/array.sbatch"))
            .args(["array", "raw.h5", "b.h5", "c.h5"])
            .args(options)
            .envs([("PATH", &*path()), ("SLURM_ARRAY_TASK_ID", range[0])])
            .envs(
                ["MIN", "MAX", "COUNT"].map(|name| format!("SLURM_ARRAY_TASK_{name}")).into_iter().zip(range),
            )
            .current_dir(place.path(""))
            .run()
    };
    let warning = "each of the 3 files takes --array=0-2";
    assert!(!first_task(["0", "2", "3"], &[]).ok().stderr.contains(warning));
    assert!(first_task(["0", "2", "2"], &[]).ok().stderr.contains(warning));
    assert!(first_task(["1", "3", "3"], &[]).stderr.contains(warning));
    first_task(["0", "2", "3"], &["--input-list", "list"]).fails(2, &["$(cat LIST)"]);
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn the_requeue_script_outlasts_bad_rows_and_time_limits_but_not_a_standstill() {
    let place = Place::new();
    let logs = on_cluster(&place, "requeues");
    place.assert_squares("bad.h5", (0..100).filter(|key| ![10, 50, 90].contains(key)));
    place.assert_squares("long.h5", 0..400);
    for phrase in ["3 rows are set aside", "the time limit ended this run", "made no progress"] {
        assert!(logs.contains(phrase), "no `{phrase}` in {logs}");
    }
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn a_job_stops_by_itself_before_slurms_limit() {
    let place = Place::with_events(3000);
    let logs = on_cluster(&place, "time_limit");
    assert!(logs.contains("the time limit ended this run"), "{logs}");
    assert!(place.json("s.json")["resumed_events"].as_u64() > Some(0));
    place.assert_holds("reco.h5", &place.reference(""));
    let count = |name: &str, line: &str| place.text(name).lines().filter(|own| *own == line).count();
    assert_eq!(
        [count("starts", "0"), count("starts", "1"), count("ran", "0"), count("ran", "21")],
        [1, 2, 1, 2],
        "{logs}"
    );
}

fn finishes_without_two_hosts(launcher: &str) {
    let place = Place::new();
    let logs = on_cluster(&place, &format!("lost_hosts {launcher}"));
    assert_eq!(
        place.text("squares.txt"),
        String::from_iter((0..60).map(|n| format!("{}\n", n * n))),
        "{logs}"
    );
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn an_allocation_outlives_a_silent_host_and_a_lost_one_under_srun() {
    finishes_without_two_hosts("srun");
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn an_allocation_outlives_a_silent_host_and_a_lost_one_under_mpirun() {
    finishes_without_two_hosts("mpirun");
}

#[test]
#[cfg_attr(not(has_root), ignore = "a Slurm cluster needs root")]
fn a_process_in_an_interactive_shell_is_a_job_of_one() {
    for plug_in in ["none", "pmix"] {
        let place = Place::new();
        on_cluster(&place, &format!("interactive {plug_in}"));
        assert!(place.text(&format!("{plug_in}.txt")).contains("ranks: 1,"));
    }
}
