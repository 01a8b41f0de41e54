//! Each stage of the finder by itself, on simulated events whose truth is known.

use std::f64::consts::TAU;

use super::candidate::{Candidate, Candidates};
use super::ckf::route::{Route, Routes};
use super::ckf::start::Start;
use super::ckf::track::TrackState;
use super::ckf::window::{Shell, Window};
use super::queue::Queue;
use super::*;
use crate::hit::HitMaker;
use crate::kalman::propagation::{Surface, propagate_fully};
use crate::kalman::state::{Covariance, D, State, Track, Z};
use crate::kalman::update::{Innovation, projection, update};
use crate::simd::{Column, Lanewise, Real, SINGLE_LANES, Single};
use crate::{Detector, InstructionSet, Particle, Simulator, Species, event_flags};

const TESLA: f64 = 2.0;

/// Barrels without material, which every particle crosses.
fn event(particles: u32, noise: f64) -> (Finder, Vec<Hit>, Vec<Particle>) {
    let detector = Detector::from_toml(&format!(
        "format_version = 1\nname = 'empty'\nfield.bz = {TESLA}\nbeam = {{ sigma_xy = 0.02, sigma_z = 20 }}
        simulation = {{ particles = {particles}, noise = {noise} }}
        [[layer]]\nshape = 'cylinder'\nr = [40, 80, 130, 200, 300, 400]\nz = [-700, 700]
        resolution = [0.02, 0.05]\nthickness = 0"
    ))
    .unwrap();
    let (raw, particles) = Simulator::new(&detector, 1).event(0);
    let (hits, beam) = (HitMaker::new(&detector).hits(&raw).unwrap(), detector.beam());
    let filter = Filter { detector, species: Species::PION, instruction_set: InstructionSet::SCALAR };
    (Finder::new(filter, beam, Purpose::AllTracks), hits, particles)
}

fn indexed(finder: &Finder, events: &[&[Hit]]) -> (HitIndex, SpacePoints) {
    let index = HitIndex::new(events, finder.layers(), InstructionSet::SCALAR);
    let points = SpacePoints::new(finder, events, &index, &vec![true; finder.strategy.stations.len()]);
    (index, points)
}

/// A particle on a layer's shell, with errors of a few mm.
fn on_layer(finder: &Finder, particle: &Particle, layer: usize) -> TrackState<f64> {
    let (surface, field) = (Surface::of(&finder.layers()[layer].shell), finder.filter.detector.field());
    let (state, _) = propagate_fully(&start_of(particle), &surface, field).unwrap();
    let covariance = Covariance::from_errors([1.0, 6.0, 0.01, 0.01, 0.1]);
    TrackState { state, covariance, directed_pt: 1.0, bending: -BENDING * TESLA }
}

fn in_precision<C: Column + Copy, R: Real>(track: &TrackState<C>, zero: R) -> TrackState<R> {
    let ([directed_pt, bending], state) =
        ([track.directed_pt, track.bending].read(zero, 0), track.state.read(zero, 0));
    TrackState { state, covariance: track.covariance.read(zero, 0), directed_pt, bending }
}

fn start_of(particle: &Particle) -> State<f64> {
    let [px, py, pz] = particle.momentum;
    let pt = px.hypot(py);
    State {
        position: particle.vertex,
        direction: [px / pt, py / pt],
        slope: pz / pt,
        kappa: particle.charge / pt,
    }
}

#[test]
fn the_index_holds_each_hit_once_under_its_event_and_layer_and_drops_repeats() {
    let (finder, mut hits, _) = event(300, 1.0);
    let few = hits[..40].to_vec();
    hits.extend([hits[7], hits[7], hits[500]]);
    let events = [&hits[..], &[], &few];
    let (index, points) = indexed(&finder, &events);
    for (event, hits) in events.iter().enumerate() {
        let mut numbers = Vec::new();
        for layer in 0..finder.layers().len() {
            for place in index.places(event, layer) {
                let hit = &hits[index.tags[place].number as usize];
                assert_eq!(usize::from(hit.layer), layer);
                assert!((f64::from(index.phi[place]) - hit.point()[1].atan2(hit.point()[0])).abs() < 2e-6);
                numbers.push(index.tags[place].number);
            }
        }
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..hits.len() as u32));
    }
    let remarks = index.events[0].remarks();
    assert_eq!((remarks.dropped_hits, remarks.flags), (3, event_flags::REPEATED_HITS));
    let count =
        |event| (0..6).map(|station| points.grid.row(points.row(event, station)).len()).sum::<usize>();
    assert_eq!([0, 1, 2].map(count), [hits.len() - 3, 0, 40]);
}

