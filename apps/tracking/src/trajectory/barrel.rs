//! The trajectory of a helix through cylinders and discs.

use super::{Coordinate, Trajectory};
use crate::beam::Beam;
use crate::detector::{PT_WITHOUT_FIELD, Shape, Shell};
use crate::hit::{Hit, HitMaker};
use crate::kalman::MAX_STEPS;
use crate::kalman::material::{Crossing, Matter};
use crate::kalman::propagation::{Surface, propagate, propagate_fully};
use crate::kalman::state::{Covariance, D, Jacobian, KAPPA, State, Track, Z};
use crate::vector::{Vector, minus, radius};
use crate::{Detector, Perigee, Place, RawEvent, Species, TrackFit};

/// A track ends where its scattering has grown to this, in mm, since it is then far from linear.
const MAX_SCATTER: f64 = 10.0;
/// It also ends at a sensor that it meets at less than this sine.
const MIN_INCIDENCE: f64 = 0.1;
/// A straight line in r and z misses a surface's edge by less than this, in mm.
const EDGE_MARGIN: f64 = 30.0;

pub struct Barrel {
    detector: Detector,
    hit_maker: HitMaker,
    species: Species,
    beam: Beam,
    /// The layers, then the passive surfaces.
    shells: Vec<Shell>,
}

/// What a loss of energy does to the parameters: it scales changes of κ.
struct Loss(f64);

impl Jacobian<f64> for Loss {
    fn apply(&self, mut change: [f64; 5]) -> [f64; 5] {
        change[KAPPA] *= self.0;
        change
    }
}

impl Barrel {
    pub fn new(detector: &Detector, species: Species, beam: Beam) -> Self {
        let layers = detector.layers().iter().map(|layer| layer.shell);
        let shells = layers.chain(detector.passives().iter().copied()).collect();
        Self { detector: detector.clone(), hit_maker: HitMaker::new(detector), species, beam, shells }
    }

    /// Follows a fit from its perigee through the hits with these numbers, as far as it can.
    pub fn trace(&self, fit: &TrackFit, event: &RawEvent, numbers: &[u64], trajectory: &mut Trajectory) {
        let hits = numbers.iter().filter_map(|&number| self.hit_maker.hit_of(event, number as usize).ok());
        let (hits, mut track) = (Vec::from_iter(hits), self.at_perigee(fit));
        trajectory.restart();
        self.measure_beam(&track, trajectory);
        hits.iter().try_for_each(|hit| {
            self.cross_material_before(hit, &hits, &mut track, trajectory)?;
            self.carry(&mut track, &hit.surface, trajectory)?;
            measure(hit, &track, trajectory)?;
            self.cross(&mut track, &self.shells[usize::from(hit.layer)], &hit.surface, trajectory);
            Some(())
        });
    }

    /// Its covariance gathers the noise alone.
    fn at_perigee(&self, fit: &TrackFit) -> Track<f64> {
        let Perigee { d0, z0, phi, theta, qop } = fit.perigee;
        let ((sin, cos), (sin_theta, cos_theta)) = (libm::sincos(phi), libm::sincos(theta));
        let (position, slope) = ([-d0 * sin, d0 * cos, z0], cos_theta / sin_theta);
        let pt = match self.detector.field().strongest() {
            0.0 => PT_WITHOUT_FIELD,
            _ => sin_theta / qop.abs().max(fit.variances()[KAPPA].sqrt()).max(1e-3),
        };
        let state = State { position, direction: [cos, sin], slope, kappa: qop / sin_theta };
        Track::new(state, Covariance::default(), pt, 1.0)
    }

    fn measure_beam(&self, track: &Track<f64>, trajectory: &mut Trajectory) {
        let (state, [cos, sin]) = (&track.state, track.state.direction);
        let to_beam = minus(self.beam.centre, state.position);
        let (ahead, curvature) =
            (state.ahead(&to_beam), self.detector.field().bending(state.position) * state.kappa);
        let residual = state.left(&to_beam) - 0.5 * curvature * ahead * ahead;
        let axes = [[-sin, cos, 0.0], [cos, sin, 0.0], way(state)];
        let coordinate = Coordinate::new(None, 0, residual, state.position, axes);
        trajectory.measure(coordinate, [1.0, 0.0], self.beam.sigma_xy.powi(2), &track.covariance);
    }

