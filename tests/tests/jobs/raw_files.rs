//! Raw files that users write themselves.

use hdf5::types::VarLenUnicode;
use hdf5::{File, H5Type};
use spidercube_tracking::{BUILT_IN_DETECTORS, Detector, RawEvent, Simulator, status};

use crate::support::{Place, edit};

fn put<T: H5Type>(file: &File, name: &str, values: impl IntoIterator<Item = T>) {
    let _ = file.unlink(name);
    file.new_dataset_builder().with_data(&Vec::from_iter(values)).create(name).unwrap();
}

/// The least that the manual asks for, in other types than the program's own.
fn write(place: &Place, events: &[RawEvent], finder: &str) -> File {
    let file = spidercube_files::without_locks().create(place.path("raw.h5")).unwrap();
    let text = |text: &str| text.parse::<VarLenUnicode>().unwrap();
    file.new_attr::<VarLenUnicode>()
        .create("format")
        .unwrap()
        .write_scalar(&text("spidercube raw events"))
        .unwrap();
    file.new_attr::<i32>().create("format_version").unwrap().write_scalar(&1).unwrap();
    let detector = format!("{}\n[finder]\n{finder}", BUILT_IN_DETECTORS[1].1);
    file.new_dataset::<VarLenUnicode>().create("detector").unwrap().write_scalar(&text(&detector)).unwrap();
    put(&file, "events/id", events.iter().map(|event| event.id as i64));
    put(
        &file,
        "events/hit_offsets",
        (0..=events.len()).map(|end| events[..end].iter().map(|event| event.hit_count() as u32).sum::<u32>()),
    );
    put(&file, "hits/id", events.iter().flat_map(|event| &event.hit_ids).map(|&id| id as i32));
    put(&file, "hits/layer", events.iter().flat_map(|event| &event.layers).map(|&layer| layer as u8));
    for (axis, name) in ["hits/x", "hits/y", "hits/z"].into_iter().enumerate() {
        put(
            &file,
            name,
            events.iter().flat_map(|event| event.positions.iter().skip(axis).step_by(3)).copied(),
        );
    }
    file
}

fn simulated(count: u64) -> Vec<RawEvent> {
    let simulator = Simulator::new(&Detector::built_in("cplear").unwrap(), 1);
    (0..count).map(|id| simulator.event(id).0).collect()
}

#[test]
fn a_file_with_only_what_is_required_gives_the_same_tracks() {
    let place = Place::with_events(20);
    let mut expected = place.reference("");
    drop(write(&place, &simulated(20), ""));
    let mut found = place.reference("");
    assert!(found.remove("/detector").and(expected.remove("/detector")).is_some() && found == expected);
    place.run(0, "reconstruct raw.h5 -o true.h5 --true-hits").fails(2, &["holds no truth"]);
}

#[test]
fn empty_events_and_lists_of_equal_length_keep_their_rows() {
    let (place, full, empty) = (Place::new(), simulated(1).remove(0), RawEvent::default());
    let files = [vec![&empty, &full, &empty], vec![&full; 3], vec![&empty; 3], vec![]];
    let offsets = files.map(|events| {
        drop(write(&place, &Vec::from_iter(events.into_iter().cloned()), ""));
        place.reference("")["/events/track_offsets"].clone()
    });
    let n = offsets[0][2];
    assert!(n > 0);
    assert_eq!(offsets, [vec![0, 0, n, n], vec![0, n, 2 * n, 3 * n], vec![0; 4], vec![0]]);
}

#[test]
fn an_event_past_the_hit_limit_is_marked_and_the_run_goes_on() {
    let (place, events) = (Place::new(), simulated(20));
    drop(write(&place, &events, "max_event_hits = 35"));
    let expected = Vec::from_iter(
        events.iter().map(|event| u64::from(event.hit_count() > 35) * u64::from(status::TOO_MANY_HITS)),
    );
    assert!(expected.contains(&0) && expected.iter().any(|&status| status > 0));
    assert_eq!(place.reference("")["/events/status"], expected);
}

