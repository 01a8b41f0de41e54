use crate::reconstruct::built_in_layout;
use crate::support::{Place, edit};

#[test]
fn bad_files_give_one_message_and_leave_nothing() {
    let place = Place::with_events(50);
    place.reference("");
    let raw = std::fs::read(place.path("raw.h5")).unwrap();
    place.write("cut.h5", &raw[..raw.len() / 2]);
    place.write("text.h5", "event,x,y,z\n");
    std::os::unix::fs::symlink("raw.h5", place.path("link.h5")).unwrap();
    let before = place.list("", "");
    for (arguments, phrase) in [
        ("missing.h5 -o out.h5", "missing.h5"),
        ("cut.h5 -o out.h5", "truncated"),
        ("text.h5 -o out.h5", "not an HDF5 file"),
        ("reference.h5 -o out.h5", "result of `reconstruct`"),
        ("raw.h5 -o reference.h5", "--force"),
        ("raw.h5 -o text.h5 --resume", "no result of this job"),
        ("raw.h5 -o link.h5 --force", "also an input"),
        ("raw.h5 -o out.h5 --summary raw.h5", "also an input"),
        ("raw.h5 -o nowhere/out.h5", "does not exist"),
        ("raw.h5 -o out.h5 --layout text.h5", "line 1"),
        ("raw.h5 -o out.h5 --time-limit soon", "90s"),
    ] {
        place.run(3, &format!("reconstruct {arguments}")).fails(2, &[phrase]);
        assert_eq!(place.list("", ""), before, "{arguments}");
    }
    assert_eq!(std::fs::read(place.path("raw.h5")).unwrap(), raw);
}

#[test]
fn inputs_with_the_same_ids_or_no_events_are_told_apart() {
    let place = Place::with_events(3);
    place.run(0, "simulate --detector cplear --events 0 -o empty.h5").ok();
    place.run(2, "reconstruct raw.h5 empty.h5 raw.h5 -o reco.h5").ok();
    let reco = place.datasets("reco.h5");
    assert_eq!([&reco["/events/id"], &reco["/events/file"]], [&[0, 1, 2, 0, 1, 2], &[0, 0, 0, 2, 2, 2]]);
    let (first, second) = reco["/tracks/event_index"].split_at(reco["/tracks/d0"].len() / 2);
    assert!(first.iter().map(|row| row + 3).eq(second.iter().copied()));
    place.run(2, "reconstruct empty.h5 -o none.h5").ok();
    let none = place.datasets("none.h5");
    assert!(
        none.keys().eq(reco.keys()) && none["/events/id"].is_empty() && none["/events/track_offsets"] == [0]
    );
}

#[test]
fn five_thousand_listed_inputs_make_one_result() {
    let place = Place::with_events(2);
    let names: Vec<String> = (0..5000).map(|number| format!("file {number}.h5")).collect();
    names.iter().for_each(|name| std::fs::hard_link(place.path("raw.h5"), place.path(name)).unwrap());
    place.write("list.txt", format!("\u{feff}# run 7\r\n\r\n{}", names.join(" \r\n")));
    place.run(2, "reconstruct --input-list list.txt -o reco.h5").ok();
    assert!(place.datasets("reco.h5")["/events/file"].iter().copied().eq((0..10_000).map(|row| row / 2)));
}

#[test]
fn unreadable_inputs_are_listed_and_skipped_on_request() {
    let place = Place::with_events(10);
    place.write("text.h5", "no");
    let line = "reconstruct missing.h5 raw.h5 text.h5 -o reco.h5 --summary s.json";
    place.run(3, line).fails(2, &["2 of 3", "missing.h5", "text.h5", "--skip-unreadable"]);
    place.run(3, &format!("{line} --skip-unreadable")).ok();
    assert_eq!(place.datasets("reco.h5")["/events/file"], [1; 10]);
    assert_eq!(place.json("s.json")["skipped_inputs"].as_array().unwrap().len(), 2);
}

