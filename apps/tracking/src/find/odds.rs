//! How likely a candidate is to be a track, beside its hits having lined up by chance.
//!
//! Evidence is the logarithm of those odds. It adds up: how many tracks are expected with the candidate's
//! parameters, how well each hit fits for how dense hits are there, and how many hits are missing.

use std::f64::consts::TAU;

use crate::beam::Beam;
use crate::detector::Layer;
use crate::simd::math::quick_ln;
use crate::simd::{Real, lanewise};

/// What it costs that a track ends inside the detector, by a decay or a collision.
pub const EARLY_END: f32 = 4.0;
/// The share of tracks that do not come from the beam line.
const SECONDARIES: f64 = 0.1;
/// How many factors of e their distances from the axis span.
const D0_RANGE: f64 = 8.0;
/// The range of pseudorapidity over which tracks are spread.
const ETA_RANGE: f64 = 8.0;
/// Of the free hits, one in this many stands for a track that is still to be found.
const HITS_A_TRACK: usize = 25;
/// A hit that another track has counts for no more than this.
pub const SHARED_HIT: f32 = -1.0;
/// Even a perfect layer has gaps between its modules, which take this share of the tracks.
const GAPS: f64 = 0.02;
/// χ² is taken to follow Student's distribution with this many degrees of freedom.
const TAIL_NDF: f64 = 14.0;
/// The spread of a secondary's d0 is at least this many of its sigma, and that of its z0 this many times its d0.
const SECONDARY_D0_SIGMAS: f64 = 2.0;
const SECONDARY_Z0_SPREAD: f64 = 3.0;

/// What it costs to cross a layer without a hit.
pub fn hole(layer: &Layer) -> f32 {
    -quick_ln(1.0 + GAPS - layer.efficiency) as f32
}

/// The evidence of a hit with this χ², where the inverse of its residual's covariance has this determinant.
/// It is at the radius √r2, where the hits a mm² times the radius come to `density`.
#[inline(always)]
pub fn hit<R: Real>(chi2: R, determinant: R, r2: R, density: R) -> R {
    quick_ln(determinant * r2 / (density * TAU).squared()) * 0.5 + ln_bell(chi2)
}

/// Like −χ²/2, with the longer tails that scattering has.
#[inline(always)]
fn ln_bell<R: Real>(chi2: R) -> R {
    quick_ln(chi2 * (1.0 / TAIL_NDF) + 1.0) * -(0.5 * TAIL_NDF + 1.0)
}

/// What the parameters at the perigee to the beam say of a candidate. `z0` counts from the beam's centre.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<R> {
    pub d0: R,
    pub d0_variance: R,
    pub z0: R,
    pub z0_variance: R,
    pub slope: R,
}
lanewise!(Origin: d0, d0_variance, z0, z0_variance, slope);

impl<R: Real> Origin<R> {
    /// The logarithm of the density of tracks in d0, z0, φ and slope, for one track in all.
    /// `holes` is the cost of the missing hits that a track from the beam would have left on its way out.
    #[inline(always)]
    pub fn ln_density(&self, beam: &Beam, holes: f64) -> R {
        let (d0_variance, z0_variance) =
            (self.d0_variance + beam.sigma_xy.powi(2), self.z0_variance + beam.sigma_z.powi(2));
        let (d0_square, z0_square, secant2) =
            (self.d0.squared(), self.z0.squared(), self.slope.squared() + 1.0);
        let prompt = ln_bell(d0_square / d0_variance) + ln_bell(z0_square / z0_variance)
            - quick_ln(d0_variance * z0_variance * (TAU * TAU)) * 0.5;
        let d0_scale = d0_square + d0_variance * SECONDARY_D0_SIGMAS.powi(2);
        let z0_scale = z0_variance + d0_scale * secant2 * SECONDARY_Z0_SPREAD.powi(2);
        let secondary = ln_bell(z0_square / z0_scale)
            - quick_ln(d0_scale * z0_scale * ((2.0 * D0_RANGE / SECONDARIES).powi(2) * TAU)) * 0.5;
        (prompt - holes).at_least(secondary) - quick_ln(secant2 * (TAU * ETA_RANGE).powi(2)) * 0.5
    }
}

/// The evidence before any hit, but for [`Origin::ln_density`]. It takes out the Gaussian with these `variances`
/// from which the filter starts, and puts in tracks that are spread evenly in q/pT up to `max_kappa`.
#[inline(always)]
pub fn start<R: Real>([d, z, phi, slope, kappa]: [R; 5], max_kappa: f64, tracks: R) -> R {
    let share_of_kappa = (kappa * (0.25 * TAU / max_kappa.powi(2))).at_most(kappa.constant(1.0));
    // One product of all could be too small for single precision.
    (quick_ln((tracks * (TAU * TAU)).squared() * phi * slope) + quick_ln(d * z * share_of_kappa)) * 0.5
}

/// About how many tracks are still to be found.
#[inline(always)]
pub fn expected_tracks(free_hits: usize) -> f32 {
    (free_hits.max(HITS_A_TRACK) as u32) as f32 * (1.0 / HITS_A_TRACK as f32)
}
