//! An extended Kalman filter that advances eight tracks at once.
//!
//! There is one vector kernel: go to a surface, take in a hit, cross the material. Between its steps a
//! [`Pilot`] tells each lane where to go next and refills the lanes that are done. The fit and the finder
//! are two pilots.

pub mod material;
pub mod smoother;
pub mod state;
pub mod transport;
pub mod update;

use material::{Crossing, Matter};
use state::{D, Linear, Track, Z};
use transport::{Arc, Surface, transport};
use update::{Innovation, Measurement, projection};

use crate::detector::{Field, Shape, Shell, Slab};
use crate::hit::Hit;
use crate::simd::{InstructionSet, LANES, Lanewise, Real, Row, Vectorised, lanewise};
use crate::{Detector, Species};

/// No track takes more steps than this, which ends those that a field map traps.
pub const MAX_STEPS: usize = 10_000;

/// Where a step goes, and the material there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target<R> {
    surface: Surface<R>,
    /// The range of z on a cylinder, or of r² on a plane, outside which there is no material.
    bounds: [R; 2],
    pub matter: Matter<R>,
    /// How far the material lies beyond the surface: outwards, or towards greater z for a disc.
    pub gap: R,
    /// Positive if the material is a cylinder although the surface is a module: the inverse of its radius.
    inverse_radius: R,
}
lanewise!(Target: surface, bounds, matter, gap, inverse_radius);

impl Target<f64> {
    pub fn of(shell: &Shell) -> Self {
        let bounds = if shell.shape == Shape::Disc { shell.range.map(|r| r * r) } else { shell.range };
        Self { surface: Surface::of(shell), bounds, matter: shell.slab.into(), ..Self::default() }
    }

    #[inline]
    pub fn unbounded(surface: Surface<f64>, slab: Slab) -> Self {
        Self { surface, bounds: [f64::NEG_INFINITY, f64::INFINITY], matter: slab.into(), ..Self::default() }
    }

    /// A hit's surface with all the material of its layer, whose own target is `layer`.
    #[inline]
    pub fn with_support(hit: &Hit, layer: &Self, gap: f64) -> Self {
        let inverse_radius = 2.0 * layer.surface.quadratic;
        Self { matter: layer.matter, gap, inverse_radius, ..Self::unbounded(hit.surface, Slab::default()) }
    }
}

/// What a step did. Truth values are 1 and 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<R> {
    pub arrived: R,
    pub under_way: R,
    pub accepted: R,
    pub arc: Arc<R>,
    pub innovation: Innovation<R>,
    pub gain: [[R; 2]; 5],
    /// dκ'/dκ of the energy loss.
    pub loss_derivative: R,
}
lanewise!(Record: arrived, under_way, accepted, arc, innovation, gain, loss_derivative);

/// The tracks in the lanes, their next steps and the records of their last ones.
#[derive(Default)]
pub struct Bundle {
    pub tracks: Track<Row>,
    pub records: Record<Row>,
    targets: Target<Row>,
    measurements: Measurement<Row>,
    /// The largest χ² at which a hit is taken in; negative without a hit.
    gates: Row,
}

impl Bundle {
    /// Sends a lane to a surface without a hit.
    #[inline]
    pub fn aim_at(&mut self, lane: usize, target: &Target<f64>) {
        self.targets.set_lane(lane, target);
        self.gates.set_lane(lane, &-1.0);
    }

    /// Sends a lane to a hit, which it takes in if the χ² is below `gate`.
    #[inline]
    pub fn aim_at_hit(&mut self, lane: usize, hit: &Hit, target: &Target<f64>, gate: f64) {
        self.targets.set_lane(lane, target);
        self.measurements.set_lane(lane, &hit.measurement);
        self.gates.set_lane(lane, &gate);
    }

    #[inline]
    pub fn arrived(&self, lane: usize) -> bool {
        self.records.arrived.lane(lane) > 0.0
    }

    /// Whether a lane needs its last step again, to get further through a field map.
    #[inline]
    pub fn under_way(&self, lane: usize) -> bool {
        self.records.under_way.lane(lane) > 0.0
    }

    /// The χ² of the hit that a lane has just taken in.
    #[inline]
    pub fn accepted_chi2(&self, lane: usize) -> Option<f64> {
        (self.records.accepted.lane(lane) > 0.0).then(|| self.records.innovation.chi2.lane(lane))
    }
}

/// Decides what each lane does.
pub trait Pilot {
    /// Looks at the lane's last step, if it had one, and sets its next. Returns false to leave it idle.
    fn steer(&mut self, lane: usize, bundle: &mut Bundle) -> bool;
}

