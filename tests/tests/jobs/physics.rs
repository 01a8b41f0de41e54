//! What `reconstruct` does about the beam, about hits that it drops, and about work of the first format version.

use spidercube_tests::checkout;

use crate::support::{Place, edit, open};

const BARREL: &str = "format_version = 1\nname = 'barrel'\nfield.bz = 2\nbeam = { sigma_xy = 0.02, sigma_z = 10 }
[[layer]]\nshape = 'cylinder'\nr = [35, 70, 140, 250, 400]\nz = [-600, 600]\nthickness = 0.3\nresolution = [0.02, 0.05]";

fn off_axis(options: &str) -> Place {
    let place = Place::new();
    place.write("barrel.toml", BARREL);
    place
        .run(
            0,
            &format!("simulate --detector barrel.toml --events 200 --beam -1.5,0.8,20 {options} -o raw.h5"),
        )
        .ok();
    place
}

/// The one position that these events of a result have.
#[track_caller]
fn beam(place: &Place, name: &str, events: std::ops::Range<usize>) -> [f64; 3] {
    ["x", "y", "z"].map(|axis| {
        let all = place.floats(name, &format!("events/beam_{axis}"));
        assert!(all[events.clone()].iter().all(|&own| own == all[events.start]));
        all[events.start]
    })
}

#[track_caller]
fn assert_is_the_true_one([x, y, z]: [f64; 3]) {
    assert!((x + 1.5).abs() < 0.01 && (y - 0.8).abs() < 0.01 && (z - 20.0).abs() < 4.0, "{x} {y} {z}");
}

#[test]
fn the_beam_is_measured_alike_on_any_ranks_and_with_later_inputs() {
    let place = off_axis("");
    let expected = place.reference("--summary s.json");
    let measured = beam(&place, "reference.h5", 0..200);
    assert_is_the_true_one(measured);
    assert!((place.json("s.json")["measured_beam"][0].as_f64().unwrap() - measured[0]).abs() < 1e-12);
    assert!(expected["/vertices/x"].len() <= 202 && expected["/v0s/mass"].len() <= 10);

    let ended = place.run(3, "reconstruct raw.h5 -o reco.h5 --layout tracks").ok();
    assert!(ended.stdout.contains("the beam was measured at x = -1."), "{}", ended.stdout);
    place.assert_holds("reco.h5", &expected);

    // In the later input the beam has moved, so each of its events finds its own.
    place.run(0, "simulate --detector barrel.toml --events 20 --beam 1,1,20 -o later.h5").ok();
    place.run(0, "reconstruct raw.h5 later.h5 -o both.h5 --summary s.json").ok();
    assert_eq!(beam(&place, "both.h5", 0..200), measured);
    assert_eq!(place.json("s.json")["flagged_events"]["own_beam"], 20);
    assert!(place.floats("both.h5", "vertices/x").iter().rev().take(20).all(|x| (x - 1.0).abs() < 0.15));
}

#[test]
fn the_beam_is_given_by_an_option_or_a_set_and_measured_through_a_calibration() {
    let place = off_axis("--shift 0:0.3,0,0");
    let set = |events: [u32; 2], more: &str| {
        let [first, last] = events;
        format!(
            "[[set]]\nfirst.event = {first}\nlast.event = {last}\nshifts = [{{ layer = 0, x = 0.3 }}]\n{more}\n"
        )
    };
    place.write("sets.toml", set([0, 99], "beam = [-1.5, 0.8, 20]") + &set([100, 199], ""));
    place.reference("--calibration sets.toml");
    assert_eq!(beam(&place, "reference.h5", 0..100), [-1.5, 0.8, 20.0]);
    assert_is_the_true_one(beam(&place, "reference.h5", 100..200));

    place.reference("--beam -1,2,3");
    assert_eq!(beam(&place, "reference.h5", 0..200), [-1.0, 2.0, 3.0]);
    place.run(0, "reconstruct raw.h5 -o reference.h5 --resume").fails(2, &["setting `beam`"]);
    place.run(0, "reconstruct raw.h5 -o reco.h5 --beam 50,0,0").fails(2, &["within 20 mm"]);
}

#[test]
fn the_summary_counts_the_hits_and_flags_of_all_events_kept_or_not() {
    let place = Place::with_events(100);
    let positions = edit(&place.path("raw.h5")).dataset("hits/x").unwrap();
    let mut x = positions.read_raw::<f64>().unwrap();
    [0, 1, x.len() - 1].into_iter().for_each(|hit| x[hit] += 2000.0);
    positions.write_raw(&x).unwrap();
    drop(positions);

    let all = place.reference("");
    let distinct = all["/events/track_offsets"].windows(2).map(|tracks| {
        let [first, end] = [0, 1].map(|side| all["/tracks/hit_offsets"][tracks[side] as usize] as usize);
        std::collections::BTreeSet::from_iter(&all["/track_hits/hit_id"][first..end]).len() as u64
    });
    assert!(distinct.clone().eq(all["/events/hits_on_tracks"].iter().copied()));
    let ended = place.run(2, "reconstruct raw.h5 -o reco.h5 --keep id==50 --summary s.json").ok();
    assert!(
        ended.stdout.contains("2 events with stray hits") && ended.stdout.contains("% on tracks, 3 dropped")
    );
    let summary = place.json("s.json");
    assert_eq!([&summary["hits"], &summary["hits_on_tracks"]], [x.len() as u64, distinct.sum()]);
    assert_eq!(
        [&summary["dropped_hits"], &summary["flagged_events"]["stray_hits"], &summary["failed_events"]],
        [3, 2, 0]
    );
}

#[test]
fn work_and_results_of_the_first_format_version_go_on_in_it() {
    let place = Place::new();
    let samples = checkout().join("tests/released/reconstruct-1/.");
    assert!(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(samples)
            .arg(place.path(""))
            .status()
            .unwrap()
            .success()
    );
    let old = place.datasets("finished.h5");
    place.run(0, "report finished.h5 --truth raw.h5 -o report.html").ok();
    assert!(
        place
            .run(0, "reconstruct raw.h5 -o finished.h5 --retry")
            .ok()
            .stdout
            .contains("12 events from earlier")
    );
    place.assert_holds("finished.h5", &old);

    let ended = place.run(2, "reconstruct raw.h5 -o stopped.h5 --retry").ok();
    assert!(ended.stdout.contains("7 events from earlier"), "{}", ended.stdout);
    let (mixed, saved) = (place.datasets("stopped.h5"), old["/events/track_offsets"][7] as usize);
    assert!(mixed.keys().eq(old.keys()) && mixed["/tracks/qop"][..saved] == old["/tracks/qop"][..saved]);
    assert_eq!(mixed["/events/track_offsets"], old["/events/track_offsets"]);
    assert_eq!(
        open(&place.path("stopped.h5")).attr("format_version").unwrap().read_scalar::<i64>().unwrap(),
        1
    );
}
