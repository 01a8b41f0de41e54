use rustix::process::Signal;

use crate::support::{Place, signal};

#[test]
fn each_kind_of_bad_row_costs_only_itself() {
    let faults = [
        ("overflow", "overflowed its stack"),
        ("abort", "crashed with SIGABRT"),
        ("exit", "exit or STOP"),
        ("panic", "a bad task"),
        ("error", "failed: the licence server is down"),
        ("kill", "was killed by SIGKILL"),
        ("loop", "overran its time limit"),
        ("abort_after_insert", "crashed with SIGABRT"),
    ];
    for ((fault, cause), ranks) in faults.into_iter().zip([0, 3, 0, 2].into_iter().cycle()) {
        let place = Place::new();
        let limit = if fault == "loop" { "row_ms=1500" } else { "" };
        let line = format!("farm out=out.h5 {fault}=42 {limit} log=log");
        place.run(ranks, &line).fails(3, &["1 row is set aside", "row 42", cause]);
        assert!(place.run(0, "status out.h5").ok().stdout.contains(cause));
        place.run(ranks, &line).fails(3, &["1 row is set aside", "row 42"]);
        place.assert_squares("out.h5", (0..100).filter(|&key| key != 42));
        let mut begun: Vec<u64> = place.text("log").lines().map(|key| key.parse().unwrap()).collect();
        begun.sort_unstable();
        assert!(begun.into_iter().eq((0..=42).chain(42..100)), "{fault}");

        place.run(ranks, "farm out=out.h5 retry=true log=again").ok();
        place.assert_squares("out.h5", 0..100);
        assert_eq!((place.text("again"), place.list("", ".work")), ("42\n".into(), vec![]));
    }
}

#[test]
fn the_rest_of_a_bad_batch_gets_its_results() {
    let place = Place::new();
    place.run(2, "farm out=out.h5 tasks=500 batch=50 abort=300").fails(3, &["1 row is set aside"]);
    place.assert_squares("out.h5", (0..500).filter(|&key| key != 300));
}

#[test]
fn a_retry_of_a_row_that_is_still_bad_comes_to_an_end() {
    let place = Place::new();
    for (option, attempts) in [("", 2), ("retry=true", 4), ("retry=true", 6)] {
        place.run(0, &format!("farm out=out.h5 tasks=3 exit=1 log=log {option}")).fails(3, &["row 1"]);
        assert_eq!(place.text("log").lines().filter(|&key| key == "1").count(), attempts);
    }
}

#[test]
fn a_crash_in_a_live_run_is_not_held_against_the_next_row_with_its_key() {
    let place = Place::new();
    let line = "farm out=live.h5 live=100 tasks=5";
    place.run(0, &format!("{line} abort=0")).fails(3, &["row 0 crashed with SIGABRT"]);
    place.assert_squares("live-000000.h5", 1..5);
    place.run(0, line).ok();
    place.assert_squares("live-000001.h5", 0..5);
    assert_eq!(place.list("", ".work"), [""; 0]);
}

#[test]
fn a_role_that_stays_a_thread_ends_the_job_and_names_its_row() {
    let place = Place::new();
    for (fault, cause) in
        [("abort", "SIGABRT"), ("exit", "exit()"), ("panic", "bad task"), ("loop", "time limit")]
    {
        let limit = if fault == "loop" { "row_ms=1500" } else { "" };
        let ended = place.run(0, &format!("farm out=out.h5 processes=0 {fault}=42 {limit}"));
        assert!(![0, 3, 75].contains(&ended.status), "{ended:?}");
        assert!(ended.stderr.contains("row 42") && ended.stderr.contains(cause), "{ended:?}");
    }
    place.run(2, "farm out=out.h5 processes=0").ok();
    place.assert_squares("out.h5", 0..100);
}

#[test]
fn a_crash_of_another_role_blames_no_row() {
    let place = Place::new();
    for _ in 0..2 {
        assert_eq!(place.run(0, "farm out=out.h5 us=100000000 generator_aborts_ms=300").status, 128 + 6);
    }
    place.run(0, "farm out=out.h5").ok();
}

#[test]
fn pre_emption_blames_no_row() {
    let place = Place::new();
    for _ in 0..3 {
        let mut job = place.start(place.command(2, "farm out=out.h5 tasks=2 us=100000000"));
        let (ranks, workers) = (job.pids("out.h5"), job.workers("out.h5"));
        for stop in [Signal::TERM, Signal::KILL] {
            ranks.iter().chain(&workers).for_each(|&pid| signal(pid, stop));
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        job.end();
    }
    place.run(2, "farm out=out.h5 tasks=2").ok();
    place.assert_squares("out.h5", 0..2);
}

#[test]
fn a_key_with_no_result_or_with_two_is_an_error() {
    let place = Place::new();
    place.run(3, "farm out=a.h5 forget=17").fails(1, &["key 17 got no result"]);
    place.run(3, "farm out=b.h5 again=5").fails(1, &["key 5 has two results"]);
    place.run(3, "farm out=c.h5 again=5 writers=all").fails(1, &["key 5 has two results"]);
    place.run(0, "farm out=d.h5 again=-1").fails(1, &["key -1"]);
    assert!(place.list("", ".h5").is_empty());
    place.run(2, "farm out=a.h5 log=log").ok();
    assert_eq!(place.text("log"), "17\n");
}

#[test]
fn a_dataset_of_no_column_is_refused_before_any_work() {
    let place = Place::new();
    place.run(2, "farm out=out.h5 only_column=3 log=log").fails(2, &["dataset `only` names column 3"]);
    assert_eq!(place.list("", ""), [""; 0]);
}
