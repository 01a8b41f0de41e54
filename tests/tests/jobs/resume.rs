use hdf5::types::VarLenUnicode;
use rustix::process::Signal;
use spidercube_tests::{Run, built, command};

use crate::support::{Place, edit, signal};

/// Slow enough never to end by itself.
const SLOWLY: &str = "reconstruct raw.h5 -o reco.h5 --resume --rate 20";
const RESUME: &str = "reconstruct raw.h5 -o reco.h5 --resume --summary s.json";

pub fn stop_early(place: &Place) {
    let mut job = place.start(place.command(0, SLOWLY));
    let (pid, before) = (job.pids("reco.h5")[0], place.list("reco.h5.work", ".segment").len());
    job.until(|| place.list("reco.h5.work", ".segment").get(before).cloned());
    signal(pid, Signal::USR1);
    assert_eq!(job.end().status, 75);
}

#[test]
fn each_signal_to_any_rank_stops_with_75_and_loses_nothing() {
    let place = Place::with_events(3000);
    let mut saved = 0;
    for (rank, name, stop) in
        [(0, "SIGUSR1", Signal::USR1), (2, "SIGTERM", Signal::TERM), (3, "SIGINT", Signal::INT)]
    {
        // The stop must pass through the first rank of the second host, either way.
        let mut command = place.command(4, &format!("{SLOWLY} --summary s.json"));
        command.on_hosts_of(2);
        let mut job = place.start(command);
        let pids = job.pids("reco.h5");
        job.until(|| place.json("reco.h5.work/status.json")["done"].as_u64().filter(|&done| done > saved));
        signal(pids[rank], stop);
        let ended = job.end();
        assert!(ended.status == 75 && ended.stderr.contains(name), "{ended:?}");
        assert_eq!(place.json("s.json")["resumed_events"], saved);
        saved = place.json("s.json")["events"].as_u64().unwrap();
        assert_eq!(place.json("reco.h5.work/status.json")["done"], saved);
        assert!(!place.path("reco.h5").exists());
    }
    assert_eq!(place.run(2, &format!("{SLOWLY} --time-limit 1s")).status, 75);
    assert!(!place.run(4, &format!("{RESUME} --layout tracks")).ok().stderr.contains("last run"));
    place.assert_holds("reco.h5", &place.reference(""));
}

#[test]
fn partial_work_is_never_discarded_or_mixed_with_other_work() {
    let place = Place::with_events(3000);
    stop_early(&place);
    let segments = place.list("reco.h5.work", ".segment");
    place.run(2, "reconstruct raw.h5 -o reco.h5").fails(2, &["--resume", "--force"]);
    place.run(2, &format!("{RESUME} --mass kaon")).fails(2, &["`mass` was `pion`, and now is `kaon`"]);
    place.run(0, &format!("{RESUME} --keep pt>1")).fails(2, &["`keep`"]);

    command("sh")
        .arg("-c")
        .arg("cp \"$0\" rebuilt && echo >>rebuilt")
        .arg(built("spidercube"))
        .current_dir(place.path(""))
        .run()
        .ok();
    command("./rebuilt").args(RESUME.split(' ')).current_dir(place.path("")).run().fails(2, &["build"]);

    command("cp").args(["-p", "raw.h5", "moved.h5"]).current_dir(place.path("")).run().ok();
    edit(&place.path("raw.h5")).dataset("hits/x").unwrap().write_slice(&[1.0], 40_000..40_001).unwrap();
    place.run(0, RESUME).fails(2, &["raw.h5 has changed"]);
    assert_eq!(place.list("reco.h5.work", ".segment"), segments);

    place.run(0, &RESUME.replace("raw.h5", "moved.h5")).ok();
    assert!(place.json("s.json")["resumed_events"].as_u64() > Some(0));
}

#[test]
fn an_input_folder_is_compared_by_its_files() {
    let place = Place::new();
    let line = "farm out=out.h5 input=table";
    assert!(place.run(0, &format!("{line} tasks=0")).ok().stderr.contains("input table cannot be read"));
    std::fs::create_dir(place.path("table")).unwrap();
    place.write("table/part", "old");
    place.run(0, line).fails(2, &["table has changed"]);
    std::fs::remove_file(place.path("out.h5")).unwrap();

    place.run(0, &format!("{line} forget=17")).fails(1, &["key 17"]);
    place.write("table/part", "new");
    place.run(0, line).fails(2, &["table has changed", "remove that folder"]);
    place.write("table/part", "old");
    place.run(0, &format!("{line} log=log")).ok();
    assert_eq!(place.text("log"), "17\n");
    place.run(0, "farm out=table/out.h5 input=.").fails(2, &["would change the input folder ."]);
}

