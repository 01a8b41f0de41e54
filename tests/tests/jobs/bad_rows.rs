use rustix::process::Signal;

use crate::support::{Place, signal};

#[test]
fn each_kind_of_bad_row_is_named_and_set_aside_after_two_runs() {
    let faults = [
        ("overflow", "SIGSEGV"),
        ("abort", "SIGABRT"),
        ("exit", "exit or STOP"),
        ("panic", "panic"),
        ("loop", "time limit"),
    ];
    for ((fault, cause), ranks) in faults.into_iter().zip([0, 3, 0, 2, 2]) {
        let place = Place::new();
        let line = format!("farm out=out.h5 {fault}=42 row_ms=1500");
        for _ in 0..2 {
            let ended = place.run(ranks, &line);
            // A warning names the row of the run before.
            let own: String = ended.stderr.lines().filter(|line| !line.starts_with("warning:")).collect();
            assert!(
                ![0, 3, 75].contains(&ended.status) && own.contains("row 42") && own.contains(cause),
                "{ended:?}"
            );
        }
        for _ in 0..2 {
            place.run(ranks, &line).fails(3, &["1 row is set aside", "row 42", cause]);
            place.assert_squares("out.h5", (0..100).filter(|&key| key != 42));
        }
        place.run(ranks, "farm out=out.h5 retry=true log=log").ok();
        place.assert_squares("out.h5", 0..100);
        assert_eq!((place.text("log"), place.list("", ".work")), ("42\n".into(), vec![]));
    }
}

#[test]
fn the_rest_of_a_bad_batch_gets_its_results() {
    let place = Place::new();
    let line = "farm out=out.h5 tasks=500 batch=50 abort=300";
    assert!(place.run(0, line).stderr.contains("taken with it"));
    assert!(place.run(0, line).stderr.contains("row 300 crashed"));
    place.run(2, line).fails(3, &["1 row is set aside"]);
    place.assert_squares("out.h5", (0..500).filter(|&key| key != 300));
}

#[test]
fn a_retry_of_a_row_that_is_still_bad_comes_to_an_end() {
    let place = Place::new();
    for option in ["", "retry=true", "retry=true"] {
        let statuses =
            [(); 3].map(|()| place.run(0, &format!("farm out=out.h5 tasks=3 exit=1 {option}")).status);
        assert_eq!(statuses, [1, 1, 3], "{option}");
    }
}

#[test]
fn a_crash_in_a_live_run_is_named_and_not_held_against_the_next_row_with_its_key() {
    let place = Place::new();
    let line = "farm out=live.h5 live=100 tasks=5";
    for _ in 0..2 {
        let ended = place.run(0, &format!("{line} abort=0"));
        assert!(ended.stderr.contains("on rank 0, row 0 crashed"), "{ended:?}");
    }
    assert!(place.run(0, line).ok().stderr.contains("in the last run, row 0 crashed with SIGABRT"));
    place.assert_squares("live-000000.h5", 0..5);
    assert_eq!(place.list("", ".work"), [""; 0]);
}

#[test]
fn a_row_whose_result_was_saved_before_its_second_crash_is_done() {
    let place = Place::new();
    let line = "farm out=out.h5 tasks=2";
    for fault in ["abort", "abort_once_saved"] {
        let ended = place.run(0, &format!("{line} {fault}=1"));
        assert!(ended.stderr.contains("on rank 0, row 1 crashed"), "{ended:?}");
    }
    place.run(0, &format!("{line} log=log")).ok();
    place.assert_squares("out.h5", 0..2);
    assert_eq!((place.text("log"), place.list("", ".work")), (String::new(), vec![]));
}

#[test]
fn a_crash_of_another_role_blames_no_row() {
    let place = Place::new();
    for _ in 0..2 {
        assert!(
            place.run(0, "farm out=out.h5 us=100000000 generator_aborts_ms=300").stderr.contains("SIGABRT")
        );
    }
    place.run(0, "farm out=out.h5").ok();
}

#[test]
fn the_row_of_a_killed_rank_is_named_and_in_the_end_set_aside() {
    let place = Place::new();
    let line = "farm out=out.h5 tasks=20 kill=7";
    assert_ne!(place.run(2, line).status, 0);
    assert!(place.run(0, "status out.h5").ok().stdout.contains("row 7 was in hand when its rank was killed"));
    // A launcher that kills the other ranks without warning leaves no witness, and then it takes five runs.
    (0..5).map(|_| place.run(2, line)).find(|ended| ended.status == 3).unwrap().fails(3, &["1 row", "row 7"]);
    place.assert_squares("out.h5", (0..20).filter(|&key| key != 7));
}

#[test]
fn pre_emption_and_plain_errors_blame_no_row() {
    let place = Place::new();
    for _ in 0..3 {
        let mut job = place.start(place.command(2, "farm out=out.h5 tasks=2 us=100000000"));
        let pids = job.pids("out.h5");
        for stop in [Signal::TERM, Signal::KILL] {
            std::thread::sleep(std::time::Duration::from_millis(300));
            pids.iter().for_each(|&pid| signal(pid, stop));
        }
        job.end();
        place.run(2, "farm out=out.h5 tasks=2 error=1").fails(1, &["licence"]);
    }
    assert!(!place.path("out.h5.work/strikes.json").exists());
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
