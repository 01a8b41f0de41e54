//! Each particle gives one track.

use std::f64::consts::PI;

use spidercube_tracking::{Detector, Launch, RawEvent, Settings, Simulator, Species, event_flags};

use crate::support::*;

const RADII: [f64; 7] = [40.0, 80.0, 120.0, 170.0, 230.0, 300.0, 380.0];

fn barrel() -> Detector {
    Detector::from_toml(&format!(
        "format_version = 1\nname = 'barrel'\nfield.bz = 2\nbeam = {{ sigma_xy = 0.02, sigma_z = 20 }}
        [[layer]]\nshape = 'cylinder'\nr = {RADII:?}\nz = [-1500, 1500]\nresolution = [0.02, 0.05]\nthickness = 0.3"
    ))
    .unwrap()
}

/// Adds the hits of a particle from the origin that loops for so many half turns. At each apex and each
/// return to the axis it loses 1% of its momentum and is deflected by 10 mrad.
fn add_looper(event: &mut RawEvent, mut radius: f64, mut phi: f64, slope: f64, half_turns: usize) {
    let mut start = [0.0; 3];
    for _ in 0..half_turns {
        let at = |path: f64| {
            let turned = phi + path / radius;
            let [x, y, z] = start;
            [
                x + radius * (turned.sin() - phi.sin()),
                y - radius * (turned.cos() - phi.cos()),
                z + slope * path,
            ]
        };
        let length = PI * radius.abs();
        for (r, layer) in RADII.into_iter().zip(0..) {
            let is_outside = |path: f64| at(path)[0].hypot(at(path)[1]) > r;
            let mut ends = [0.0, length];
            for _ in 0..60 {
                let middle = 0.5 * (ends[0] + ends[1]);
                ends[usize::from(is_outside(middle) != is_outside(0.0))] = middle;
            }
            event.push_hit(event.hit_count() as u64, layer, 0, at(ends[0]));
        }
        (start, phi, radius) = (at(length), phi + PI + 0.01, 0.99 * radius);
    }
}

#[test]
fn the_later_legs_of_loopers_are_dropped() {
    for half_turns in 2..=5 {
        let mut event = RawEvent::default();
        add_looper(&mut event, 260.0, 0.3, 0.15, half_turns);
        let second = event.hit_count() as u64;
        add_looper(&mut event, -300.0, 2.0, -0.2, half_turns);
        let [found, as_given] = [Settings::default(), true_hits()].map(|settings| {
            let mut event = event.clone();
            event.true_hits = (0..event.hit_count() as u32).collect();
            event.true_hit_counts = vec![7; 2 * half_turns];
            reconstruct(&barrel(), settings, &[event]).remove(0)
        });
        let mut lists = Vec::from_iter(found.track_hits());
        lists.sort();
        assert_eq!(
            lists,
            [Vec::from_iter(0..7), Vec::from_iter(second..second + 7)],
            "{half_turns} half turns"
        );
        assert_eq!(as_given.tracks.len(), 2 * half_turns);
    }
}

#[test]
fn particles_that_fly_back_to_back_both_stay() {
    for (pt, pz) in [(0.15, 0.0), (0.15, 0.03), (3.0, 1.0)] {
        let launch = |sign: f64| Launch {
            species: Species::PION,
            charge: sign,
            vertex: [0.0; 3],
            momentum: [sign * pt, 0.0, sign * pz],
            parent_pdg: 0,
        };
        let (event, _) = Simulator::new(&barrel(), 1).event_of(0, &[launch(1.0), launch(-1.0)]);
        assert_eq!(reconstruct(&barrel(), Settings::default(), &[event])[0].tracks.len(), 2, "{pt} {pz}");
    }
}

/// The event with each hit again, moved along z.
fn doubled(event: &RawEvent, dz: f64) -> RawEvent {
    let mut twice = event.clone();
    for (hit, &[x, y, z]) in event.positions.as_chunks().0.iter().enumerate() {
        twice.push_hit(twice.hit_count() as u64, event.layers[hit], event.modules[hit], [x, y, z + dz]);
    }
    twice
}

#[test]
fn repeated_hits_are_dropped_and_counted() {
    for detector in [
        barrel(),
        built_in("cplear", |_| {}),
        built_in("acts-generic", |gun| gun.vertices = 1),
        wire_chamber(),
    ] {
        for event in (0..10).map(|id| Simulator::new(&detector, 1).event(id).0) {
            let [once, twice] =
                &reconstruct(&detector, Settings::default(), &[event.clone(), doubled(&event, 0.0)])[..]
            else {
                unreachable!()
            };
            assert_eq!(twice.tracks.len(), once.tracks.len(), "{}", detector.name());
            assert_eq!(
                (twice.remarks.flags, twice.remarks.dropped_hits),
                (event_flags::REPEATED_HITS, event.hit_count() as u32)
            );
        }
    }
}

#[test]
fn hits_that_are_split_in_two_give_no_second_track() {
    let events = Vec::from_iter((0..50).map(|id| doubled(&Simulator::new(&barrel(), 1).event(id).0, 0.04)));
    let tracks: usize =
        reconstruct(&barrel(), Settings::default(), &events).iter().map(|event| event.tracks.len()).sum();
    assert!((498..=502).contains(&tracks), "{tracks} tracks of 500 particles");
}