#[test]
fn a_complete_result_is_left_alone_and_force_starts_again() {
    let place = Place::with_events(3000);
    stop_early(&place);
    place.run(0, &format!("{RESUME} --force")).ok();
    assert_eq!(place.json("s.json")["resumed_events"], 0);
    let modified = || place.path("reco.h5").metadata().unwrap().modified().unwrap();
    let (before, tracks) = (modified(), place.json("s.json")["tracks"].clone());
    assert!(place.run(3, RESUME).ok().stderr.contains("reco.h5 is complete"));
    assert_eq!((modified(), &place.json("s.json")["tracks"]), (before, &tracks));
    assert_eq!(place.json("s.json")["resumed_events"], 3000);
    place.run(0, &format!("{RESUME} --true-hits")).fails(2, &["another job", "true-hits"]);
    assert!(place.run(0, "status reco.h5").ok().stdout.contains("finished, with 3000"));
}

#[test]
fn one_long_insert_heeds_the_time_limit() {
    assert_eq!(Place::new().run(2, "farm out=out.h5 tasks=2000000000 limit_ms=500").status, 75);
}

#[test]
fn a_generator_that_waits_for_its_next_event_heeds_the_time_limit() {
    let place = Place::with_events(10);
    assert_eq!(place.run(0, "reconstruct raw.h5 -o reco.h5 --rate 0.001 --time-limit 1s").status, 75);
}

#[test]
fn a_durable_worker_can_save_a_table() {
    let place = Place::new();
    place.run(2, "farm out=out.h5 save=saved").ok();
    assert!(place.path("saved/saved-table.toml").exists());
}

#[test]
fn a_raw_file_is_no_output_even_by_force() {
    let place = Place::with_events(10);
    place.run(0, "reconstruct raw.h5 -o reco.h5").ok();
    std::fs::create_dir(place.path("in")).unwrap();
    std::fs::copy(place.path("raw.h5"), place.path("in/raw.h5")).unwrap();
    for line in [
        "reconstruct raw.h5 -o in/raw.h5",
        "reconstruct raw.h5 -o in --per-input",
        "reconstruct raw.h5 -o reco.h5 --summary in/raw.h5",
        "report reco.h5 -o in/raw.h5",
        "submission reco.h5 --raw raw.h5 -o in/raw.h5",
    ] {
        place.run(0, &format!("{line} --force")).fails(2, &["in/raw.h5", "never replaced"]);
    }
}

#[test]
fn results_whose_tasks_are_no_longer_made_are_refused() {
    let place = Place::new();
    place.run(2, "farm out=out.h5 forget=17").fails(1, &["key 17"]);
    place.run(2, "farm out=out.h5 tasks=20").fails(2, &["saved 99 results", "only 19 of their tasks"]);
    place.run(2, "farm out=out.h5").ok();
    place.assert_squares("out.h5", 0..100);
}

#[test]
fn a_second_live_job_is_refused_even_with_force() {
    let place = Place::with_events(3000);
    let mut job = place.start(place.command(0, SLOWLY));
    let pid = job.pids("reco.h5")[0];
    for option in ["--resume", "--force"] {
        place
            .run(2, &format!("reconstruct raw.h5 -o reco.h5 {option}"))
            .fails(2, &["another job", &pid.to_string()]);
    }
    signal(pid, Signal::KILL);
    job.end();
    place.run(2, RESUME).ok();
}

const LARGE_FARM: &str = "farm out=out.h5 tasks=3000 padding=50000 log=log";

fn stopped_in_the_merge() -> Place {
    let place = Place::new();
    let mut job = place.start(place.command(0, LARGE_FARM));
    job.until_there_is("out.h5.work", ".merging");
    signal(job.pids("out.h5")[0], Signal::USR1);
    assert_eq!(job.end().status, 75);
    assert_eq!(place.list("out.h5.work", ".bookmark").len(), 1);
    place
}

