//! A result depends on its event alone, bit for bit.

use spidercube_tracking::{
    Detector, FittedTrack, InstructionSet, RawEvent, RawTrack, RecoEvent, Reconstructor, Remarks, Settings,
    Simulator,
};

use crate::support::{built_in, manual_example, wire_chamber};

fn samples() -> impl Iterator<Item = (Detector, Settings, Vec<RawEvent>)> {
    let samples = [
        (built_in("cplear", |_| {}), 150),
        (built_in("acts-generic", |gun| gun.noise = 0.2), 2),
        (built_in("trackml", |gun| gun.vertices = 20), 1),
        (Detector::from_toml(manual_example()).unwrap(), 10),
        (wire_chamber(), 10),
        (built_in("acts-generic", |gun| gun.vertices = 2).with_beam([1.0, -2.0, 30.0]).unwrap(), 2),
    ];
    samples.into_iter().flat_map(|(detector, count)| {
        let simulator = Simulator::new(&detector, 2);
        let events: Vec<_> = (0..count).map(|id| simulator.event(id).0).collect();
        let settings =
            |true_hits| Settings { true_hits, residuals: true, mass: "pion,electron".parse().unwrap() };
        [false, true].map(|true_hits| (detector.clone(), settings(true_hits), events.clone()))
    })
}

/// The text of a float tells −0 from 0, which `==` does not.
#[track_caller]
fn assert_same(found: &[RecoEvent], expected: &[RecoEvent], what: &str) {
    assert!(expected.iter().any(|event| !event.tracks.is_empty()));
    assert!(format!("{found:?}") == format!("{expected:?}"), "{what} changes the results");
}

#[test]
fn instruction_sets_threads_and_batches_change_nothing() {
    for (detector, settings, mut events) in samples() {
        let with = |set| Reconstructor::with_instruction_set(&detector, settings, set);
        let expected = with(InstructionSet::SCALAR).reconstruct(&events);
        for set in InstructionSet::available().into_iter().skip(1) {
            assert_same(&with(set).reconstruct(&events), &expected, set.name());
        }
        let widest = Reconstructor::new(&detector, settings).unwrap();
        for threads in [2, 5] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            assert_same(&pool.install(|| widest.reconstruct(&events)), &expected, "a pool of threads");
        }
        events.reverse();
        let mut in_threes: Vec<_> = events.chunks(3).flat_map(|batch| widest.reconstruct(batch)).collect();
        in_threes.reverse();
        assert_same(&in_threes, &expected, "another batch");
    }
}

#[test]
fn tracks_that_travel_to_their_fit_give_the_same() {
    for (detector, settings, events) in samples() {
        let worker = Reconstructor::new(&detector, settings).unwrap();
        let fitter =
            Reconstructor::new(&Detector::from_bytes(&detector.to_bytes()).unwrap(), settings).unwrap();
        let result = |(event, (remarks, tracks)): (&RawEvent, (Remarks, Vec<RawTrack>))| {
            let (mut there, mut back) = (Vec::new(), Vec::new());
            tracks.iter().for_each(|track| track.write_to(&mut there));
            let (mut there, mut fitted) = (&there[..], Vec::new());
            let tracks: Vec<_> = std::iter::from_fn(|| RawTrack::read_from(&mut there)).collect();
            tracks.chunks(5).flat_map(|few| fitter.fit(few)).for_each(|track| track.write_to(&mut back));
            let mut back = &back[..];
            fitted.extend(std::iter::from_fn(|| FittedTrack::read_from(&mut back)));
            worker.assemble(event, remarks, &fitted)
        };
        let in_steps: Vec<_> = events.iter().zip(worker.find(&events)).map(result).collect();
        assert_same(&in_steps, &worker.reconstruct(&events), "taking three steps");
    }
}
