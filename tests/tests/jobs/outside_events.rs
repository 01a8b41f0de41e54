//! Events that ACTS and the TrackML challenge made, from the folder that `SPIDERCUBE_TEST_DATA` names.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::Path;

use spidercube_events::{ColumnReader, ResultReader, read_truth};
use spidercube_tracking::truth::judge;

use crate::support::Place;

const ACTS: &str = "import acts events --detector acts-generic --field 2 -o raw.h5 --force";
const TRACKML: &str = "import trackml events --modules data/trackml/detectors.csv -o raw.h5 --force";

/// A place with the folder as `data`, and with links in `events` to those files of a sample that are `wanted`.
fn place(sample: &str, wanted: impl Fn(&str) -> bool) -> Place {
    let data = std::env::var_os("SPIDERCUBE_TEST_DATA").expect("it is set");
    let place = Place::new();
    symlink(Path::new(&data).canonicalize().unwrap(), place.path("data")).unwrap();
    std::fs::create_dir(place.path("events")).unwrap();
    for name in place.list(&format!("data/{sample}"), "").iter().filter(|name| wanted(name)) {
        symlink(place.path(&format!("data/{sample}/{name}")), place.path(&format!("events/{name}"))).unwrap();
    }
    place
}

/// Puts a changed copy in the place of a link.
fn rewrite(place: &Place, name: &str, change: impl FnOnce(&mut Vec<String>)) {
    let mut lines = place.text(name).lines().map(str::to_owned).collect();
    change(&mut lines);
    std::fs::remove_file(place.path(name)).unwrap();
    place.write(name, lines.join("\n"));
}

/// Each found particle's row with the row of its track.
fn matches(place: &Place) -> Vec<(usize, usize)> {
    let result =
        ResultReader::of(&ColumnReader::open(&place.path("reference.h5")).unwrap()).unwrap().unwrap();
    let (mut matches, mut particles, mut tracks) = (Vec::new(), 0, 0);
    for (event, truth) in result.events().unwrap().zip(read_truth(&place.path("raw.h5")).unwrap().1) {
        let (event, truth) = (event.unwrap(), truth.unwrap());
        let verdicts =
            judge(event.tracks.iter().map(|track| &track.hit_ids[..]), &truth.hit_ids, &truth.particles);
        let found = verdicts.unwrap().into_iter().zip(tracks..);
        matches.extend(found.filter_map(|(verdict, track)| Some((particles + verdict.particle()?, track))));
        (particles, tracks) = (particles + truth.particles.len(), tracks + event.tracks.len());
    }
    matches
}

#[test]
#[cfg_attr(not(has_outside_events), ignore = "SPIDERCUBE_TEST_DATA is not set")]
fn acts_tracks_are_found_with_unit_pulls() {
    let place = place("acts/busy", |_| true);
    place.run(0, ACTS).ok();
    place.reference("");
    let matches = matches(&place);
    let [px, py, pz, charge] =
        ["px", "py", "pz", "charge"].map(|name| place.floats("raw.h5", &format!("particles/{name}")));
    let [theta, qop, cov] =
        ["theta", "qop", "cov"].map(|name| place.floats("reference.h5", &format!("tracks/{name}")));
    let found = matches.iter().map(|&(particle, _)| particle).collect::<HashSet<_>>().len();
    assert!(px.len() == 2000 && found >= 1995 && qop.len() <= found + 4, "{found} of {}", qop.len());

    let within = |is_near: &dyn Fn(f64, usize, usize) -> bool| {
        let near = matches
            .iter()
            .filter(|&&(particle, track)| is_near(px[particle].hypot(py[particle]), particle, track));
        near.count() as f64 / matches.len() as f64
    };
    let shares = [
        within(&|pt, i, j| (theta[j] - pt.atan2(pz[i])).powi(2) < cov[15 * j + 9]),
        within(&|pt, i, j| (qop[j] - charge[i] / pt.hypot(pz[i])).powi(2) < cov[15 * j + 14]),
    ];
    // The shares within one error for pull widths of 1.1 and 0.9.
    assert!(shares.iter().all(|share| (0.637..0.733).contains(share)), "{shares:?}");
    assert!((98..=102).contains(&place.floats("reference.h5", "vertices/z").len()));
}

#[test]
#[cfg_attr(not(has_outside_events), ignore = "SPIDERCUBE_TEST_DATA is not set")]
fn a_detector_made_of_acts_modules_finds_the_tracks() {
    let place = place("acts/muons", |_| true);
    let errors = "--resolution 7,8,9=0.014,0.014 --resolution 12,13,14=0.023,0.35 --resolution 0.035,3.1";
    place.run(0, &format!("import detector events/detectors.csv --field 2 {errors} -o mine.toml")).ok();
    place.run(0, &ACTS.replace("acts-generic --field 2", "mine.toml")).ok();
    place.reference("");
    let (found, tracks) = (matches(&place).len(), place.floats("reference.h5", "tracks/qop").len());
    assert!(found >= 398 && tracks <= 401, "{found} of {tracks}");
}

