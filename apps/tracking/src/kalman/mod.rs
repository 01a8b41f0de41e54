//! An extended Kalman filter that advances eight tracks at once.
//!
//! There is one vector kernel, [`Filter::step`]: propagate to a surface, take in a hit, cross the material. The fit
//! and the finder each call it in a loop, in which they tell each lane where to go next and refill those that are done.

pub mod extrapolate;
pub mod material;
pub mod propagation;
pub mod smoother;
pub mod state;
mod step;
pub mod update;

use material::{Crossing, Matter};
use propagation::{HelixArc, Surface};
use state::Track;
use step::Step;
use update::{Innovation, Measurement};

use crate::detector::{Shape, Shell, Slab};
use crate::hit::Hit;
use crate::simd::{InstructionSet, Lanewise, Row, lanewise};
use crate::{Detector, Species};

/// No track takes more steps than this, which ends those that a field map traps.
pub const MAX_STEPS: usize = 10_000;

/// The material of a step.
#[derive(Clone, Copy, Debug, Default)]
pub struct SurfaceMaterial<R> {
    pub matter: Matter<R>,
    /// The range of z on a cylinder, or of r² on a plane, outside which there is none.
    bounds: [R; 2],
    /// How far it lies beyond the step's surface: outwards, or towards greater z for a disc.
    pub gap: R,
    /// Positive if it is a cylinder although the surface is a module: the inverse of its radius.
    inverse_radius: R,
}
lanewise!(SurfaceMaterial: matter, bounds, gap, inverse_radius);

impl SurfaceMaterial<f64> {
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
    pub material: SurfaceMaterial<R>,
}
lanewise!(Target: surface, material);

impl Target<f64> {
    pub fn of(shell: &Shell) -> Self {
        let bounds = if shell.shape == Shape::Disc { shell.range.map(|r| r * r) } else { shell.range };
        Self {
            surface: Surface::of(shell),
            material: SurfaceMaterial { bounds, ..SurfaceMaterial::in_surface(shell.slab) },
        }
    }
}

/// What a step did. Truth values are 1 and 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<R> {
    pub arrived: R,
    pub under_way: R,
    pub accepted: R,
    pub arc: HelixArc<R>,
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
    /// From the first half of a step to the second: the material, and the path a unit of distance from the surface.
    crossings: Crossing<Row>,
    per_rates: Row,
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
    pub fn aim_at_hit(&mut self, lane: usize, hit: &Hit, material: SurfaceMaterial<f64>, gate: f64) {
        self.targets.set_lane(lane, &Target { surface: hit.surface, material });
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

/// The filter for one detector and kind of particle.
#[derive(Clone)]
pub struct Filter {
    pub detector: Detector,
    pub species: Species,
    pub instruction_set: InstructionSet,
}

impl Filter {
    /// Takes one step in each lane whose bit is set in `busy`.
    #[inline(never)]
    pub fn step(&self, bundle: &mut Bundle, busy: u32) {
        self.instruction_set.run(Step { bundle, busy, field: self.detector.field(), species: &self.species });
    }
}