#[test]
fn a_damaged_half_merged_file_is_made_again() {
    let damages: [fn(std::fs::File) -> std::io::Result<()>; 2] = [
        |file| file.set_len(1000),
        |file| std::os::unix::fs::FileExt::write_all_at(&file, b"damage", 500_000),
    ];
    for damage in damages {
        let place = stopped_in_the_merge();
        damage(std::fs::File::options().write(true).open(place.path("out.h5.work/0.merging")).unwrap())
            .unwrap();
        place.run(0, LARGE_FARM).ok();
        let file = crate::support::open(&place.path("out.h5"));
        let padding: Vec<u8> = file.dataset("padding/values").unwrap().read_raw().unwrap();
        assert!(padding.chunks(50_000).enumerate().all(|(key, row)| row == [key as u8; 50_000]));
        assert_eq!(file.dataset("key").unwrap().read_raw::<u64>().unwrap(), Vec::from_iter(0..3000));
    }
}

#[test]
fn damaged_bookkeeping_gets_advice() {
    let place = Place::new();
    place.run(0, "farm out=out.h5 panic=7").fails(3, &["row 7"]);
    let job = place.text("out.h5.work/job.json");
    for (text, phrase) in
        [(&job[..40], "is damaged"), (&job.replace("version\":2", "version\":9"), "newer spidercube")]
    {
        place.write("out.h5.work/job.json", text);
        place.run(0, "farm out=out.h5").fails(2, &["job.json", phrase, "remove its folder to start again"]);
    }
    place.write("out.h5.work/job.json", job);
    place.write("out.h5.work/set-aside.json", [0; 99]);
    place.run(0, "farm out=out.h5").fails(2, &["set-aside.json is damaged", "remove it to try the rows"]);
    std::fs::remove_file(place.path("out.h5.work/set-aside.json")).unwrap();
    place.run(0, "farm out=out.h5 log=log").ok();
    assert_eq!(place.text("log"), "7\n");
}

#[test]
fn a_retry_that_is_killed_goes_on_as_a_retry() {
    let place = Place::new();
    place.run(0, "farm out=out.h5 panic=7").fails(3, &["row 7"]);
    let mut job = place.start(place.command(0, "farm out=out.h5 retry=true loop=7 log=log"));
    let pid = job.pids("out.h5")[0];
    job.until(|| (place.text("log") == "7\n").then_some(()));
    signal(pid, Signal::KILL);
    job.end();
    place.run(0, "farm out=out.h5").ok();
    place.assert_squares("out.h5", 0..100);
}

#[test]
fn an_input_that_one_rank_could_not_open_shifts_no_events() {
    let place = Place::with_events(3000);
    std::fs::create_dir(place.path("far")).unwrap();
    std::fs::copy(place.path("raw.h5"), place.path("near.h5")).unwrap();
    let line = format!(
        "reconstruct {} near.h5 -o {} --resume --skip-unreadable",
        place.path("raw.h5").display(),
        place.path("reco.h5").display()
    );
    let slowly = format!("{line} --rate 50 --time-limit 3s");
    let mut job = place.command(1, &slowly);
    job.args([":", "-n", "1", "-wdir"])
        .arg(place.path("far"))
        .arg(built("spidercube"))
        .args(slowly.split(' '));
    assert_eq!(job.run().status, 75);
    place.run(0, &line).fails(2, &["readable events"]);
}

#[test]
fn a_merge_goes_on_from_where_it_was_stopped() {
    let place = stopped_in_the_merge();
    place.run(2, &format!("{LARGE_FARM} run=second")).ok();
    assert_eq!(place.text("log").lines().count(), 3000);
    let file = crate::support::open(&place.path("out.h5"));
    // The attributes are written when a merge starts.
    let started_by: VarLenUnicode = file.attr("command").unwrap().read_scalar().unwrap();
    assert!(started_by.ends_with(LARGE_FARM), "{started_by}");
    let padding: Vec<u8> = file.dataset("padding/values").unwrap().read_raw().unwrap();
    assert!(
        padding.len() == 150_000_000
            && padding.chunks(50_000).enumerate().all(|(key, row)| row == [key as u8; 50_000])
    );
    assert!(
        file.dataset("padding/offsets")
            .unwrap()
            .read_raw::<i64>()
            .unwrap()
            .into_iter()
            .eq((0..=3000).map(|row| row * 50_000))
    );
}
