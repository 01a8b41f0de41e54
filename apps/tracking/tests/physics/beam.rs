//! A beam that is not at the origin.

use spidercube_tracking::{
    BeamSurvey, Calibration, Detector, RawEvent, Reconstructor, Settings, Simulator, event_flags,
};

use crate::support::*;

const CENTRE: [f64; 3] = [1.6, -1.2, 30.0];

fn detector() -> Detector {
    five_barrels("[0.02, 0.05]", "").unwrap()
}

fn simulator(detector: &Detector, centre: [f64; 3]) -> Simulator {
    Simulator::new(detector, 7)
        .miscalibrated(&Calibration { beam: Some(centre), ..Calibration::default() })
        .unwrap()
}

fn events(simulator: &Simulator, count: u64) -> Vec<RawEvent> {
    (0..count).map(|id| simulator.event(id).0).collect()
}

fn nominal(detector: &Detector) -> Reconstructor {
    Reconstructor::new(detector, Settings::default()).unwrap()
}

/// Nearly every event has its one vertex, with pulls of this width, and nearly none has a displaced pair.
#[track_caller]
fn assert_right_vertices(sample: &Sample, widths: std::ops::Range<f64>) {
    let single = Vec::from_iter(sample.0.iter().filter(|case| case.result.vertices.len() == 1));
    let pairs: usize = sample.0.iter().map(|case| case.result.v0s.len()).sum();
    assert!(
        single.len() * 100 >= sample.0.len() * 98 && pairs * 20 < sample.0.len(),
        "{} {pairs}",
        single.len()
    );
    for (axis, variance) in [0, 2, 5].into_iter().enumerate() {
        let pull = |case: &&Case| {
            let vertex = case.result.vertices[0];
            (vertex.position[axis] - case.particles[0].vertex[axis]) / vertex.covariance[variance].sqrt()
        };
        let (centre, width) = centre_and_width(single.iter().map(pull).collect());
        assert!(
            centre.abs() < 0.15 && widths.contains(&width),
            "axis {axis}: centre {centre}, width {width}"
        );
    }
}

#[test]
fn a_survey_finds_the_beam_in_any_detector() {
    let detectors = [
        (detector(), 100, 0.01),
        (built_in("cplear", |_| {}), 500, 0.15),
        (built_in("acts-generic", |_| {}), 5, 0.01),
        (built_in("trackml", |gun| gun.vertices = 100), 1, 0.01),
    ];
    for (detector, count, tolerance) in detectors {
        let centre = [CENTRE[0], CENTRE[1], -70.0];
        let found =
            BeamSurvey::of(&nominal(&detector), &events(&simulator(&detector, centre), count)).unwrap();
        let misses = [0, 1, 2].map(|axis| (found.centre[axis] - centre[axis]).abs());
        assert!(
            misses[0].max(misses[1]) < (4.0 * found.error).min(tolerance) && misses[2] < 25.0,
            "{}: {found:?}",
            detector.name()
        );
        assert_eq!(BeamSurvey::of(&nominal(&detector), &events(&Simulator::new(&detector, 7), count)), None);
    }
}

#[test]
fn a_measured_or_given_beam_gives_right_tracks_and_vertices() {
    let (detector, simulator) = (detector(), simulator(&detector(), CENTRE));
    let measured =
        nominal(&detector).with_beam(BeamSurvey::of(&nominal(&detector), &events(&simulator, 1000)));
    let calibration = Calibration { beam: Some(CENTRE), ..Calibration::default() };
    let given =
        [nominal(&detector.with_beam(CENTRE).unwrap()), nominal(&detector).calibrated(&calibration).unwrap()];
    // A calibration that names no beam keeps the measured one.
    for reconstructor in given.into_iter().chain([measured.calibrated(&Calibration::default()).unwrap()]) {
        let sample = Sample::of(&simulator, &reconstructor, 1000);
        sample.assert_finds(0.998, 0.001);
        assert_right_vertices(&sample, 0.9..1.1);
        assert!(sample.0.iter().all(|case| case.result.remarks.flags == 0));
    }
}

#[test]
fn an_event_far_from_the_assumed_beam_gets_its_own_unless_the_centre_is_given() {
    let (detector, simulator) = (detector(), simulator(&detector(), [0.5, -0.3, 0.0]));
    let sample = Sample::of(&simulator, &nominal(&detector), 1000);
    assert_right_vertices(&sample, 0.85..1.2);
    assert!(sample.0.iter().filter(|case| case.result.remarks.flags == event_flags::OWN_BEAM).count() > 980);
    let told = Sample::of(&simulator, &nominal(&detector.with_beam([0.0; 3]).unwrap()), 10);
    assert!(told.0.iter().all(|case| case.result.beam == [0.0; 3] && case.result.remarks.flags == 0));
}

#[test]
fn a_survey_is_of_the_first_events_however_they_are_handed_over() {
    let (reconstructor, events) = (nominal(&detector()), events(&simulator(&detector(), CENTRE), 600));
    let mut survey = BeamSurvey::default();
    events.chunks(7).for_each(|few| survey.add(&reconstructor, few));
    assert!(survey.is_complete() && survey.position(&reconstructor).is_some());
    assert_eq!(survey.position(&reconstructor), BeamSurvey::of(&reconstructor, &events[..520]));
}
