//! One track's fit between its sweeps: whether it needs another, and its result.

use super::perigee::AtPerigee;
use super::seed::Seed;
use super::sweep::{Lanes, Sums};
use super::{Fitted, Fitter};
use crate::detector::PT_WITHOUT_FIELD;
use crate::hit::Hit;
use crate::kalman::Record;
use crate::kalman::smoother::{Unbiased, smooth};
use crate::kalman::state::{Estimate, KAPPA, PHI, SLOPE, Track, Z};
use crate::simd::Lanewise;
use crate::{TrackFit, flags};

/// The unbiased χ² above which a hit of one and of two dimensions is an outlier: about 1 in 20,000.
const OUTLIER_CHI2: [f64; 2] = [16.5, 20.0];
/// At most one hit in this many is dropped.
const HITS_AN_OUTLIER: usize = 4;
/// A hit that adds this much to the χ² makes the fit look for outliers.
const SUSPICIOUS_CHI2: f64 = 15.0;
/// A χ² is poor above the first value plus the second for each degree of freedom.
const POOR_CHI2: [f64; 2] = [30.0, 3.0];
/// How often a fit may start again from a better seed, and how often it does so without damping.
const MAX_REPEATS: u32 = 8;
const BOLD_REPEATS: u32 = 2;
/// The range of q/pT at which material is evaluated, in 1/GeV.
const KAPPA_RANGE: [f64; 2] = [1e-3, 200.0];
/// The share by which that pT may be wrong. It shrinks by the factor 1 + [`LOSS_SENSITIVITY`] times the share of
/// its momentum that the track loses, down to the second value.
const PT_TOLERANCE: [f64; 2] = [0.15, 0.03];
const LOSS_SENSITIVITY: f64 = 30.0;
/// The range of the factor by which a first sweep corrects it.
const FIRST_CORRECTION: [f64; 2] = [0.7, 1.4];
/// A fit has settled if it moves its seed by less than this angle, in rad, and this much in z, in mm.
const SETTLED_ANGLE: f64 = 0.05;
const SETTLED_Z: f64 = 50.0;
/// The filter's derivatives leave out what a map does to the slope, so there the seed must be nearer: within this
/// share of q/pT and this angle.
const NEAR_IN_A_MAP: [f64; 2] = [0.03, 0.01];

pub struct Fit<'a> {
    pub request: usize,
    pub hits: &'a [Hit],
    /// Inside out.
    pub list: Vec<u32>,
    /// Places in `list`.
    pub outliers: Vec<usize>,
    /// Whether its sweeps end with the smoother.
    pub careful: bool,
    /// Those of all its hits together.
    dimensions: u32,
    seed: Seed,
    assumed_pt: f64,
    repeats: u32,
    unsettled: bool,
}

/// What a sweep made of one track.
pub struct Outcome<'a> {
    pub lanes: &'a Lanes,
    pub lane: usize,
    /// Its steps, if it is smoothed.
    pub records: &'a [Record<f64>],
    /// Then also the places of the hits that it took in, outside in.
    pub accepted: &'a [usize],
}

/// The pT at which material is evaluated, for a measured q/pT and its error.
fn assumed_pt(fitter: &Fitter, kappa: f64, error: f64) -> f64 {
    let [least, most] = KAPPA_RANGE;
    if fitter.has_field { 1.0 / kappa.abs().max(error).clamp(least, most) } else { PT_WITHOUT_FIELD }
}

impl<'a> Fit<'a> {
    pub fn new(fitter: &Fitter, request: usize, hits: &'a [Hit], list: Vec<u32>, seed: Seed) -> Self {
        let (assumed_pt, outliers) = (assumed_pt(fitter, seed.state.kappa, 0.0), Vec::new());
        let dimensions = list.iter().map(|&hit| hits[hit as usize].dimensions()).sum();
        Self {
            request,
            hits,
            list,
            outliers,
            dimensions,
            careful: seed.rough,
            seed,
            assumed_pt,
            repeats: 0,
            unsettled: false,
        }
    }

    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    /// Where its next sweep starts.
    #[inline]
    pub fn start(&self) -> Track<f64> {
        Track::new(self.seed.state, self.seed.prior(), self.assumed_pt, -1.0)
    }