#[test]
fn a_submission_lists_every_hit_or_is_refused() {
    let (place, events) = (Place::new(), simulated(20));
    let submit = || place.run(0, "submission reference.h5 --raw raw.h5 -o hits.csv --force");
    drop(write(&place, &events, "max_event_hits = 35"));
    place.reference("");
    let large = events.iter().find(|event| event.hit_count() > 35).unwrap();
    submit().fails(2, &[&format!("event {},", large.id), "max_event_hits"]);
    assert!(!place.path("hits.csv").exists());

    drop(write(&place, &events, ""));
    place.reference("");
    submit().ok();
    assert_eq!(
        place.text("hits.csv").lines().count(),
        1 + events.iter().map(RawEvent::hit_count).sum::<usize>()
    );
    edit(&place.path("reference.h5")).attr("format_version").unwrap().write_scalar(&3).unwrap();
    submit().fails(2, &["reference.h5", "format_version is 3"]);
}

#[test]
fn a_negative_number_marks_only_its_event() {
    let (place, events) = (Place::new(), simulated(8));
    let file = write(&place, &events, "");
    put(&file, "events/run", [0, 0, 0, 0, 0, -1, 0, 0]);
    put(&file, "hits/layer", events.iter().flat_map(|event| &event.layers).map(|&layer| layer as i8));
    let first_hit = |event: usize| events[..event].iter().map(RawEvent::hit_count).sum::<usize>();
    for (name, row) in [("hits/id", first_hit(1)), ("events/id", 3), ("hits/layer", first_hit(7) - 1)] {
        file.dataset(name).unwrap().write_slice(&[-1], row..row + 1).unwrap();
    }
    drop(file);
    let reco = place.reference("");
    assert_eq!(reco["/events/status"], [0, 1, 0, 1, 0, 1, 2, 0]);
    assert_eq!(reco["/events/id"], [0, 1, 2, 0, 4, 5, 6, 7]);
}

#[test]
fn the_limit_on_truth_holds_for_each_event() {
    let place = Place::new();
    let file = write(&place, &simulated(5), "max_event_hits = 100");
    // Events 1 and 3 have 1,000 and 1,001 true hits, and events 2 and 4 have 1,001 and 1,000 particles.
    let lengths = [vec![0], vec![500; 2], vec![0; 1001], vec![500, 501], vec![0; 1000]];
    let offsets =
        |lengths: Vec<usize>| (0..=lengths.len()).map(move |end| lengths[..end].iter().sum::<usize>() as u32);
    put(&file, "events/particle_offsets", offsets(lengths.iter().map(Vec::len).collect()));
    put(&file, "particles/hit_offsets", offsets(lengths.concat()));
    put(&file, "particle_hits/hit", [0_u32; 2001]);
    drop(file);
    assert_eq!(place.reference("--true-hits")["/events/status"], [0, 0, 4, 4, 0]);
}

type Spoil = fn(&File);

#[test]
fn a_wrong_layout_is_refused_with_its_dataset() {
    let faults: [(Spoil, &str); 8] = [
        (|file| file.unlink("hits/z").unwrap(), "`hits/z` is missing"),
        (|file| file.unlink("detector").unwrap(), "`detector` is missing"),
        (|file| put(file, "hits/y", [1.0]), "`hits/y` has 1 rows"),
        (|file| put(file, "events/id", [0.0, 1.0]), "`events/id` must hold integers"),
        (|file| put(file, "events/hit_offsets", [1, 2, 3]), "must start with 0"),
        (|file| put(file, "events/hit_offsets", [0, 9, 3]), "must not decrease"),
        (|file| put(file, "events/hit_offsets", [0, 1, 2]), "ends with 2"),
        (|file| file.attr("format_version").unwrap().write_scalar(&2).unwrap(), "reads 1"),
    ];
    let place = Place::new();
    for (spoil, cause) in faults {
        drop(write(&place, &simulated(2), ""));
        spoil(&edit(&place.path("raw.h5")));
        place.run(0, "reconstruct raw.h5 -o reco.h5").fails(2, &["raw.h5", cause]);
    }
}
