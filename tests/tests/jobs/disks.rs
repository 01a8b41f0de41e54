use rustix::process::Signal;
use spidercube_tests::{Ended, Run, built, command};

use crate::resume::stop_early;
use crate::support::{Place, signal};

/// Runs a script that may mount, in a namespace of its own.
pub fn with_mounts(place: &Place, script: &str) -> Ended {
    let mut unshare = command("unshare");
    unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    unshare
        .args(["--mount", "bash", "-ec", script])
        .arg(built("spidercube"))
        .current_dir(place.path(""))
        .run()
}

#[test]
fn a_full_disk_loses_nothing_that_was_saved() {
    let place = Place::with_events(6000);
    let expected = place.reference("");
    let result_bytes = place.path("reference.h5").metadata().unwrap().len();
    // The first is too small for the segments, and the second for the merge.
    let sizes =
        [result_bytes / 2, result_bytes * 3 / 2, result_bytes * 3].map(|size| size.to_string()).join(" ");
    let script = format!(
        "mkdir disk; mount -t tmpfs tmpfs disk
         for size in {sizes}; do
             mount -o remount,size=$size disk
             \"$0\" reconstruct raw.h5 -o disk/reco.h5 --resume --rate 2000 --summary s.json >/dev/null || echo $?
             \"$0\" status disk/reco.h5 | head -1
         done
         cp disk/reco.h5 ."
    );
    let Ended { stdout, stderr, .. } = with_mounts(&place, &script).ok();
    let lines: Vec<&str> = stdout.lines().collect();
    assert!(
        lines.len() == 5 && [lines[0], lines[2]] == ["1"; 2] && !lines[1].contains(" 0 results"),
        "{stdout}{stderr}"
    );
    assert_eq!(stderr.matches("No space left on device").count(), 2, "{stderr}");
    assert_eq!(place.json("s.json")["resumed_events"], 6000);
    place.assert_holds("reco.h5", &expected);
}

#[test]
fn a_read_only_folder_can_be_read_and_keeps_its_work() {
    let place = Place::with_events(3000);
    stop_early(&place);
    let read_only = "mkdir -p frozen; mount -o bind,ro . frozen; \"$0\" reconstruct frozen/raw.h5 --resume";
    for output in ["reco.h5", "new.h5"] {
        with_mounts(&place, &format!("{read_only} -o frozen/{output}")).fails(2, &[output, "Read-only"]);
    }
    with_mounts(&place, &format!("{read_only} -o reco.h5 --summary s.json")).ok();
    assert!(place.json("s.json")["resumed_events"].as_u64() > Some(0));
}

#[test]
fn damaged_and_doubled_segments_are_never_trusted() {
    let place = Place::with_events(3000);
    (0..3).for_each(|_| stop_early(&place));
    let segments: Vec<String> =
        place.list("reco.h5.work", ".segment").iter().map(|name| format!("reco.h5.work/{name}")).collect();
    let [mut flipped, cut, doubled] = [0, 1, 2].map(|at| std::fs::read(place.path(&segments[at])).unwrap());
    flipped[100] ^= 1;
    place.write(&segments[0], flipped);
    place.write(&segments[1], &cut[..cut.len() / 2]);
    place.write("reco.h5.work/99999-copy.segment", doubled);
    let stderr = place.run(3, "reconstruct raw.h5 -o reco.h5 --resume").ok().stderr;
    assert!(segments[..2].iter().all(|name| stderr.contains(&format!("{name} is damaged"))), "{stderr}");
    place.assert_holds("reco.h5", &place.reference(""));
}

#[test]
fn a_program_with_no_logger_names_a_damaged_segment() {
    let place = Place::new();
    place.run(0, "farm out=out.h5 forget=17").fails(1, &["key 17"]);
    let segment = format!("out.h5.work/{}", place.list("out.h5.work", ".segment")[0]);
    place.write(&segment, "overwritten");
    let stderr = place.run(0, "farm out=out.h5").ok().stderr;
    assert!(stderr.contains(&format!("warning: {segment} is damaged")), "{stderr}");
    place.assert_squares("out.h5", 0..100);
}

#[test]
fn a_complete_result_in_a_read_only_folder_is_seen_to_be_complete() {
    let place = Place::new();
    place.run(0, "farm out=out.h5").ok();
    let programs = built("programs");
    let read_only = format!(
        "mkdir -p frozen; mount -o bind,ro . frozen; '{}' farm out=frozen/out.h5",
        programs.display()
    );
    assert!(with_mounts(&place, &read_only).ok().stderr.contains("is complete"));
    with_mounts(&place, &format!("{read_only} tasks=101")).fails(1, &["out.h5.work", "not writable"]);
}

#[test]
fn a_job_that_has_been_displaced_changes_nothing() {
    let place = Place::new();
    let mut displaced = place.start(place.command(0, "farm out=out.h5 tasks=100000 us=1000"));
    let pid = displaced.pids("out.h5")[0];
    displaced.until_there_is("out.h5.work", ".segment");
    signal(pid, Signal::STOP);
    // Without its claim it looks dead, as it does from another host after 10 s.
    std::fs::remove_file(place.path("out.h5.work/1.claim")).unwrap();
    place.run(0, "farm out=out.h5 tasks=100000 forget=99999").fails(1, &["key 99999"]);
    let files = || {
        Vec::from_iter(
            place
                .list("out.h5.work", "")
                .into_iter()
                .map(|name| (std::fs::read(place.path(&format!("out.h5.work/{name}"))).ok(), name)),
        )
    };
    let before = files();
    signal(pid, Signal::CONT);
    displaced.end().fails(1, &["another job has taken over"]);
    assert!(files() == before);
    place.run(0, "farm out=out.h5 tasks=100000").ok();
    place.assert_squares("out.h5", 0..100_000);
}
