//! Each stage of the finder by itself, on simulated events whose truth is known.

use super::candidate::{Candidate, Tally};
use super::search::Probe;
use super::*;
use crate::hit::HitMaker;
use crate::kalman::propagation::{Surface, propagate_fully};
use crate::kalman::state::{Covariance, State, Track};
use crate::{Detector, InstructionSet, Particle, Simulator, Species};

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

fn index<'a>(finder: &Finder, hits: &'a [Hit]) -> EventIndex<'a> {
    EventIndex::new(hits, finder.filter.detector.layers(), &finder.strategy.stations, [0.0; 3])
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
fn each_particle_has_a_seed_with_its_helix_and_chance_gives_few() {
    let (finder, hits, particles) = event(300, 0.0);
    let indices = [index(&finder, &hits)];
    let seeds = finder.seeds(&finder.strategy.rounds[0], &indices);
    let hits_of =
        |seed: &Seed| seed.source.points.map(|place| indices[0].points.grid.items()[place as usize].hits[0]);
    let mut slope_chi2 = 0.0;
    for particle in &particles {
        let helix = seeds.iter().find(|seed| hits_of(seed) == particle.hits[..3]).unwrap().helix;
        let (origin, start) = (helix.origin, start_of(particle));
        let curvature_sigma = 2.0 * helix.kink_variances[0].sqrt() / helix.length;
        assert!((helix.curvature + BENDING * TESLA * start.kappa).abs() < 4.5 * curvature_sigma);
        assert!((origin.d0 - start.left(&start.position)).abs() < 4.5 * origin.d0_variance.sqrt());
        assert!((origin.z0 - start.position[2]).abs() < 4.5 * origin.z0_variance.sqrt());
        slope_chi2 += (origin.slope - start.slope).powi(2) / helix.kink_variances[1];
    }
    assert!(slope_chi2 < 300.0 && seeds.len() < 400, "{slope_chi2}, {} seeds", seeds.len());
}

#[test]
fn a_window_holds_every_hit_that_passes_the_gate() {
    let (finder, hits, particles) = event(100, 20.0);
    let (index, detector, mut window, mut passing) =
        (index(&finder, &hits), &finder.filter.detector, Vec::new(), 0);
    for (particle, (number, layer)) in particles.iter().zip(detector.layers().iter().enumerate().cycle()) {
        let (state, _) =
            propagate_fully(&start_of(particle), &Surface::of(&layer.shell), detector.field()).unwrap();
        let track = Track::new(state, Covariance::from_errors([1.0, 6.0, 0.01, 0.01, 0.1]), 1.0, 1.0);
        let probe = Probe::new(&track, -BENDING * TESLA);
        assert!(probe.window(&index, number, layer, 25.0, &mut window));
        let on_layer = (0..).zip(&hits).filter(|(_, hit)| usize::from(hit.layer) == number);
        for (hit, _) in on_layer.filter(|&(hit, _)| probe.try_hit(&index, hit, 25.0).is_some()) {
            assert!(window.contains(&hit));
            passing += 1;
        }
    }
    assert!(passing > 150, "{passing}");
}

#[test]
fn the_filter_takes_a_seed_through_all_its_particles_hits() {
    let (finder, hits, particles) = event(100, 1.0);
    let (indices, rounds) = ([index(&finder, &hits)], &finder.strategy.rounds);
    // Seeds from the innermost layers go outwards, and those from further out also run back in.
    for round in [&rounds[0], &rounds[2]] {
        let candidates = ckf::follow(&finder, &round.pass, &indices, &finder.seeds(round, &indices));
        let is_whole = |particle: &&Particle| {
            candidates.iter().any(|one| one.numbers().eq(particle.hits.iter().copied()))
        };
        assert_eq!(particles.iter().filter(is_whole).count(), 100);
    }
}

#[test]
fn a_better_candidate_takes_the_hits_and_a_few_may_be_shared() {
    let (finder, hits, _) = event(10, 0.0);
    let candidate = |numbers: [u32; 6], evidence| Candidate {
        hits: numbers.map(|hit| (hit, 5.0)).into(),
        tally: Tally { evidence, ..Tally::default() },
        ..Candidate::default()
    };
    let mut rivals = [
        candidate([0, 1, 2, 10, 11, 12], 40.0),
        candidate([0, 1, 2, 3, 4, 5], 50.0),
        candidate([5, 20, 21, 22, 23, 24], 30.0),
        // Without what the shared hit gave it, this one is too unlikely.
        candidate([4, 30, 31, 32, 33, 34], 8.0),
    ];
    let (pass, mut tracks) =
        (strategy::Pass { max_shared: 0.2, ..finder.strategy.rounds[0].pass }, Vec::new());
    ambiguity::rank(&mut rivals);
    ambiguity::resolve(&pass, &rivals, &mut index(&finder, &hits), &mut tracks);
    assert_eq!(tracks, [[0, 1, 2, 3, 4, 5], [5, 20, 21, 22, 23, 24]]);
}