    /// Crosses the surfaces on the way to a hit, but for the layers that the track has hits on.
    fn cross_material_before(
        &self,
        hit: &Hit,
        hits: &[Hit],
        track: &mut Track<f64>,
        trajectory: &mut Trajectory,
    ) -> Option<()> {
        let end = propagate_fully(&track.state, &hit.surface, self.detector.field())?.0.position;
        let [start, end] = [track.state.position, end].map(|point| [radius(point), point[2]]);
        let share = |(number, shell): (usize, &'_ Shell)| {
            let across = usize::from(shell.shape == Shape::Disc);
            if (shell.position - start[across]) * (end[across] - shell.position) <= 0.0 {
                return None;
            }
            let (share, along) =
                ((shell.position - start[across]) / (end[across] - start[across]), 1 - across);
            let is_met = shell.spans(start[along] + share * (end[along] - start[along]), EDGE_MARGIN);
            (is_met && hits.iter().all(|hit| usize::from(hit.layer) != number)).then_some((share, number))
        };
        let mut met = Vec::from_iter(self.shells.iter().enumerate().filter_map(share));
        met.sort_by(|a, b| a.0.total_cmp(&b.0));
        for shell in met.into_iter().map(|(_, number)| &self.shells[number]) {
            let surface = Surface::of(shell);
            self.carry(track, &surface, trajectory)?;
            if shell.spans(shell.coordinates(track.state.position).1, 0.0) {
                self.cross(track, shell, &surface, trajectory);
            }
        }
        Some(())
    }

    fn carry(
        &self,
        track: &mut Track<f64>,
        surface: &Surface<f64>,
        trajectory: &mut Trajectory,
    ) -> Option<()> {
        for _ in 0..MAX_STEPS {
            let passage = propagate(&track.state, surface, self.detector.field());
            // A map turns transverse momentum into longitudinal.
            track.assumed_pt *= (track.state.secant_squared() / passage.state.secant_squared()).sqrt();
            (track.state, track.covariance) = (passage.state, track.covariance.transformed(&passage.arc));
            trajectory.transport(&passage.arc);
            if !passage.under_way {
                return passage.arrived.then_some(());
            }
        }
        None
    }

    fn cross(
        &self,
        track: &mut Track<f64>,
        shell: &Shell,
        surface: &Surface<f64>,
        trajectory: &mut Trajectory,
    ) {
        let per_depth = 1.0 / track.state.rate(&surface.normal_at(&track.state.position));
        let crossing = Crossing::new(track, &Matter::from(shell.slab), per_depth, 0.0, &self.species);
        crossing.scatter(track, true);
        trajectory.transport(&Loss(crossing.lose_energy(track, &self.species)));
    }
}

fn way(state: &State<f64>) -> Vector {
    [state.direction[0], state.direction[1], state.slope]
}

fn measure(hit: &Hit, track: &Track<f64>, trajectory: &mut Trajectory) -> Option<()> {
    let (state, noise) = (&track.state, &track.covariance);
    let normal = hit.surface.normal_at(&state.position);
    let is_grazing = state.rate(&normal).powi(2) < MIN_INCIDENCE.powi(2) * state.secant_squared();
    if is_grazing || noise[(D, D)] + noise[(Z, Z)] / state.secant_squared() > MAX_SCATTER.powi(2) {
        return None;
    }
    let (residuals, axes) = hit.measurement.compare(&hit.surface, &state.position, true);
    let place = Some(Place { layer: hit.layer.into(), module: hit.module });
    for axis in 0..hit.dimensions() as usize {
        let coordinate =
            Coordinate::new(place, axis, residuals[axis], state.position, [axes[axis], normal, way(state)]);
        let h = [state.left(&coordinate.by_shift), coordinate.by_shift[2]];
        trajectory.measure(coordinate, h, hit.measurement.variances[axis], noise);
    }
    Some(())
}