/// Stores `hits/x` in checksummed chunks, spoils those named, and gives the status that each event then deserves.
fn damage(place: &Place, chunks: impl Iterator<Item = usize> + Clone) -> Vec<u64> {
    const CHUNK: usize = 1000;
    let (xs, offsets) = (place.floats("raw.h5", "hits/x"), place.floats("raw.h5", "events/hit_offsets"));
    let file = edit(&place.path("raw.h5"));
    file.relink("hits/x", "old_x").unwrap();
    let column =
        file.new_dataset_builder().chunk(CHUNK).fletcher32().with_data(&xs).create("hits/x").unwrap();
    file.flush().unwrap();
    let addresses = Vec::from_iter(chunks.clone().map(|chunk| column.chunk_info(chunk).unwrap().addr));
    drop(column);
    file.close().unwrap();
    let mut bytes = std::fs::read(place.path("raw.h5")).unwrap();
    addresses.into_iter().for_each(|address| bytes[address as usize] ^= 1);
    place.write("raw.h5", bytes);
    let is_lost = |hit: usize| chunks.clone().any(|chunk| chunk == hit / CHUNK);
    offsets
        .windows(2)
        .map(|ends| if (ends[0] as usize..ends[1] as usize).any(is_lost) { 9 } else { 0 })
        .collect()
}

#[test]
fn damage_within_an_input_fails_the_job_or_marks_just_its_events() {
    let place = Place::with_events(3000);
    let sound = place.reference("");
    let expected = damage(&place, [30].into_iter().chain(45..80));
    assert!(expected[2999] == 0 && expected.contains(&9));
    place.run(2, "reconstruct raw.h5 -o reco.h5").fails(2, &["raw.h5", "hits/x"]);
    assert!(!place.path("reco.h5").exists());
    let ended = place.run(2, "reconstruct raw.h5 -o reco.h5 --resume --skip-unreadable").ok();
    assert!(ended.stdout.contains("could not be read"));
    assert_eq!(ended.stderr.matches("marked as unreadable").count(), 1, "{}", ended.stderr);
    let reco = place.datasets("reco.h5");
    assert_eq!([&reco["/events/status"], &reco["/events/id"]], [&expected, &sound["/events/id"]]);
    let tracks = sound["/tracks/qop"].iter().zip(&sound["/tracks/event_index"]);
    let spared = tracks.filter(|(_, event)| expected[**event as usize] == 0).map(|(qop, _)| qop);
    assert!(spared.eq(&reco["/tracks/qop"]));

    place.write("readers.toml", built_in_layout("farm").replace("\"first\"", "\"all\""));
    place.run(3, "reconstruct raw.h5 -o shared.h5 --skip-unreadable --layout readers.toml").ok();
    place.assert_holds("shared.h5", &reco);
}

#[test]
fn an_input_that_changes_during_the_run_gives_no_result() {
    let place = Place::with_events(200);
    let mut job = place.start(place.command(0, "reconstruct raw.h5 -o reco.h5 --rate 50"));
    job.pids("reco.h5");
    edit(&place.path("raw.h5")).dataset("hits/x").unwrap().write_slice(&[1.0], 0..1).unwrap();
    job.end().fails(2, &["raw.h5 has changed"]);
    assert!(!place.path("reco.h5").exists());
}

#[test]
fn each_input_can_have_its_own_result_and_only_missing_ones_are_redone() {
    let place = Place::with_events(400);
    let expected = place.reference("");
    place.run(0, "simulate --detector cplear --events 700 --seed 2 -o other.h5").ok();
    place.run(0, "simulate --detector cplear --events 0 -o empty.h5").ok();
    let line = "reconstruct other.h5 empty.h5 raw.h5 -o results --per-input --resume --summary s.json";
    for resumed in [0, 700] {
        place.run(3, line).ok();
        assert_eq!(place.list("results", ""), ["empty.h5", "other.h5", "raw.h5"]);
        assert_eq!(
            [&place.json("s.json")["events"], &place.json("s.json")["resumed_events"]],
            [1100, resumed]
        );
        place.assert_holds("results/raw.h5", &expected);
        std::fs::remove_file(place.path("results/raw.h5")).unwrap();
    }
    let line = "reconstruct raw.h5 late.h5 -o some --per-input --resume --skip-unreadable";
    place.run(0, line).ok();
    assert_eq!(place.list("some", ""), ["raw.h5"]);
    std::fs::copy(place.path("raw.h5"), place.path("late.h5")).unwrap();
    place.run(0, line).ok();
    place.assert_holds("some/late.h5", &expected);
    place.run(0, "reconstruct raw.h5 -o . --per-input --force").fails(2, &["also an input"]);
    place.run(0, "reconstruct raw.h5 ./raw.h5 -o twice --per-input").fails(2, &["same name"]);
}
