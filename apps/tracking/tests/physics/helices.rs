//! Hits on exact helices, in a detector without material.

use std::f64::consts::{FRAC_PI_2, PI};

use spidercube_tracking::{Detector, Perigee, RawEvent, RecoEvent, Settings, flags};

use crate::support::{RADIUS, reconstruct, true_hits, wrapped};

const RADII: [f64; 8] = [100.0, 150.0, 220.0, 300.0, 380.0, 440.0, 520.0, 600.0];

fn detector(tesla: f64, error: f64) -> Detector {
    let layers =
        format!("shape = 'cylinder', r = {RADII:?}, z = [-2000, 2000], resolution = [{error}, {error}]");
    let text = format!(
        "format_version = 1\nname = 'empty'\nfield.bz = {tesla}\nlayer = [{{ {layers}, thickness = 0 }}]"
    );
    Detector::from_toml(&text).unwrap()
}

/// A track from the origin. It turns anticlockwise if `radius` is positive.
fn helix(radius: f64, phi: f64, slope: f64) -> RawEvent {
    let mut event = RawEvent::default();
    for (r, layer) in RADII.into_iter().zip(0..).filter(|(r, _)| *r < 2.0 * radius.abs()) {
        let half_turn = (0.5 * r / radius).asin();
        let path = if radius.is_finite() { 2.0 * radius * half_turn } else { r };
        let (sin, cos) = (phi + half_turn).sin_cos();
        let hit = event.push_hit(layer.into(), layer, 0, [r * cos, r * sin, slope * path]);
        event.true_hits.push(hit);
    }
    event.true_hit_counts = vec![event.hit_count() as u32];
    event
}

/// The event's one track, which the finder must agree on.
#[track_caller]
fn track(detector: &Detector, event: RawEvent) -> (Perigee, RecoEvent) {
    let events = [event];
    let [fitted, found] =
        [true_hits(), Settings::default()].map(|how| reconstruct(detector, how, &events).remove(0));
    assert_eq!((fitted.tracks.len(), &fitted.hit_ids), (1, &events[0].hit_ids));
    assert_eq!(found, fitted);
    let perigee = fitted.tracks[0].perigee;
    (perigee, fitted)
}

#[test]
fn a_circle_gives_its_momentum_and_charge_in_either_field() {
    for (tesla, radius, charge) in
        [(0.44, -3790.5, 1), (0.44, 3790.5, -1), (-0.44, -3790.5, -1), (-0.44, 3790.5, 1)]
    {
        let event = helix(radius, 0.0, 0.5);
        // A positive particle that leaves along +x in a field along +z bends towards −y.
        assert_eq!(event.positions[1] < 0.0, f64::from(charge) * tesla > 0.0);
        let (perigee, result) = track(&detector(tesla, 0.1), event);
        assert!((perigee.pt() - 0.5).abs() < 1e-5, "{perigee:?}");
        assert!((perigee.theta - (FRAC_PI_2 - 0.5f64.atan())).abs() < 1e-6);
        assert!(perigee.d0.abs() + perigee.z0.abs() + perigee.phi.abs() < 1e-4);
        assert_eq!((perigee.charge(), result.tracks[0].ndf, result.tracks[0].flags), (charge, 11, 0));
        assert!(result.tracks[0].chi2 < 1e-4);
    }
}

#[test]
fn d0_is_positive_to_the_left_of_the_axis() {
    let mut event = helix(f64::INFINITY, 0.0, 0.0);
    for (point, r) in event.positions.chunks_mut(3).zip(RADII) {
        point.copy_from_slice(&[(r * r - 4.0).sqrt(), 2.0, 7.0]);
    }
    let (perigee, _) = track(&detector(0.44, 0.1), event);
    assert!((perigee.d0 - 2.0).abs() + (perigee.z0 - 7.0).abs() < 1e-4, "{perigee:?}");
}

#[test]
fn the_seam_in_azimuth_leaves_no_mark() {
    for (radius, offset) in [(900.0, -1e-4), (-900.0, -1e-4), (900.0, 1e-4), (900.0, 0.0)] {
        let [(near, a), (far, b)] =
            [offset, PI + offset].map(|phi| track(&detector(0.44, 0.1), helix(radius, phi, 1.0)));
        assert!(far.phi > -PI && far.phi <= PI && wrapped(far.phi - near.phi - PI).abs() < 1e-8);
        assert!((far.qop - near.qop).abs() < 1e-8);
        assert!((0..5).all(|i| (a.tracks[0].variances()[i] / b.tracks[0].variances()[i] - 1.0).abs() < 1e-6));
    }
}

#[test]
fn errors_are_those_of_a_least_squares_fit() {
    let (_, result) = track(&detector(0.44, 0.01), helix(1e7, 1.0, 0.0));
    let sum = |power| RADII.iter().map(|r| r.powi(power)).sum::<f64>();
    let [s0, s1, s2, s3, s4] = [0, 1, 2, 3, 4].map(sum);
    // A line in z, and a parabola across.
    let line = s0 * s2 - s1 * s1;
    let parabola = s0 * (s2 * s4 - s3 * s3) - s1 * (s1 * s4 - s2 * s3) + s2 * (s1 * s3 - s2 * s2);
    let expected = [
        (s2 * s4 - s3 * s3) / parabola,
        s2 / line,
        (s0 * s4 - s2 * s2) / parabola,
        s0 / line,
        line / parabola * (2.0 * RADIUS / 0.44).powi(2),
    ];
    for (variance, expected) in result.tracks[0].variances().into_iter().zip(expected) {
        assert!((variance / (1e-4 * expected) - 1.0).abs() < 1e-3, "{variance} for {expected}");
    }
}

#[test]
fn a_straight_track_has_no_momentum_and_no_nan() {
    for tesla in [0.44, 0.0] {
        let (perigee, result) = track(&detector(tesla, 0.1), helix(f64::INFINITY, 2.0, -1.0));
        assert_eq!(result.tracks[0].flags, flags::MOMENTUM_UNMEASURED);
        assert!(perigee.to_array().iter().chain(&result.tracks[0].covariance).all(|x| x.is_finite()));
        assert!((perigee.phi - 2.0).abs() < 1e-8 && perigee.pt() > 1e4 && perigee.pt().is_finite());
    }
}

#[test]
fn a_track_that_turns_back_ends_there() {
    let (perigee, result) = track(&detector(0.44, 0.1), helix(0.03 * RADIUS / 0.44, 0.3, 0.2));
    assert_eq!(result.hit_counts, [6]);
    assert!((perigee.pt() - 0.03).abs() < 1e-6, "{perigee:?}");
}

#[test]
fn an_outlier_is_dropped_and_residuals_leave_their_own_hit_out() {
    let (mut event, detector) = (helix(2000.0, 0.0, 0.0), detector(0.44, 0.1));
    event.positions[3 * 4 + 2] = 0.3;
    let result =
        reconstruct(&detector, Settings { residuals: true, ..true_hits() }, &[event.clone()]).remove(0);
    let [_, v, _, error] = result.residuals[4];
    assert!((v - 0.3).abs() < 1e-4 && (0.1..0.12).contains(&error), "{v} ± {error}");

    event.positions[3 * 4 + 2] = 3.0;
    let result = reconstruct(&detector, true_hits(), &[event]).remove(0);
    assert_eq!(result.hit_ids, [0, 1, 2, 3, 5, 6, 7]);
    assert!(result.tracks[0].perigee.z0.abs() < 1e-6);
}