#[test]
#[cfg_attr(not(has_outside_events), ignore = "SPIDERCUBE_TEST_DATA is not set")]
fn acts_files_of_other_shapes_are_read_or_refused() {
    let place = place("acts/muons", |name| name.starts_with("event000000000") || name == "detectors.csv");
    place.run(0, ACTS).ok();
    let expected = place.datasets("raw.h5");
    let [hits, map] =
        ["hits", "measurement-simhit-map"].map(|stem| format!("events/event000000000-{stem}.csv"));

    // The true hits in reverse, a second one for the first measurement, and the map in another order.
    rewrite(&place, &hits, |lines| {
        lines[1..].reverse();
        lines.push(lines.last().unwrap().clone());
    });
    rewrite(&place, &map, |lines| {
        let count = lines.len() - 1;
        lines.truncate(1);
        lines.extend(
            (0..count).rev().map(|id| format!("{id},{}", count - 1 - id)).chain([format!("0,{count}")]),
        );
    });
    place.run(0, ACTS).ok();
    place.assert_holds("raw.h5", &expected);

    rewrite(&place, &map, |lines| lines.push("0,9999".into()));
    place.run(0, ACTS).fails(2, &["simhit-map.csv: line", "no true hit 9999"]);
    std::fs::remove_file(place.path(&map)).unwrap();
    assert!(place.run(0, ACTS).ok().stderr.contains("no truth was imported"));
    assert_eq!(place.datasets("raw.h5")["/hits/x"], expected["/hits/x"]);

    place.run(0, &ACTS.replace("--field 2", "")).fails(2, &["--field"]);
    place.run(0, &ACTS.replace("acts-generic", "cplear")).fails(2, &["detectors.csv", "not the detector"]);
    rewrite(&place, "events/detectors.csv", |lines| lines.truncate(9000));
    place.run(0, ACTS).fails(2, &["not the detector 'acts-generic', which has 18728 modules"]);
}

#[test]
#[cfg_attr(not(has_outside_events), ignore = "SPIDERCUBE_TEST_DATA is not set")]
fn a_trackml_event_becomes_a_submission() {
    let place = place("trackml/small", |_| true);
    place.run(0, TRACKML).ok();
    let (raw, reco, matches) = (place.datasets("raw.h5"), place.reference(""), matches(&place));
    let scored = raw["/particles/hit_offsets"].windows(2).filter(|ends| ends[1] - ends[0] >= 4).count();
    assert!(matches.len() * 10 >= scored * 9 && matches.len() * 100 >= reco["/tracks/qop"].len() * 98);

    place.run(0, "submission reference.h5 --raw raw.h5 -o submission.csv").ok();
    let text = place.text("submission.csv");
    let rows: Vec<Vec<u64>> =
        text.lines().skip(1).map(|row| row.split(',').map(|id| id.parse().unwrap()).collect()).collect();
    assert!(text.starts_with("event_id,hit_id,track_id\n") && rows.iter().all(|row| row[0] == 1));
    assert!(rows.iter().map(|row| &row[1]).eq(&raw["/hits/id"]));
    let on = |wanted: fn(u64) -> bool| {
        rows.iter().filter(|row| wanted(row[2])).map(|row| row[1]).collect::<HashSet<_>>()
    };
    let listed = &reco["/track_hits/hit_id"];
    assert_eq!(on(|track| track > 0), listed.iter().copied().collect());
    assert_eq!(
        on(|track| track == 1),
        listed[..reco["/tracks/hit_offsets"][1] as usize].iter().copied().collect()
    );

    place.run(0, "submission raw.h5 --raw raw.h5 -o other.csv").fails(2, &["no result"]);
    place.run(0, "simulate --detector cplear --events 1 -o other.h5").ok();
    place.run(0, "submission reference.h5 --raw other.h5 -o other.csv").fails(2, &["not the result of"]);
    assert_eq!(place.list("", ".csv"), ["submission.csv"]);
    let foreign_modules = TRACKML.replace("trackml/detectors", "acts/busy/detectors");
    place.run(0, &foreign_modules).fails(2, &["hits.csv.gz: line", "the challenge's own file"]);
}

#[test]
#[cfg_attr(not(has_outside_events), ignore = "SPIDERCUBE_TEST_DATA is not set")]
fn a_full_trackml_event_is_the_same_on_two_threads() {
    let place = place("trackml/full", |_| true);
    assert!(place.run(0, TRACKML).ok().stderr.contains("no truth was imported"));
    let expected = place.reference("--threads 1");
    let (tracks, hits) = (expected["/tracks/qop"].len(), expected["/track_hits/hit_id"].len());
    // Over 9,000 of its particles leave four hits, and the pixels alone give about six.
    assert!((8300..9300).contains(&tracks) && hits > 11 * tracks, "{tracks} tracks, {hits} hits");
    assert!(place.reference("--threads 2") == expected);
}
