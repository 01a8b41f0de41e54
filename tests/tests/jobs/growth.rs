use crate::sums::assert_sums;
use crate::support::{Place, edit};

/// Keys all over the range of `u64`, as hashes are.
const SPARSE: &str = "spread=11400714819323198485";

/// The tasks that have been computed since the last call.
fn computed(place: &Place) -> Vec<u64> {
    let mut seeds = Vec::from_iter(place.text("log").lines().map(|line| line.parse().unwrap()));
    place.write("log", "");
    seeds.sort_unstable();
    seeds
}

#[test]
fn a_finished_result_grows_by_its_new_keys_alone() {
    for keys in ["", SPARSE] {
        let (place, line) = (Place::new(), format!("farm-histograms {keys} writers=all"));
        place.run(2, &format!("{line} tasks=20000")).ok();
        place.run(3, &format!("{line} tasks=20200 log=log")).ok();
        assert_eq!(computed(&place), Vec::from_iter(20_000..20_200));
        assert_sums(&place, "out.h5", 0..20_200, 2);

        let before = std::fs::read(place.path("out.h5")).unwrap();
        assert!(place.run(0, &format!("{line} tasks=20200")).ok().stderr.contains("out.h5 is complete"));
        place
            .run(0, &format!("{line} tasks=50"))
            .fails(2, &["saved 20200 results", "only 50", "remove out.h5"]);
        assert!(std::fs::read(place.path("out.h5")).unwrap() == before && place.list("", ".work").is_empty());

        place.run(0, &format!("{line} first=20190 tasks=20210 accumulate=true log=log")).ok();
        assert_eq!(computed(&place), Vec::from_iter(20_200..20_210));
        assert_sums(&place, "out.h5", 0..20_210, 2);
    }
}

#[test]
fn a_task_that_differs_under_a_saved_key_is_refused() {
    for options in ["", "processes=0", "stages=2 writers=all", "stages=2 processes=0"] {
        let (place, line) = (Place::new(), format!("farm-histograms tasks=3000 {options}"));
        place.run(3, &line).ok();
        // No result has lost its digest on the way.
        let result =
            spidercube_files::ColumnReader::open(&spidercube_files::RealDisk, &place.path("out.h5")).unwrap();
        let digests = result.whole(&result.annexes().unwrap().unwrap()[1]).unwrap();
        assert_eq!(
            digests.as_chunks().0.iter().filter(|digest| u64::from_le_bytes(**digest) > 1).count(),
            3000
        );
        place.run(0, &format!("{line} changed=2345")).fails(2, &["task with key 2345 differs"]);
        place.run(0, &line).ok();
        assert_sums(&place, "out.h5", 0..3000, 2);
    }
}

#[test]
fn a_row_that_is_set_aside_while_a_result_grows_can_be_retried() {
    let (place, line) = (Place::new(), format!("farm-histograms {SPARSE} log=log"));
    place.run(0, &format!("{line} tasks=40")).ok();
    for tasks in [60, 70] {
        place.run(2, &format!("{line} tasks={tasks} bad=50")).fails(3, &["1 row is set aside"]);
        assert_sums(&place, "out.h5", (0..tasks).filter(|&seed| seed != 50), 2);
    }
    computed(&place);
    place.run(0, &format!("{line} tasks=70 retry=true")).ok();
    assert_eq!((computed(&place), place.list("", ".work")), (vec![50], vec![]));
    assert_sums(&place, "out.h5", 0..70, 2);
}

#[test]
fn a_result_that_has_been_edited_is_not_grown_and_no_new_work_is_lost() {
    let edits: [fn(&hdf5::File); 2] = [
        |file| file.dataset("seed").unwrap().write_slice(&[9_u64], 3..4).unwrap(),
        |file| file.new_attr::<u8>().create("note").unwrap().write_scalar(&1).unwrap(),
    ];
    for change in edits {
        let place = Place::new();
        place.run(0, "farm-histograms tasks=40").ok();
        change(&edit(&place.path("out.h5")));
        let edited = std::fs::read(place.path("out.h5")).unwrap();
        place.run(0, "farm-histograms tasks=40").ok();
        place.run(0, "farm-histograms tasks=60").fails(2, &["out.h5 is damaged, or has been edited"]);
        assert!(std::fs::read(place.path("out.h5")).unwrap() == edited);
        std::fs::remove_file(place.path("out.h5")).unwrap();
        place.run(0, "farm-histograms tasks=60 log=log").ok();
        assert_eq!(computed(&place), Vec::from_iter(0..40));
        assert_sums(&place, "out.h5", 0..60, 2);
    }
}

#[test]
fn a_result_too_many_fails_every_run_until_a_retry() {
    for (extra, options) in [(90, "us=20000"), (90, "writers=all"), (5000, "")] {
        let (place, key) = (Place::new(), format!("key {extra} has two results"));
        place.run(2, &format!("farm-histograms extra={extra} {options}")).fails(1, &[&key]);
        place
            .run(0, "farm-histograms accumulate=true")
            .fails(1, &["in an earlier run", &key, "SPIDERCUBE_RETRY=1"]);
        place.run(0, "farm-histograms retry=true").ok();
        assert_sums(&place, "out.h5", 0..100, 2);
    }
}

#[test]
fn a_second_job_grows_with_the_result_that_it_reads() {
    let place = Place::new();
    for (tasks, new) in [(40, 1..41), (60, 41..61)] {
        place.run(0, &format!("farm-histograms out=first.h5 tasks={tasks}")).ok();
        place.run(2, "farm-histograms after=first.h5 log=log").ok();
        assert_eq!(computed(&place), Vec::from_iter(new));
        assert_sums(&place, "out.h5", 1..tasks + 1, 2);
    }
}

#[test]
fn inputs_that_are_added_at_the_end_grow_a_reconstruction() {
    let place = Place::with_events(300);
    place.run(0, "simulate --detector cplear --events 200 --seed 2 -o more.h5").ok();
    place.run(0, "simulate --detector cplear --events 0 -o empty.h5").ok();
    for options in ["--residuals", "--keep ntracks>2"] {
        place.run(0, &format!("reconstruct raw.h5 -o reco.h5 --force {options}")).ok();
        let line = format!("reconstruct raw.h5 empty.h5 -o reco.h5 --resume --summary s.json {options}");
        place.run(0, &line).ok();
        place.run(3, &format!("{line} more.h5")).ok();
        assert_eq!([&place.json("s.json")["events"], &place.json("s.json")["resumed_events"]], [500, 300]);
        place.assert_holds("reco.h5", &place.reference(&format!("empty.h5 more.h5 {options}")));
        place.run(0, &line).fails(2, &["there were 3 inputs"]);
        place.run(0, &format!("{line} raw.h5 more.h5")).fails(2, &["raw.h5 (before, more.h5) has changed"]);
    }
}

#[test]
fn an_added_input_that_brings_no_task_is_a_change() {
    let place = Place::new();
    place.write("constants", "1");
    place.run(0, "farm out=out.h5").ok();
    place.run(0, "farm out=out.h5 input=constants").fails(2, &["bring no new task"]);
}