#[test]
fn space_points_know_the_density_of_free_hits_and_leave_with_their_hits() {
    let (finder, hits, _) = event(50, 0.0);
    let (mut index, mut points) = indexed(&finder, &[&hits]);
    let mut taken = Default::default();
    index.take(0, index.places(0, 0).take(20).map(|place| place as u32), &mut taken);
    index.weigh_used(&taken);
    points.drop_used(&index);
    assert_eq!(points.points.len(), hits.len() - 20);
    // 30 are left on a cylinder of 40 mm by 1400 mm, and one more is always expected.
    let innermost = &points.points[points.grid.row(0)];
    assert_eq!(innermost.len(), 30);
    assert!(
        innermost.iter().all(|point| (f64::from(point.octet[7]) * TAU * 40.0 * 1400.0 - 31.0).abs() < 0.01)
    );
}

#[test]
fn each_particle_has_a_seed_with_its_helix_and_chance_gives_few() {
    let (finder, hits, particles) = event(300, 0.0);
    let (index, points) = indexed(&finder, &[&hits]);
    let seeds = finder.seeds(&finder.strategy.rounds[0], &index, &points, &[0]);
    let number = |place: u32| index.tags[points.points[place as usize].hits[0] as usize].number;
    let mut slope_chi2 = 0.0;
    for particle in &particles {
        let seed = seeds.iter().find(|seed| seed.source.points.map(number) == particle.hits[..3]).unwrap();
        let (helix, truth) = (seed.helix.lane(0), on_layer(&finder, particle, 0).state);
        let turn_sigma = helix.kink_variances[0].sqrt();
        assert!(
            (helix.curvature + BENDING * TESLA * truth.kappa).abs() < 4.5 * 2.0 * turn_sigma / helix.length
        );
        assert!(truth.left(&[helix.direction[0], helix.direction[1], 0.0]).abs() < 4.5 * turn_sigma);
        slope_chi2 += (helix.slope - truth.slope).powi(2) / helix.kink_variances[1];
    }
    assert!(slope_chi2 < 300.0 && seeds.len() < 400, "{slope_chi2}, {} seeds", seeds.len());
}

#[test]
fn a_route_has_the_layers_that_a_particle_crosses_in_their_order_and_few_others() {
    let detector = Detector::built_in("acts-generic").unwrap();
    let ((raw, particles), beam) = (Simulator::new(&detector, 3).event(0), detector.beam());
    let filter = Filter { detector, species: Species::PION, instruction_set: InstructionSet::SCALAR };
    let finder = Finder::new(filter, beam, Purpose::AllTracks);
    let (navigator, mut routes, mut counts) = (&finder.navigator, Routes::default(), [0; 2]);
    for particle in &particles {
        let mut crossed = Vec::from_iter(particle.hits.iter().map(|&hit| raw.layers[hit as usize]));
        crossed.dedup();
        let covariance = Covariance::from_errors([0.1, 0.1, 1e-3, 1e-3, 1e-2]);
        let track =
            TrackState { state: start_of(particle), covariance, directed_pt: 1.0, bending: -BENDING * TESLA };
        let route = Route { seed: 0, rising: track.state.slope > 0.0 };
        navigator.clear(&mut routes, 1);
        navigator.plan(&Start::turned(&in_precision(&track, Single(0.0))), [1, 1], 0, &mut routes);
        let along = |first, inwards| {
            let surfaces =
                std::iter::successors(Some(first), |&at| navigator.next(&routes, route, at, inwards));
            Vec::from_iter(surfaces.filter(|&surface| (surface as usize) < finder.layers().len()))
        };
        let mut layers = along(*along(crossed[0], false).last().unwrap(), true);
        layers.reverse();
        assert_eq!(layers, along(layers[0], false));
        assert_eq!(navigator.layers_before(&routes, route, layers[3]), 3);
        counts = [counts[0] + crossed.len(), counts[1] + layers.len()];
        layers.retain(|layer| crossed.contains(layer));
        assert_eq!(layers, crossed);
    }
    assert!(counts[0] > 8 * particles.len() && 10 * counts[1] < 12 * counts[0], "{counts:?}");
}

#[test]
fn a_window_holds_every_hit_that_passes_the_gate() {
    let (finder, hits, particles) = event(100, 20.0);
    let ((index, _), mut passing) = (indexed(&finder, &[&hits]), 0);
    for (particle, (number, layer)) in particles.iter().zip(finder.layers().iter().enumerate().cycle()) {
        let (zero, own) = (Single(0.0), index.layer(0, number));
        let track = in_precision(&on_layer(&finder, particle, number), zero);
        let [position, min, max] =
            [layer.shell.position, layer.shell.range[0], layer.shell.range[1]].read(zero, 0);
        let shell =
            Shell { on_disc: false, position, range: [min, max], depth: zero, reach: own.reach.map(Single) };
        let (window, mut near) = (Window::new(&track, &shell, 25.0), Queue::default());
        assert_eq!(window.is_surely_crossed.0, 1.0);
        window.find_hits(zero, &index, own, &mut near);
        let passes =
            |&place: &usize| track.try_hits(&[&index.packed[place]; SINGLE_LANES], 25.0).cost.0 < 25.0;
        for place in index.places(0, number).filter(passes) {
            assert!(near.contains(&(place as u32)));
            passing += 1;
        }
    }
    assert!(passing > 150, "{passing}");
}

