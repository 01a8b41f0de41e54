use spidercube_tests::{Run, checkout};

use crate::support::{Place, edit};

pub fn built_in_layout(name: &str) -> String {
    std::fs::read_to_string(checkout().join(format!("apps/reco/layouts/{name}.toml"))).unwrap()
}

#[test]
fn datasets_are_identical_on_any_ranks_threads_and_layout() {
    let place = Place::with_events(3000);
    let expected = place.reference("--residuals");
    assert_eq!(expected["/events/id"], Vec::from_iter(0..3000));
    let several = built_in_layout("farm")
        .replace("\"first\"", "\"first of each 2\"")
        .replace("\"last\"", "\"last of each 2\"");
    place.write("several.toml", several);
    let runs = [(2, ""), (5, ""), (28, ""), (32, ""), (0, "--threads 3"), (5, "--layout several.toml")];
    for (ranks, options) in runs.into_iter().chain([0, 2, 11].map(|ranks| (ranks, "--layout tracks"))) {
        place
            .run(
                ranks,
                &format!("reconstruct raw.h5 -o reco.h5 --force --residuals --summary s.json {options}"),
            )
            .ok();
        place.assert_holds("reco.h5", &expected);
        let summary = place.json("s.json");
        assert_eq!([&summary["events"], &summary["ranks"], &summary["hosts"]], [3000, ranks.max(1), 1]);
        assert_eq!(summary["tracks"], expected["/tracks/d0"].len());
    }
    place
        .command(3, "reconstruct raw.h5 -o reco.h5 --force --residuals")
        .env("SPIDERCUBE_SIMD", "scalar")
        .over_tcp()
        .run()
        .ok();
    place.assert_holds("reco.h5", &expected);
    assert_eq!(place.list("", ""), ["raw.h5", "reco.h5", "reference.h5", "s.json", "several.toml"]);
}

#[test]
fn the_file_holds_what_the_tracker_gives() {
    use spidercube_tracking::{Detector, Reconstructor, Settings, Simulator};
    let detector = Detector::built_in("cplear").unwrap();
    let events: Vec<_> = (0..300).map(|event| Simulator::new(&detector, 1).event(event).0).collect();
    let results = Reconstructor::new(&detector, Settings::default()).unwrap().reconstruct(&events);
    let file = Place::with_events(300).reference("");
    let span = |offsets: &str, row: usize| file[offsets][row] as usize..file[offsets][row + 1] as usize;
    assert!(!file["/v0s/mass"].is_empty());
    for (row, result) in results.iter().enumerate() {
        let tracks = span("/events/track_offsets", row);
        assert_eq!(tracks.len(), result.tracks.len());
        assert!(
            file["/tracks/cov"][15 * tracks.start..15 * tracks.end].iter().copied().eq(result
                .tracks
                .iter()
                .flat_map(|track| track.covariance)
                .map(f64::to_bits))
        );
        for ((track, perigee), hits) in
            tracks.clone().zip(result.tracks.iter().map(|track| track.perigee)).zip(result.track_hits())
        {
            let values = ["d0", "z0", "phi", "theta", "qop", "pt"]
                .map(|name| f64::from_bits(file[&format!("/tracks/{name}")][track]));
            assert_eq!(
                values,
                [perigee.d0, perigee.z0, perigee.phi, perigee.theta, perigee.qop, perigee.pt()]
            );
            assert_eq!([file["/tracks/event"][track], file["/tracks/event_index"][track]], [row as u64; 2]);
            assert_eq!(&file["/track_hits/hit_id"][span("/tracks/hit_offsets", track)], hits);
        }
        for (v0, pair) in span("/events/v0_offsets", row).zip(&result.v0s) {
            let sides = [file["/v0s/positive_track"][v0], file["/v0s/negative_track"][v0]];
            assert_eq!(sides, [0, 1].map(|side| tracks.start as u64 + u64::from(pair.tracks[side])));
        }
    }
}