/// The filter for one detector and kind of particle.
#[derive(Clone)]
pub struct Filter {
    pub detector: Detector,
    pub species: Species,
    pub instruction_set: InstructionSet,
}

impl Filter {
    /// Steps until the pilot leaves every lane idle.
    pub fn run(&self, pilot: &mut impl Pilot) {
        let mut bundle = Bundle::default();
        loop {
            let busy =
                (0..LANES).fold(0, |busy, lane| busy | u32::from(pilot.steer(lane, &mut bundle)) << lane);
            if busy == 0 {
                return;
            }
            self.advance(&mut bundle, busy);
        }
    }

    #[inline(never)]
    fn advance(&self, bundle: &mut Bundle, busy: u32) {
        self.instruction_set.run(Advance {
            bundle,
            busy,
            field: self.detector.field(),
            species: &self.species,
        });
    }
}

struct Advance<'a> {
    bundle: &'a mut Bundle,
    /// One bit a lane.
    busy: u32,
    field: &'a Field,
    species: &'a Species,
}

impl Vectorised for Advance<'_> {
    #[inline(always)]
    fn run<R: Real>(self, zero: R) {
        for first in (0..LANES).step_by(R::WIDTH) {
            if self.busy >> first & ((1 << R::WIDTH) - 1) != 0 {
                step(self.bundle, first, zero, self.field, self.species);
            }
        }
    }
}

/// One step of the lanes from `first` on.
#[inline(always)]
fn step<R: Real>(bundle: &mut Bundle, first: usize, zero: R, field: &Field, species: &Species) {
    let surface = bundle.targets.surface.read(zero, first);
    let passage = transport(&bundle.tracks.state.read(zero, first), &surface, field);
    let (state, arrived) = (passage.state, passage.arrived);
    let normal = surface.normal_at(&state.position);
    let per_rate = state.rate(&normal).inverse();

    // Material is met `lever` further along the track, and so before or after the hit.
    let Target { bounds: [min, max], matter, gap, inverse_radius, .. } = bundle.targets.read(zero, first);
    let [x, y, z] = state.position;
    let along = R::select(surface.quadratic.above(0.0), z, x * x + y * y);
    let inside = arrived & min.less(along) & along.less(max);
    let per_depth = R::select(
        inverse_radius.above(0.0),
        (state.ahead(&state.position) * inverse_radius).inverse(),
        per_rate,
    );
    let per_depth = per_depth.at_most(zero.constant(1e4)).at_least(zero.constant(-1e4)).only_if(inside);
    let mut track = Track { state, ..bundle.tracks.read(zero, first) };
    let crossing = Crossing::new(&track, &matter, per_depth, gap * per_depth, species);

    track.deviation = passage.arc.apply(track.deviation);
    track.covariance = track.covariance.transformed(&passage.arc);
    let material_first = (crossing.lever * track.sense).below(0.0);
    crossing.scatter(&mut track, material_first);

    // A lane without a hit holds an old one, which must leave no trace.
    let gate = bundle.gates.read(zero, first);
    let has_hit = arrived & gate.above(0.0);
    let measurement = bundle.measurements.read(zero, first);
    let ([du, dv], [u, v]) = measurement.compare(&surface, &state.position);
    let per_rate = per_rate.only_if(has_hit);
    let h @ [[ud, uz], [vd, vz]] =
        [projection(&state, &u, &normal, per_rate), projection(&state, &v, &normal, per_rate)];
    let [d, z, ..] = track.deviation;
    let residual = [(du - ud * d - uz * z).only_if(has_hit), (dv - vd * d - vz * z).only_if(has_hit)];
    let c = &track.covariance;
    let innovation = Innovation::new([c[(D, D)], c[(D, Z)], c[(Z, Z)]], residual, h, measurement.variances);
    let accepted = has_hit & innovation.chi2.less(gate);
    let gain = update::update(&mut track, &innovation, accepted);

    crossing.scatter(&mut track, !material_first);
    let loss_derivative = crossing.lose_energy(&mut track);
    track.relinearise();

    let one = zero.constant(1.0);
    let (arrived, under_way, accepted) =
        (one.only_if(arrived), one.only_if(passage.under_way), one.only_if(accepted));
    let record = Record { arrived, under_way, accepted, arc: passage.arc, innovation, gain, loss_derivative };
    bundle.tracks.write::<R>(&track, first);
    bundle.records.write::<R>(&record, first);
}
