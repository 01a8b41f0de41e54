//! The examples under a real launcher.

use spidercube_tests::{Run, checkout, on_ranks};

#[test]
fn the_farm_counts_the_primes_below_a_million() {
    for ranks in [0, 5] {
        let farm =
            on_ranks(ranks, env!("CARGO_BIN_EXE_farm")).arg(checkout().join("apps/examples/farm.toml")).run();
        assert_eq!(farm.ok().stdout, "78498 primes\n");
    }
}

#[test]
fn the_catalogue_answers_from_a_result_and_from_its_own_save() {
    type ValueOfRow = fn(f64) -> f64;
    const EVENTS: usize = 300;
    let folder = tempfile::tempdir().unwrap();
    let (result, saved) = (folder.path().join("reco.h5"), folder.path().join("facts"));
    let file = hdf5::File::create(&result).unwrap();
    // Event n has id 1000 + n, and tracks 2n and 2n + 1. Track t has a momentum of t + 1.
    let columns: [(&str, usize, ValueOfRow); 10] = [
        ("events/id", EVENTS, |event| 1000.0 + event),
        ("tracks/event_index", 2 * EVENTS, |track| (track / 2.0).floor()),
        ("tracks/qop", 2 * EVENTS, |track| -1.0 / (track + 1.0)),
        ("tracks/pt", 2 * EVENTS, |track| track / 2.0),
        ("tracks/eta", 2 * EVENTS, |_| 0.25),
        ("tracks/charge", 2 * EVENTS, |_| -1.0),
        ("vertices/event_index", 0, |_| 0.0),
        ("vertices/z", 0, |_| 0.0),
        ("v0s/event_index", 1, |_| 200.0),
        ("v0s/mass", 1, |_| 0.497),
    ];
    for (name, rows, value) in columns {
        let values: Vec<f64> = (0..rows).map(|row| value(row as f64)).collect();
        file.new_dataset_builder().with_data(&values).create(name).unwrap();
    }
    file.close().unwrap();

    let ask = |ranks, source| {
        let mut catalogue = on_ranks(ranks, env!("CARGO_BIN_EXE_catalogue"));
        catalogue.arg(source).args(["p=18.5..21.5", "mass=0.49..0.5", "id=5", "id=1000"]);
        catalogue
    };
    let answers = ask(4, &result).arg("--save").arg(&saved).run().ok().stdout;
    let expected = "\
p from 18.5 to 21.5: 2 events
  event 9 is known as id 1009
  event 10 is known as id 1010
mass from 0.49 to 0.5: 1 events
  event 200 is known as id 1200
id 5: 0 facts
id 1000: 16 facts
  event 0 has track 0
  event 0 has track 1
  event 0 is known as id 1000
  event 0 is of category event
  track 0 belongs to event 0
  track 0 has charge -1
  track 0 has eta 0.25
  track 0 is of category track
  track 0 has p 1
  track 0 has pt 0
";
    assert!(answers.starts_with(expected) && answers.ends_with("track 1 has pt 0.5\n"), "{answers}");
    assert_eq!(ask(3, &saved).run().ok().stdout, answers);
}
