//! One track's fit between its sweeps: whether it needs another, and its result.

use super::perigee::AtPerigee;
use super::seed::{self, Point, Seed};
use super::sweep::{Lanes, Sums};
use super::{Fitted, Fitter, HitList, MAX_TRACK_HITS, Request};
use crate::detector::{MIN_HITS, PT_WITHOUT_FIELD};
use crate::hit::Hit;
use crate::kalman::smoother::Unbiased;
use crate::kalman::state::{Estimate, KAPPA, PHI, SLOPE, Z};
use crate::simd::Lanewise;
use crate::{TrackFit, flags};

/// The unbiased χ² above which a hit of one and of two dimensions is an outlier: about 1 in 20,000.
const OUTLIER_CHI2: [f64; 2] = [16.5, 20.0];
/// At most one hit in this many is dropped.
const HITS_AN_OUTLIER: usize = 4;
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
    pub list: HitList,
    /// Places in `list`.
    pub outliers: Vec<usize>,
    /// Whether its sweeps end with the smoother.
    pub careful: bool,
    /// Where its stops start, with those at its hits, and how many it has.
    pub first_stop: usize,
    pub stop_count: usize,
    /// Those of all its hits together.
    dimensions: u32,
    seed: Seed,
    assumed_pt: f64,
    /// Whether its next sweep is the first, from a seed that is not rough.
    trusts_seed: bool,
    repeats: u32,
    unsettled: bool,
}

/// What one pass over a track's hits shows.
#[derive(Default)]
struct Survey {
    dimensions: u32,
    /// The sum over those on discs.
    z_on_discs: f64,
    has_strays: bool,
}

impl Survey {
    #[inline(always)]
    fn of(hits: &[Hit], list: &[u32]) -> Self {
        list.iter().map(|&hit| &hits[hit as usize]).fold(Self::default(), |sums, hit| Self {
            dimensions: sums.dimensions + hit.dimensions(),
            z_on_discs: sums.z_on_discs + hit.point()[2] * f64::from(hit.on_disc),
            has_strays: sums.has_strays | hit.is_stray,
        })
    }
}

/// What a sweep made of one track.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    pub lanes: &'a Lanes,
    pub lane: usize,
}

impl Outcome<'_> {
    /// The pT at which material would be evaluated for a q/pT that is as uncertain as the track's.
    fn assumed_pt(&self, fitter: &Fitter, kappa: f64) -> f64 {
        assumed_pt(fitter, kappa, self.lanes.covariances[(KAPPA, KAPPA)].lane(self.lane).sqrt())
    }

    /// The pT that it found over the one that it assumed.
    #[inline]
    fn pt_ratio(&self, fitter: &Fitter) -> f64 {
        let Self { lanes, lane } = *self;
        self.assumed_pt(fitter, lanes.states.kappa.lane(lane)) / lanes.assumed_pts.lane(lane)
    }
}

/// The pT at which material is evaluated, for a measured q/pT and its error.
fn assumed_pt(fitter: &Fitter, kappa: f64, error: f64) -> f64 {
    let [least, most] = KAPPA_RANGE;
    if fitter.has_field { 1.0 / kappa.abs().max(error).clamp(least, most) } else { PT_WITHOUT_FIELD }
}

impl<'a> Fit<'a> {
    /// None if the hits are too few or too many. `points` is scratch space.
    #[inline]
    pub fn new(fitter: &Fitter, request: usize, given: Request<'a>, points: &mut Vec<Point>) -> Option<Self> {
        let (hits, detector) = (given.hits, &fitter.filter.detector);
        if given.list.len() > MAX_TRACK_HITS {
            return None;
        }
        let mut list = HitList::from_slice(given.list);
        let mut survey = Survey::of(hits, &list);
        if survey.has_strays {
            list.retain(|hit| !hits[*hit as usize].is_stray);
            survey = Survey::of(hits, &list);
        }
        if list.len() < MIN_HITS {
            return None;
        }
        seed::order(hits, &mut list, survey.z_on_discs.signum());
        points.clear();
        let seed = if survey.dimensions as usize == 2 * list.len() {
            seed::from_pixels(hits, &list, detector.field(), points)
        } else {
            seed::from_strips(hits, &list, detector.layers(), detector.field(), points)
        };
        Some(Self {
            request,
            hits,
            list,
            outliers: Vec::new(),
            first_stop: 0,
            stop_count: 0,
            dimensions: survey.dimensions,
            careful: seed.rough,
            assumed_pt: assumed_pt(fitter, seed.state.kappa, 0.0),
            seed,
            trusts_seed: !seed.rough,
            repeats: 0,
            unsettled: false,
        })
    }

    /// The same from another seed.
    #[cfg(test)]
    pub fn reseeded(self, fitter: &Fitter, seed: Seed) -> Self {
        let assumed_pt = assumed_pt(fitter, seed.state.kappa, 0.0);
        Self { careful: seed.rough, trusts_seed: !seed.rough, assumed_pt, seed, ..self }
    }

    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    /// Puts the start of its next sweep into a lane.
    #[inline]
    pub fn start(&self, lanes: &mut Lanes, lane: usize) {
        lanes.states.set_lane(lane, &self.seed.state);
        lanes.priors.set_lane(lane, &self.seed.prior());
        lanes.assumed_pts.set_lane(lane, &self.assumed_pt);
    }

    /// The place of the stop at a hit.
    #[inline]
    pub fn stop_of(&self, place: usize) -> usize {
        self.first_stop + self.list.len() - 1 - place
    }

    /// The hits that a sweep took in, inside out: each one's place in `list`, and its residual if it was smoothed.
    fn accepted(&self, Outcome { lanes, lane }: Outcome) -> impl Iterator<Item = (usize, Unbiased)> {
        let innermost = self.stop_of(0);
        lanes.accepted(lane).map(move |(stop, unbiased)| (innermost - stop, unbiased))
    }