#[test]
fn an_event_ten_times_the_size_of_both_track_tables_gets_through() {
    let place = Place::new();
    place.run(0, "simulate --detector acts-generic --events 2 -o raw.h5").ok();
    let expected = place.reference("--true-hits");
    let capacity = expected["/track_hits/hit_id"].len() / 2 * 42 / 20;
    let small =
        built_in_layout("tracks").replace("placement =", &format!("capacity = {capacity}\nplacement ="));
    for consumers in ["[\"fitter\", \"worker\"]", "[\"fitter\"]"] {
        place.write(
            "small.toml",
            small.replace("[\"fitter\", \"worker\"]", consumers).replace("each 8", "each 3"),
        );
        place.run(5, "reconstruct raw.h5 -o reco.h5 --force --true-hits --layout small.toml").ok();
        place.assert_holds("reco.h5", &expected);
    }
}

#[test]
fn keep_writes_the_matching_events_and_counts_the_rest() {
    let place = Place::with_events(500);
    let (all, pts) = (place.reference(""), place.floats("reference.h5", "tracks/pt"));
    let tracks = all["/events/track_offsets"].windows(2).map(|ends| &pts[ends[0] as usize..ends[1] as usize]);
    let wanted = (0..).zip(tracks).filter(|(_, pts)| pts.len() == 4 && pts.iter().any(|&pt| pt > 0.5));
    let wanted: Vec<u64> = wanted.map(|(id, _)| id).collect();
    assert!((10..400).contains(&wanted.len()));
    place
        .command(3, "reconstruct raw.h5 -o kept.h5 --summary s.json")
        .args(["--keep", "pt > 0.5 and ntracks == 4"])
        .run()
        .ok();
    let kept = place.datasets("kept.h5");
    assert_eq!(kept["/events/id"], wanted);
    assert!(
        kept["/tracks/event_index"].iter().copied().eq((0..4 * wanted.len() as u64).map(|track| track / 4))
    );
    assert_eq!([&place.json("s.json")["events"], &place.json("s.json")["kept_events"]], [500, wanted.len()]);
    place.run(2, "reconstruct raw.h5 -o other.h5 --keep momentum>1").fails(2, &["momentum", "ntracks"]);

    let help = place.run(0, "reconstruct --help").ok().stdout;
    let numbers = spidercube_reco::result_columns().0.iter().filter(|column| column.kind.is_comparable());
    numbers
        .filter(|column| !["due_ns", "remarks"].contains(&&column.name[..]))
        .for_each(|column| assert!(help.contains(&column.name), "{column:?}"));
}

#[test]
fn a_bad_event_is_marked_and_leaves_the_others_unchanged() {
    let place = Place::with_events(20);
    let before = place.reference("");
    edit(&place.path("raw.h5")).dataset("hits/x").unwrap().write_slice(&[f64::NAN], 0..1).unwrap();
    assert!(place.run(2, "reconstruct raw.h5 -o reco.h5").ok().stdout.contains("1 event with a position"));
    let after = place.datasets("reco.h5");
    assert!(after["/events/status"].iter().map(|&status| status != 0).eq((0..20).map(|row| row == 0)));
    assert_eq!(after["/tracks/qop"], before["/tracks/qop"][before["/events/track_offsets"][1] as usize..]);
}

#[test]
fn a_launcher_of_another_mpi_is_refused_and_help_needs_no_mpi() {
    let place = Place::with_events(1);
    let in_step = |line: &str| {
        place.command(0, line).envs([("SLURM_STEP_NUM_TASKS", "4"), ("SLURM_PROCID", "0")]).run()
    };
    in_step("reconstruct raw.h5 -o reco.h5").fails(2, &["started 4 ranks", "alone"]);
    assert!(in_step("reconstruct --help").ok().stdout.contains("--resume"));
    assert_eq!(place.list("", ""), ["raw.h5"]);
}

#[test]
fn doctor_maps_ranks_and_times_each_dimension() {
    let report = Place::new().run(5, "doctor").ok().stdout;
    for phrase in ["HDF5 1.", "MPI", "ranks: 5, hosts: 1", "   2  011", "   4  110", "2  3 and 4"] {
        assert!(report.contains(phrase), "no `{phrase}` in {report}");
    }
    let is_crowded = std::thread::available_parallelism().unwrap().get() < 5;
    assert_eq!(report.contains("no more ranks than there are cores"), is_crowded, "{report}");
}
