//! An extended Kalman filter, written for any number of lanes.
//!
//! A step propagates to a surface, takes in a hit and crosses the material. The fit puts its steps together in
//! `fit/sweep.rs`, and the finder in `find/ckf`.

mod approach;
pub mod extrapolate;
pub mod material;
pub mod propagation;
pub mod smoother;
pub mod state;
pub mod update;

use material::Matter;
use propagation::Surface;

use crate::detector::{Shape, Shell, Slab};
use crate::simd::{InstructionSet, LANES, Real, lanewise};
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

/// A [`SurfaceMaterial`] without its gap, as an array, from which lanes are quickly filled.
pub type PackedMaterial = [f64; 8];

impl<R: Real> SurfaceMaterial<R> {
    /// The first materials, one a lane.
    #[inline(always)]
    pub fn gather(materials: &[&PackedMaterial; LANES], gap: R) -> Self {
        let [min, max, inverse_radius, matter @ ..] = gap.gather_all(materials);
        Self { matter: matter.into(), bounds: [min, max], gap, inverse_radius }
    }
}

impl SurfaceMaterial<f64> {
    pub fn packed(&self) -> PackedMaterial {
        let ([min, max], [a, b, c, d, e]) = (self.bounds, self.matter.into_array());
        [min, max, self.inverse_radius, a, b, c, d, e]
    }

    /// Material that fills the step's surface.
    #[inline]
    pub fn in_surface(slab: Slab) -> Self {
        Self { matter: slab.into(), bounds: [f64::NEG_INFINITY, f64::INFINITY], ..Self::default() }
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

impl<R: Copy> Target<R> {
    /// A shell's, from the numbers of [`Target::packed`].
    #[inline(always)]
    pub fn unpacked([quadratic, normal_z, offset, min, max, gap, matter @ ..]: [R; 11], zero: R) -> Self {
        Self {
            surface: Surface { normal: [zero, zero, normal_z], quadratic, offset },
            material: SurfaceMaterial {
                matter: matter.into(),
                bounds: [min, max],
                gap,
                inverse_radius: zero,
            },
        }
    }

    pub fn packed(&self) -> [R; 11] {
        let (Surface { normal, quadratic, offset }, SurfaceMaterial { matter, bounds: [min, max], gap, .. }) =
            (self.surface, self.material);
        let [a, b, c, d, e] = matter.into_array();
        [quadratic, normal[2], offset, min, max, gap, a, b, c, d, e]
    }
}

/// The filter for one detector and kind of particle.
#[derive(Clone)]
pub struct Filter {
    pub detector: Detector,
    pub species: Species,
    pub instruction_set: InstructionSet,
}