    #[inline]
    pub fn hit(&self, place: usize) -> &'a Hit {
        &self.hits[self.list[place] as usize]
    }

    #[inline]
    fn took_every_hit(&self, outcome: Outcome) -> bool {
        outcome.lanes.sums.hits.lane(outcome.lane) == self.list.len() as f64
    }

    #[inline]
    fn degrees_of_freedom(&self, fitter: &Fitter, outcome: Outcome) -> i32 {
        let measured: u32 = if self.took_every_hit(outcome) {
            self.dimensions
        } else {
            self.accepted(outcome).map(|(place, _)| self.hit(place).dimensions()).sum()
        };
        measured as i32 - 4 - i32::from(fitter.has_field)
    }

    /// The share by which the pT at which a sweep evaluated the material may be wrong.
    /// The more energy a track loses, the more it matters that the loss is that of the right momentum.
    #[inline]
    fn pt_tolerance(&self, fitter: &Fitter, Outcome { lanes, lane }: Outcome) -> f64 {
        let tilt = || (lanes.states.lane(lane).secant_squared() / self.seed.state.secant_squared()).sqrt();
        let loss =
            lanes.assumed_pts.lane(lane) / self.assumed_pt * if fitter.has_map { tilt() } else { 1.0 } - 1.0;
        (PT_TOLERANCE[0] / (1.0 + LOSS_SENSITIVITY * loss.abs())).max(PT_TOLERANCE[1])
    }

    /// Takes a first look at a sweep, and says whether the fit is careful from now on.
    #[inline]
    pub fn needs_smoothing(&mut self, fitter: &Fitter, outcome: Outcome) -> bool {
        let Outcome { lanes, lane } = outcome;
        let chi2 = lanes.sums.chi2.lane(lane);
        self.careful |= !self.took_every_hit(outcome)
            || lanes.suspicious >> lane & 1 == 1
            || chi2 > OUTLIER_CHI2[1] + f64::from(self.degrees_of_freedom(fitter, outcome))
            || fitter.has_field
                && (outcome.pt_ratio(fitter) - 1.0).abs() > self.pt_tolerance(fitter, outcome);
        self.careful
    }

    /// Judges a sweep that has been smoothed, and prepares the next if there is to be one.
    pub fn needs_another_sweep(&mut self, fitter: &Fitter, outcome: Outcome) -> bool {
        if std::mem::take(&mut self.trusts_seed) && fitter.has_field {
            // After material of quite the wrong momentum, the smoother's estimate may be worse than the seed.
            let ([least, most], ratio) = (FIRST_CORRECTION, outcome.pt_ratio(fitter));
            if !(least..most).contains(&ratio) {
                self.assumed_pt *= ratio.clamp(least, most);
                return true;
            }
        }
        let (ndf, tolerance) = (self.degrees_of_freedom(fitter, outcome), self.pt_tolerance(fitter, outcome));
        let (mut worst, mut excess) = (None, 1.0);
        for (place, unbiased) in self.accepted(outcome) {
            let ratio = unbiased.chi2 / OUTLIER_CHI2[usize::from(self.hit(place).measures_v)];
            if ratio > excess {
                (worst, excess) = (Some(place), ratio);
            }
        }
        let change = outcome.lanes.changes.lane(outcome.lane);
        let (state, is_bold) = (&mut self.seed.state, self.repeats < BOLD_REPEATS);
        let pt = outcome.assumed_pt(fitter, state.kappa + change[KAPPA]);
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

    /// Puts its result into `slot`, unless the last sweep has not determined a track.
    #[inline(always)]
    pub fn finish(&mut self, fitter: &Fitter, outcome: Outcome, slot: &mut Option<Fitted>) {
        let Outcome { lanes, lane } = outcome;
        let (state, covariance) = (lanes.states.lane(lane), lanes.covariances.lane(lane));
        let Sums { hits, chi2 } = lanes.sums.lane(lane);
        let AtPerigee { parameters, covariance: errors, curvature } = lanes.perigees.lane(lane);
        let ndf = self.degrees_of_freedom(fitter, outcome);
        if ndf < 0 || hits < MIN_HITS as f64 || lanes.sound >> lane & 1 == 0 {
            return;
        }
        let flag = |flag, raised: bool| if raised { flag } else { 0 };
        let flags = flag(flags::MOMENTUM_UNMEASURED, state.kappa * state.kappa <= covariance[(KAPPA, KAPPA)])
            | flag(flags::POOR_CHI2, chi2 > POOR_CHI2[0] + POOR_CHI2[1] * f64::from(ndf))
            | flag(flags::NOT_CONVERGED, self.unsettled);

        let mut residuals = Vec::new();
        if fitter.residuals {
            residuals.extend(self.accepted(outcome).map(
                |(place, Unbiased { residual: [u, v], variance, .. })| {
                    let measures_v = f64::from(self.hit(place).measures_v);
                    [u, v, variance[0].sqrt(), variance[1].sqrt() * measures_v].map(|x| x as f32 + 0.0)
                },
            ));
        }
        if !self.took_every_hit(outcome) {
            self.list = self.accepted(outcome).map(|(place, _)| self.list[place]).collect();
        }
        *slot = Some(Fitted {
            fit: TrackFit {
                perigee: parameters.into(),
                plane: None,
                covariance: errors.lower,
                chi2,
                ndf,
                flags,
            },
            at_perigee: Estimate { state, covariance },
            at_first_hit: lanes.at_first_hit(lane),
            curvature,
            third_radius: self.hits[self.list[2] as usize].radius,
            hits: std::mem::take(&mut self.list),
            residuals,
        });
    }
}
