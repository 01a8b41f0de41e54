use rustix::process::Signal;
use spidercube_durable::{Finished, Inspection};
use spidercube_tests::histogram;

use crate::support::{Place, signal};

/// Asserts that a result has the rows of these seeds, and their exact sums rounded once.
#[track_caller]
pub fn assert_sums(place: &Place, name: &str, seeds: impl Iterator<Item = u64>, bins: usize) {
    const UNIT: f64 = 1.0 / (1_u64 << 60) as f64;
    let (result, seeds, mut exact) =
        (Finished::open(place.path(name)).unwrap(), Vec::from_iter(seeds), vec![0_i128; bins]);
    for &seed in &seeds {
        exact.iter_mut().zip(histogram(seed, bins)).for_each(|(sum, weight)| *sum += (weight / UNIT) as i128);
    }
    let mut found = result.numbers::<u64>("seed").unwrap();
    assert!(result.numbers::<u64>("key").unwrap().is_sorted());
    found.sort_unstable();
    assert!(found == seeds, "{name} has {} rows", found.len());
    assert_eq!(result.numbers::<u64>("count").unwrap(), [seeds.len() as u64]);
    assert_eq!([result.shape("count"), result.shape("weights")], [Some(&[][..]), Some(&[2, bins / 2])]);
    assert_eq!(
        result.numbers::<f64>("weights").unwrap(),
        Vec::from_iter(exact.iter().map(|&sum| sum as f64 * UNIT))
    );
}

#[test]
fn a_sum_of_histograms_has_the_same_bits_on_any_ranks() {
    let place = Place::new();
    for (ranks, writers) in [(0, "last"), (5, "all"), (32, "0,9,31")] {
        place
            .run(ranks, &format!("farm-histograms out={ranks}.h5 tasks=100000 bins=50 writers={writers}"))
            .ok();
        assert_sums(&place, &format!("{ranks}.h5"), 0..100_000, 50);
    }
}

#[test]
fn a_sum_survives_kills_and_takes_space_once() {
    const BINS: usize = 200;
    let (place, mut saved) = (Place::new(), 0);
    let line = format!("farm-histograms tasks=100000 bins={BINS} writers=all");
    for (ranks, victim) in [(3, 0), (2, 1), (3, 2)] {
        let mut job = place.start(place.command(ranks, &format!("{line} us=500")));
        let pid = job.pids("out.h5")[victim];
        saved =
            job.until(|| Some(Inspection::of(&place.path("out.h5")).ok()??.saved).filter(|&now| now > saved));
        signal(pid, Signal::KILL);
        assert_ne!(job.end().status, 0);
        let size =
            |name: &String| place.path(&format!("out.h5.work/{name}")).metadata().unwrap().len() as usize;
        let (sums, segments) = (place.list("out.h5.work", ".sums"), place.list("out.h5.work", ".segment"));
        assert!(sums.len() <= ranks as usize && sums.iter().all(|name| size(name) < 5 * 8 * BINS));
        assert!(segments.iter().map(size).sum::<usize>() < 100_000 * 40);
    }
    place.run(2, &format!("{line} log=log")).ok();
    assert!(place.text("log").lines().count() < 100_000);
    assert_sums(&place, "out.h5", 0..100_000, BINS);
}

#[test]
fn a_task_that_fails_adds_nothing_until_a_retry() {
    let place = Place::new();
    place.run(2, "farm-histograms bad=7").fails(3, &["row 7"]);
    assert_sums(&place, "out.h5", (0..100).filter(|&seed| seed != 7), 2);
    place.run(2, "farm-histograms retry=true").ok();
    assert_sums(&place, "out.h5", 0..100, 2);
}
