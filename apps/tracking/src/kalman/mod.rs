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
use transport::{Arc, Passage, Surface, transport};
use update::{Innovation, Measurement, projection};

use crate::detector::{Field, Shape, Shell, Slab};
use crate::hit::Hit;
use crate::simd::{InstructionSet, LANES, Lanewise, Real, Row, Vectorised, lanewise};
use crate::{Detector, Species};

/// No track takes more steps than this, which ends those that a field map traps.
pub const MAX_STEPS: usize = 10_000;

/// The material of a step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Obstacle<R> {
    pub matter: Matter<R>,
    /// The range of z on a cylinder, or of r² on a plane, outside which there is none.
    bounds: [R; 2],
    /// How far it lies beyond the step's surface: outwards, or towards greater z for a disc.
    pub gap: R,
    /// Positive if it is a cylinder although the surface is a module: the inverse of its radius.
    inverse_radius: R,
}
lanewise!(Obstacle: matter, bounds, gap, inverse_radius);

impl Obstacle<f64> {
    /// Material that fills the step's surface.
    #[inline]
    pub fn in_surface(slab: Slab) -> Self {
        Self { matter: slab.into(), bounds: [f64::NEG_INFINITY, f64::INFINITY], ..Self::default() }
    }

    #[inline]
    pub fn with_gap(&self, gap: f64) -> Self {
        Self { gap, ..*self }
    }

    /// A shell's material, for a step to one of its modules.
    pub fn beside_surface(shell: &Shell) -> Self {
        Self { inverse_radius: 2.0 * Surface::of(shell).quadratic, ..Self::in_surface(shell.slab) }
    }
}

/// Where a step without a hit goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target<R> {
    pub surface: Surface<R>,
    pub obstacle: Obstacle<R>,
}
lanewise!(Target: surface, obstacle);

impl Target<f64> {
    pub fn of(shell: &Shell) -> Self {
        let bounds = if shell.shape == Shape::Disc { shell.range.map(|r| r * r) } else { shell.range };
        Self {
            surface: Surface::of(shell),
            obstacle: Obstacle { bounds, ..Obstacle::in_surface(shell.slab) },
        }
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
    #[inline(always)]
    pub fn aim_at_hit(&mut self, lane: usize, hit: &Hit, obstacle: Obstacle<f64>, gate: f64) {
        self.targets.set_lane(lane, &Target { surface: hit.surface, obstacle });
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

/// One step of the lanes from `first` on. Results are stored as soon as they are known, to free registers.
#[inline(always)]
fn step<R: Real>(bundle: &mut Bundle, first: usize, zero: R, field: &Field, species: &Species) {
    let Bundle { tracks, records, targets, measurements, gates } = bundle;
    let one = zero.constant(1.0);
    let surface = targets.surface.read(zero, first);
    let Passage { state, arc, arrived, under_way } =
        transport(&tracks.state.read(zero, first), &surface, field);
    records.arc.write::<R>(&arc, first);
    records.arrived.write(&one.only_if(arrived), first);
    records.under_way.write(&one.only_if(under_way), first);
    let normal = surface.normal_at(&state.position);
    let per_rate = state.rate(&normal).inverse();

    // The material is met a little further along the track or a little earlier, and so after or before the hit.
    let Obstacle { bounds: [min, max], matter, gap, inverse_radius } = targets.obstacle.read(zero, first);
    let [x, y, z] = state.position;
    let along = R::select(surface.quadratic.above(0.0), z, x * x + y * y);
    let inside = arrived & min.less(along) & along.less(max);
    let radial = (state.ahead(&state.position) * inverse_radius).inverse();
    let per_depth = R::select(inverse_radius.above(0.0), radial, per_rate);
    let per_depth = per_depth.only_if(inside & per_depth.abs().below(1e4));
    let crossing = Crossing::new(
        &Track { state, ..tracks.read(zero, first) },
        &matter,
        per_depth,
        gap * per_depth,
        species,
    );

    // A lane without a hit holds an old one, which must leave no trace.
    let gate = gates.read(zero, first);
    let has_hit = arrived & gate.above(0.0);
    let measurement = measurements.read(zero, first);
    let ([du, dv], [u, v]) = measurement.compare(&surface, &state.position, has_hit);
    let per_rate = per_rate.only_if(has_hit);
    let h @ [[ud, uz], [vd, vz]] =
        [projection(&state, &u, &normal, per_rate), projection(&state, &v, &normal, per_rate)];
    let deviation @ [d, z, ..] = arc.apply(tracks.deviation.read(zero, first));
    let residual = [(du - ud * d - uz * z).only_if(has_hit), (dv - vd * d - vz * z).only_if(has_hit)];

    let mut track = Track { state, deviation, ..tracks.read(zero, first) };
    track.covariance = track.covariance.transformed(&arc);
    let material_first = (crossing.lever * track.sense).below(0.0);
    crossing.scatter(&mut track, material_first);

    let c = &track.covariance;
    let innovation = Innovation::new([c[(D, D)], c[(D, Z)], c[(Z, Z)]], residual, h, measurement.variances);
    let accepted = has_hit & innovation.chi2.less(gate);
    records.innovation.write::<R>(&innovation, first);
    records.accepted.write(&one.only_if(accepted), first);
    records.gain.write::<R>(&update::update(&mut track, &innovation, accepted), first);

    crossing.scatter(&mut track, !material_first);
    records.loss_derivative.write(&crossing.lose_energy(&mut track), first);
    track.relinearise();
    tracks.write::<R>(&track, first);
}
