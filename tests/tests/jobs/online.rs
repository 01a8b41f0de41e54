use hdf5::types::VarLenUnicode;
use rustix::process::Signal;
use spidercube::RunRecord;
use spidercube_tests::Run;

use crate::reconstruct::built_in_layout;
use crate::support::{Place, open, signal};

#[test]
fn a_rate_is_met_or_said_to_be_missed_and_no_event_is_dropped() {
    let place = Place::with_events(300);
    let printed = place.run(0, "reconstruct raw.h5 -o slow.h5 --rate 200 --summary s.json").ok().stdout;
    let summary = place.json("s.json");
    let record: VarLenUnicode =
        open(&place.path("slow.h5")).attr("run_record").unwrap().read_scalar().unwrap();
    let seconds = serde_json::from_str::<RunRecord>(&record).unwrap().last.elapsed;
    let kept_up = summary["kept_up"].as_bool().unwrap();
    // A busy machine may truly not keep up, but then the roles outlast the schedule of 1.5 s by 0.2 s.
    assert!(seconds >= 1.5 && (kept_up || seconds > 1.7), "{seconds} s: {summary}");
    assert_eq!(printed.contains("kept up;"), kept_up, "{printed}");
    assert!(
        summary["latency_p50_s"].as_f64() > Some(0.0)
            && summary["latency_p50_s"].as_f64() <= summary["latency_p99_s"].as_f64()
    );
    place.assert_holds("slow.h5", &place.reference(""));

    let inputs = "raw.h5 ".repeat(200);
    assert!(
        place
            .run(2, &format!("reconstruct {inputs} -o fast.h5 --rate 1e9 --poisson --summary s.json"))
            .ok()
            .stdout
            .contains("did not keep up")
    );
    let summary = place.json("s.json");
    // All 60,000 are due before the first few files have been read.
    assert!(summary["kept_up"] == false && summary["largest_backlog"].as_u64() > Some(55_000), "{summary}");
    assert_eq!(place.datasets("fast.h5")["/events/id"].len(), 60_000);
}

#[test]
fn status_names_a_looping_rank_a_stopped_rank_and_a_stale_file() {
    let place = Place::new();
    let mut job = place.start(place.command(4, "farm out=out.h5 tasks=20 loop=0"));
    let pids = job.pids("out.h5");
    let mut shown = |path: &str, phrase: &str| {
        job.until(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            place
                .run(0, &format!("status {path}"))
                .ok()
                .stdout
                .lines()
                .find(|line| line.starts_with(phrase))
                .map(str::to_owned)
        })
    };
    signal(pids[2], Signal::STOP);
    assert!(shown("out.h5", "SILENT: rank 2").contains(&pids[2].to_string()));
    signal(pids[2], Signal::CONT);
    assert!(shown("out.h5.work/status.json", "SLOW").ends_with("on row 0"));
    signal(pids[0], Signal::STOP);
    shown("out.h5", "STALE: rank 0");
    pids.iter().for_each(|&pid| signal(pid, Signal::KILL));
    job.end();
    let killed = place.run(0, "status out.h5 --watch").ok().stdout;
    assert!(killed.contains("not running") && !killed.contains("running for"), "{killed}");
    place.run(0, "status other.h5").fails(2, &["other.h5"]);
}

#[test]
fn a_watch_waits_for_a_job_that_starts_after_it() {
    let place = Place::new();
    std::thread::scope(|scope| {
        let watch = scope.spawn(|| place.run(0, "status out.h5 --watch"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        place.run(0, "farm out=out.h5 tasks=20").ok();
        let shown = watch.join().unwrap().ok().stdout;
        assert!(shown.contains("finished, with 20 results"), "{shown}");
    });
}

#[test]
fn a_live_run_rolls_over_into_finished_files() {
    let place = Place::with_events(250);
    let expected = place.reference("");
    place.write("live.toml", built_in_layout("live"));
    let line = "reconstruct --live cplear --events-per-file 100 -o live.h5 --summary s.json";
    place.mixed("guest layout=live.toml events=250", 2, line).run().ok();
    assert_eq!(
        place.list("", ".h5"),
        ["live-000000.h5", "live-000001.h5", "live-000002.h5", "raw.h5", "reference.h5"]
    );
    let joined = |dataset: &str| {
        Vec::from_iter(
            (0..3).flat_map(|part| place.datasets(&format!("live-00000{part}.h5"))[dataset].clone()),
        )
    };
    assert!(
        ["/events/id", "/tracks/qop", "/track_hits/hit_id"]
            .iter()
            .all(|dataset| joined(dataset) == expected[*dataset])
    );
    assert!(place.json("s.json")["latency_p50_s"].as_f64() > Some(0.0));
    place.mixed("guest layout=live.toml events=250", 2, line).run().fails(2, &["exists"]);
}

#[test]
fn a_live_run_writes_every_event_that_it_accepted_and_the_next_adds_to_them() {
    let place = Place::new();
    place.write("live.toml", built_in_layout("live"));
    let line = "reconstruct --live cplear --events-per-file 100 -o live.h5 --resume --summary s.json";
    let endless = || place.mixed("guest layout=live.toml events=1000000 us=5000", 2, line);
    let ids = || {
        Vec::from_iter(
            place.list("", ".h5").iter().flat_map(|name| place.datasets(name)["/events/id"].clone()),
        )
    };
    let mut job = place.start(endless());
    job.until_there_is("", "live-000000.h5");
    signal(job.pids("live.h5")[0], Signal::INT);
    assert_eq!(job.end().status, 75);
    let accepted = place.json("s.json")["tables"]["raw"][0]["inserted_rows"].as_u64().unwrap();
    assert_eq!(ids(), Vec::from_iter(0..accepted));

    let mut job = place.start(endless());
    let pids = job.pids("live.h5");
    job.until_there_is("live.h5.work", ".segment");
    pids.iter().for_each(|&pid| signal(pid, Signal::KILL));
    job.end();
    place.mixed("guest layout=live.toml events=150", 1, line).run().ok();
    let saved = place.json("s.json")["resumed_events"].as_u64().unwrap() - accepted;
    let ids = ids();
    assert!(saved > 0 && ids.len() as u64 == accepted + saved + 150);
    assert!(ids.starts_with(&Vec::from_iter(0..accepted)) && ids.ends_with(&Vec::from_iter(0..150)));
}

#[test]
fn no_key_of_a_live_run_is_done_beforehand() {
    let place = Place::new();
    for file in ["live-000000.h5", "live-000001.h5"] {
        place.run(0, "farm out=live.h5 live=100 tasks=30 asks=true").ok();
        place.assert_squares(file, 0..30);
    }
}

#[test]
fn status_finds_the_files_of_a_finished_folder_or_live_run() {
    let place = Place::with_events(30);
    std::fs::copy(place.path("raw.h5"), place.path("copy.h5")).unwrap();
    place.run(0, "reconstruct raw.h5 copy.h5 -o results --per-input").ok();
    assert_eq!(place.run(0, "status results --watch").ok().stdout, "results: finished, with 60 results\n");

    let progress = || place.run(0, "status live.h5 --progress").ok().stdout;
    for saved in [25, 50] {
        let before = progress();
        place.run(0, "farm out=live.h5 live=10 tasks=25").ok();
        assert_ne!(progress(), before);
        assert!(place.run(0, "status live.h5").ok().stdout.contains(&format!("with {saved} results")));
    }
    place.run(0, "farm out=other-000000.h5").ok();
    place.run(0, "status other.h5").fails(2, &["no such file"]);
}