#[test]
fn an_update_from_the_shell_is_that_of_a_full_step_to_the_hit() {
    let (finder, hits, particles) = event(30, 0.0);
    let (index, field) = (indexed(&finder, &[&hits]).0, finder.filter.detector.field());
    for particle in &particles {
        let hit = &hits[particle.hits[3] as usize];
        let place = index.tags.iter().position(|tag| tag.number == particle.hits[3]).unwrap();
        // A track 3 mm before the hit, and a little off.
        let mut start = on_layer(&finder, particle, 3);
        start.state = propagate_fully(&start.state, &Surface::cylinder(hit.radius - 3.0), field).unwrap().0;
        start.state.shift(&[0.3, 2.0, 0.0, 0.0, 0.0]);
        let step = |from: &TrackState<f64>| {
            let mut track = Track::new(from.state, from.covariance, 1.0, 1.0);
            let arc = track.move_to(&hit.surface, field).arc;
            track.predict(&arc);
            track
        };

        let single = in_precision(&start, Single(0.0));
        let trial = single.try_hits(&[&index.packed[place]; SINGLE_LANES], 25.0);
        let quick = step(&in_precision(&single.updated(&trial), 0.0));

        let mut full = step(&start);
        let (state, c) = (full.state, full.covariance);
        let (residual, axes) = hit.measurement.compare(&hit.surface, &state.position, true);
        let normal = hit.surface.normal_at(&state.position);
        let h = axes.map(|axis| projection(&state, &axis, &normal, 1.0 / state.rate(&normal)));
        let innovation =
            Innovation::new([c[(D, D)], c[(D, Z)], c[(Z, Z)]], residual, h, hit.measurement.variances);
        update(&mut full.deviation, &mut full.covariance, &innovation, true);

        // The short way takes the track's direction from 3 mm before the hit, which costs the χ² up to 2%.
        let ratio = f64::from(trial.cost.0) / innovation.chi2;
        assert!((ratio - 1.0).abs() < 0.05, "{ratio}");
        let apart = crate::vector::minus(quick.state.position, full.estimate().position);
        // The update moves it by 15 and 40 sigma of the hit, and both agree within one.
        let along = state.ahead(&apart);
        assert!(
            state.left(&apart).abs() < 0.02 && (apart[2] - along * state.slope).abs() < 0.05,
            "{apart:?}"
        );
        assert!((0..5).all(|i| (quick.covariance[(i, i)] / full.covariance[(i, i)] - 1.0).abs() < 0.1));
    }
}

#[test]
fn the_filter_takes_a_seed_through_all_its_particles_hits() {
    let (finder, hits, particles) = event(100, 1.0);
    let ((index, points), rounds) = (indexed(&finder, &[&hits]), &finder.strategy.rounds);
    // Seeds from the innermost layers go outwards, and those from further out also run back in.
    for round in &rounds[..2] {
        let seeds = finder.seeds(round, &index, &points, &[0]);
        let candidates = ckf::follow(&finder, &round.pass, &index, &points, &seeds::by_slope(&seeds));
        let numbers = |one: &Candidate| {
            Vec::from_iter(candidates.hits(one).iter().map(|&(place, _)| index.tags[place as usize].number))
        };
        let is_whole = |particle: &&Particle| candidates.list.iter().any(|one| numbers(one) == particle.hits);
        assert_eq!(particles.iter().filter(is_whole).count(), 100);
    }
}

#[test]
fn a_better_candidate_takes_the_hits_and_a_few_may_be_shared() {
    let (finder, hits, _) = event(10, 0.0);
    let (mut index, _) = indexed(&finder, &[&hits]);
    let place = |number| index.tags.iter().position(|tag| tag.number == number).unwrap() as u32;
    let mut rivals = Candidates::default();
    for (numbers, evidence) in [
        ([0, 1, 2, 10, 11, 12], 40.0),
        ([0, 1, 2, 3, 4, 5], 50.0),
        ([5, 20, 21, 22, 23, 24], 30.0),
        // Without what the shared hit gave it, this one is too unlikely.
        ([4, 30, 31, 32, 33, 34], 8.0),
    ] {
        rivals.push(0, evidence, numbers.into_iter().map(|hit| (place(hit), 5.0)));
    }
    let (pass, mut tracks) =
        (strategy::Pass { max_shared: 0.2, ..finder.strategy.rounds[0].pass }, [Default::default()]);
    assert!(ambiguity::resolve(&pass, &[rivals], &mut index, &mut tracks));
    assert_eq!(Vec::from_iter(tracks[0].iter()), [[0, 1, 2, 3, 4, 5], [5, 20, 21, 22, 23, 24]]);
}