    fn hit(&self, place: usize) -> &'a Hit {
        &self.hits[self.list[place] as usize]
    }

    /// A sweep that is not careful counts only if it took in every hit.
    fn degrees_of_freedom(&self, fitter: &Fitter, outcome: &Outcome) -> i32 {
        let dimensions = |place| self.hit(place).dimensions();
        let measured: u32 = if self.careful {
            outcome.accepted.iter().copied().map(dimensions).sum()
        } else {
            self.dimensions
        };
        measured as i32 - 4 - i32::from(fitter.has_field)
    }

    /// Judges a sweep, and prepares the next if there is to be one.
    pub fn needs_another_sweep(&mut self, fitter: &Fitter, outcome: &Outcome) -> bool {
        let (track, ndf) =
            (outcome.lanes.tracks.lane(outcome.lane), self.degrees_of_freedom(fitter, outcome));
        let pt_of = |kappa| assumed_pt(fitter, kappa, track.covariance[(KAPPA, KAPPA)].sqrt());
        // The more energy a track loses, the more it matters that the loss is that of the right momentum.
        let tilt = || (track.state.secant_squared() / self.seed.state.secant_squared()).sqrt();
        let loss = track.assumed_pt / self.assumed_pt * if fitter.has_map { tilt() } else { 1.0 } - 1.0;
        let tolerance = (PT_TOLERANCE[0] / (1.0 + LOSS_SENSITIVITY * loss.abs())).max(PT_TOLERANCE[1]);

        if !self.careful {
            let Sums { hits, chi2, worst_chi2 } = outcome.lanes.sums.lane(outcome.lane);
            let ratio = if fitter.has_field { pt_of(track.state.kappa) / track.assumed_pt } else { 1.0 };
            self.unsettled = (ratio - 1.0).abs() > tolerance;
            let suspicious = worst_chi2 > SUSPICIOUS_CHI2 || chi2 > OUTLIER_CHI2[1] + f64::from(ndf);
            self.careful = self.unsettled || hits < self.list.len() as f64 || suspicious;
            self.assumed_pt *= ratio.clamp(FIRST_CORRECTION[0], FIRST_CORRECTION[1]);
            return self.careful;
        }

        let (mut worst, mut excess) = (None, 1.0);
        let change = self.unbiased(outcome, |place, unbiased| {
            let ratio = unbiased.chi2 / OUTLIER_CHI2[usize::from(self.hit(place).measures_v)];
            if ratio > excess {
                (worst, excess) = (Some(place), ratio);
            }
        });
        let (state, is_bold) = (&mut self.seed.state, self.repeats < BOLD_REPEATS);
        let pt = pt_of(state.kappa + change[KAPPA]);
        self.unsettled = (pt / self.assumed_pt - 1.0).abs() > tolerance
            || change[PHI].abs() > SETTLED_ANGLE
            || change[SLOPE].abs() > SETTLED_ANGLE * state.secant_squared()
            || change[Z].abs() > SETTLED_Z * state.secant_squared();
        let is_far =
            (change[KAPPA] / state.kappa).abs() > NEAR_IN_A_MAP[0] || change[PHI].abs() > NEAR_IN_A_MAP[1];
        state.shift(&change);
        // Going half way keeps a slow track, whose loss depends strongly on its momentum, from swinging.
        self.assumed_pt = if is_bold { pt } else { (pt * self.assumed_pt).sqrt() };
        if (self.unsettled || (is_far && fitter.has_map && is_bold)) && self.repeats < MAX_REPEATS {
            self.repeats += 1;
            return true;
        }
        let may_drop = |&place: &usize| {
            self.outliers.len() < self.list.len().div_ceil(HITS_AN_OUTLIER)
                && ndf > self.hit(place).dimensions() as i32
        };
        let outlier = worst.filter(may_drop);
        self.outliers.extend(outlier);
        outlier.is_some()
    }

    /// Smooths the sweep: visits its hits inside out, and returns the change to its seed.
    fn unbiased(&self, outcome: &Outcome, mut visit: impl FnMut(usize, Unbiased)) -> [f64; 5] {
        let mut places = outcome.accepted.iter().rev();
        smooth(outcome.records, &self.seed.prior(), |unbiased| {
            if let Some(&place) = places.next() {
                visit(place, unbiased);
            }
        })
    }

    /// None if the last sweep has not determined a track.
    #[inline(always)]
    pub fn result(&mut self, fitter: &Fitter, outcome: &Outcome) -> Option<Fitted> {
        let Outcome { lanes, lane, .. } = *outcome;
        let (Track { state, covariance, .. }, Sums { hits, chi2, .. }) =
            (lanes.tracks.lane(lane), lanes.sums.lane(lane));
        let AtPerigee { parameters, covariance: errors, curvature } = lanes.perigees.lane(lane);
        let ndf = self.degrees_of_freedom(fitter, outcome);
        let finite =
            errors.lower.iter().chain(&parameters).fold(chi2.is_finite(), |all, x| all & x.is_finite());
        if ndf < 0 || hits < 3.0 || !finite || (0..5).any(|i| errors[(i, i)] <= 0.0) {
            return None;
        }
        let flag = |flag, raised: bool| if raised { flag } else { 0 };
        let flags = flag(flags::MOMENTUM_UNMEASURED, state.kappa * state.kappa <= covariance[(KAPPA, KAPPA)])
            | flag(flags::POOR_CHI2, chi2 > POOR_CHI2[0] + POOR_CHI2[1] * f64::from(ndf))
            | flag(flags::NOT_CONVERGED, self.unsettled);

        let mut residuals = Vec::new();
        if fitter.residuals {
            self.unbiased(outcome, |place, Unbiased { residual: [u, v], variance, .. }| {
                let measures_v = f64::from(self.hit(place).measures_v);
                residuals.push(
                    [u, v, variance[0].sqrt(), variance[1].sqrt() * measures_v].map(|x| x as f32 + 0.0),
                );
            });
        }
        let mut list = std::mem::take(&mut self.list);
        if hits < list.len() as f64 {
            list = outcome.accepted.iter().rev().map(|&place| list[place]).collect();
        }
        // Adding 0 turns −0 into 0. The sign of a zero is the one thing that the other lanes can change.
        let (parameters, lower) = (parameters.map(|x| x + 0.0), errors.lower.map(|x| x + 0.0));
        Some(Fitted {
            fit: TrackFit { perigee: parameters.into(), plane: None, covariance: lower, chi2, ndf, flags },
            at_perigee: Estimate { state, covariance },
            at_first_hit: lanes.at_first_hit(lane),
            curvature,
            third_radius: self.hits[list[2] as usize].radius,
            hits: list,
            residuals,
        })
    }
}
