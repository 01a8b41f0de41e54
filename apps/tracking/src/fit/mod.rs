//! Fits lists of hits.
//!
//! The filter runs once from the outermost hit to the perigee. Only a track with a suspicious χ² or a poor
//! seed is run again, with the smoother, to drop an outlier or to start from a better estimate.

mod perigee;
mod plan;
pub mod seed;
#[cfg(test)]
mod tests;

use plan::{Planner, Stop};
use seed::Seed;

use crate::beam::Beam;
use crate::detector::{Field, PT_WITHOUT_FIELD};
use crate::hit::Hit;
use crate::kalman::propagation::Surface;
use crate::kalman::smoother::{Unbiased, smooth};
use crate::kalman::state::{Estimate, KAPPA, PHI, SLOPE, Track, Z};
use crate::kalman::{Bundle, Filter, MAX_STEPS, Record, SurfaceMaterial, Target};
use crate::simd::{LANES, Lanewise};
use crate::{TrackFit, flags};

/// The unbiased χ² above which a hit of one and of two dimensions is an outlier: about 1 in 20,000.
const OUTLIER_CHI2: [f64; 2] = [16.5, 20.0];
/// A hit that adds this much to the χ² makes the fit look for outliers.
const SUSPICIOUS_CHI2: f64 = 15.0;
/// How often a fit may start again from a better seed.
const MAX_REPEATS: u32 = 8;
/// A longer list is no single pass through a detector.
pub const MAX_TRACK_HITS: usize = 1000;

/// The hits to fit, in any order, as numbers among those of their event.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub hits: &'a [Hit],
    pub list: &'a [u32],
}

/// A fitted track.
#[derive(Clone, Debug)]
pub struct Fitted {
    pub fit: TrackFit,
    /// The perigee in the filter's terms.
    pub at_perigee: Estimate,
    /// The track as it enters the layer of its innermost hit, before any material that it may never have crossed.
    pub at_first_hit: Estimate,
    /// The change of azimuth a mm of transverse path, at the perigee.
    pub curvature: f64,
    /// The radius of its third hit. The first two may be chance hits on the way to the beam.
    pub third_radius: f64,
    /// Inside out, without outliers.
    pub hits: Vec<u32>,
    /// If asked for: each hit's unbiased residuals in u and v, and their errors.
    pub residuals: Vec<[f32; 4]>,
}

pub struct Fitter {
    pub filter: Filter,
    planner: Planner,
    has_field: bool,
    has_map: bool,
    residuals: bool,
}

impl Fitter {
    pub fn new(filter: Filter, beam: &Beam, residuals: bool) -> Self {
        let (planner, has_field) =
            (Planner::new(&filter.detector, beam), filter.detector.field().strongest() > 0.0);
        let has_map = matches!(filter.detector.field(), Field::Map(_));
        Self { filter, planner, has_field, has_map, residuals }
    }

    /// One result a request; none for hits that do not determine a track.
    pub fn fit(&self, requests: &[Request]) -> Vec<Option<Fitted>> {
        self.fit_from(requests, &|seed| seed)
    }

    /// The same, with each seed passed through `adjust`.
    fn fit_from(&self, requests: &[Request], adjust: &dyn Fn(Seed) -> Seed) -> Vec<Option<Fitted>> {
        let results = requests.iter().map(|_| None).collect();
        let mut batch = Batch {
            fitter: self,
            requests,
            adjust,
            started: 0,
            results,
            lanes: Default::default(),
            points: Vec::new(),
        };
        let mut bundle = Bundle::default();
        loop {
            let mut busy = 0;
            for lane in 0..LANES {
                let fit = &mut batch.lanes[lane];
                let goes_on = fit.request.is_some() && fit.advance(self, lane, &mut bundle);
                busy |= u32::from(goes_on || batch.turn_over(lane, &mut bundle)) << lane;
            }
            if busy == 0 {
                return batch.results;
            }
            self.filter.step(&mut bundle, busy);
        }
    }

    fn degrees_of_freedom(&self, dimensions: u32) -> i32 {
        dimensions as i32 - 4 - i32::from(self.has_field)
    }
}

/// Fits under way, one a lane.
struct Batch<'a> {
    fitter: &'a Fitter,
    requests: &'a [Request<'a>],
    adjust: &'a dyn Fn(Seed) -> Seed,
    started: usize,
    results: Vec<Option<Fitted>>,
    lanes: [Fit<'a>; LANES],
    points: Vec<seed::Point>,
}

impl Batch<'_> {
    /// Ends a lane's sweep, and starts another or the next track.
    fn turn_over(&mut self, lane: usize, bundle: &mut Bundle) -> bool {
        let (fitter, fit) = (self.fitter, &mut self.lanes[lane]);
        if let Some(request) = fit.request {
            let mut track = bundle.tracks.lane(lane);
            track.state = track.estimate();
            let completed = bundle.arrived(lane) && fit.sweep.next == fit.stops.len();
            if completed && fit.needs_another_sweep(fitter, &track) {
                fit.begin_sweep(fitter, lane, bundle);
                return true;
            }
            if completed {
                self.results[request] = fit.result(fitter, &track);
            }
            fit.request = None;
        }
        while let Some(&Request { hits, list }) = self.requests.get(self.started) {
            self.started += 1;
            fit.list = Vec::with_capacity(list.len());
            fit.list.extend(list.iter().filter(|&&hit| !hits[hit as usize].is_stray));
            if fit.list.len() < 3 || list.len() > MAX_TRACK_HITS {
                continue;
            }
            let detector = &fitter.filter.detector;
            (fit.request, fit.hits) = (Some(self.started - 1), hits);
            seed::order(hits, &mut fit.list);
            fit.seed = (self.adjust)(seed::estimate(
                hits,
                &fit.list,
                detector.layers(),
                detector.field(),
                &mut self.points,
            ));
            fit.assumed_pt = assumed_pt(fitter, fit.seed.state.kappa, 0.0);
            (fit.careful, fit.repeats, fit.unsettled) = (fit.seed.rough, 0, false);
            fit.outliers.clear();
            fit.begin_sweep(fitter, lane, bundle);
            return true;
        }
        false
    }
}

/// The pT at which material is evaluated, for a measured q/pT and its error.
fn assumed_pt(fitter: &Fitter, kappa: f64, error: f64) -> f64 {
    if fitter.has_field { 1.0 / kappa.abs().max(error).clamp(1e-3, 200.0) } else { PT_WITHOUT_FIELD }
}

/// The fit in one lane.
#[derive(Default)]
struct Fit<'a> {
    request: Option<usize>,
    hits: &'a [Hit],
    list: Vec<u32>,
    /// Places in `list`.
    outliers: Vec<usize>,
    stops: Vec<Stop<'a>>,
    seed: Seed,
    assumed_pt: f64,
    /// Whether sweeps end with the smoother.
    careful: bool,
    repeats: u32,
    unsettled: bool,
    sweep: Sweep,
    /// The places of the hits that this sweep has taken in.
    accepted: Vec<usize>,
    records: Vec<Record<f64>>,
    at_first_hit: Estimate,
}

#[derive(Default)]
struct Sweep {
    /// The stop under way.
    next: usize,
    steps: usize,
    chi2: f64,
    worst_chi2: f64,
    dimensions: u32,
    /// The place of the innermost hit that is no outlier.
    first_hit: usize,
}

impl<'a> Fit<'a> {
    fn hit(&self, place: usize) -> &'a Hit {
        &self.hits[self.list[place] as usize]
    }

    fn begin_sweep(&mut self, fitter: &'a Fitter, lane: usize, bundle: &mut Bundle) {
        fitter.planner.plan(self.hits, &self.list, &self.seed.state, &mut self.stops);
        bundle.tracks.set_lane(lane, &Track::new(self.seed.state, self.seed.prior(), self.assumed_pt, -1.0));
        let first_hit = (0..).find(|place| !self.outliers.contains(place)).unwrap_or(0);
        self.sweep = Sweep { first_hit, ..Sweep::default() };
        self.accepted.clear();
        self.records.clear();
        self.aim(fitter, lane, bundle);
    }

    /// Notes the last step and aims the next. Returns false at the end of the sweep.
    #[inline]
    fn advance(&mut self, fitter: &Fitter, lane: usize, bundle: &mut Bundle) -> bool {
        if self.careful || fitter.residuals {
            self.records.push(bundle.records.lane(lane));
        }
        if let (Stop::Hit { place, hit, .. }, Some(chi2)) =
            (self.stops[self.sweep.next], bundle.accepted_chi2(lane))
        {
            self.sweep.chi2 += chi2;
            self.sweep.worst_chi2 = self.sweep.worst_chi2.max(chi2);
            self.sweep.dimensions += hit.dimensions();
            self.accepted.push(place);
        }
        if matches!(self.stops[self.sweep.next], Stop::Hit { place, .. } if place == self.sweep.first_hit) {
            let track = bundle.tracks.lane(lane);
            self.at_first_hit = Estimate { state: track.estimate(), covariance: track.covariance };
        }
        self.sweep.steps += 1;
        self.sweep.next += usize::from(!bundle.under_way(lane));
        let goes_on = self.sweep.next < self.stops.len() && self.sweep.steps < MAX_STEPS;
        if goes_on {
            self.aim(fitter, lane, bundle);
        }
        goes_on
    }

    #[inline(always)]
    fn aim(&self, fitter: &Fitter, lane: usize, bundle: &mut Bundle) {
        let detector = &fitter.filter.detector;
        match self.stops[self.sweep.next] {
            Stop::Hit { place, hit, material, gap } => {
                let gate = if self.outliers.contains(&place) { -1.0 } else { f64::INFINITY };
                bundle.aim_at_hit(lane, hit, material.with_gap(gap), gate);
            }
            Stop::Material(target) => bundle.aim_at(lane, target),
            Stop::Perigee => {
                let state = bundle.tracks.state.lane(lane);
                let curvature = detector.field().bending(state.position) * state.kappa;
                let surface = Surface::closest_approach(&state, curvature, [0.0; 3]);
                bundle.aim_at(lane, &Target { surface, material: SurfaceMaterial::default() });
            }
        }
    }

    /// Judges a sweep that ended in `track`, and prepares the next if there is to be one.
    fn needs_another_sweep(&mut self, fitter: &Fitter, track: &Track<f64>) -> bool {
        let ndf = fitter.degrees_of_freedom(self.sweep.dimensions);
        let pt_of = |kappa| assumed_pt(fitter, kappa, track.covariance[(KAPPA, KAPPA)].sqrt());
        // The more energy a track loses, the more it matters that the loss is that of the right momentum.
        let tilt = (track.state.secant_squared() / self.seed.state.secant_squared()).sqrt();
        let loss = track.assumed_pt / self.assumed_pt * if fitter.has_map { tilt } else { 1.0 } - 1.0;
        let tolerance = 0.15 / (1.0 + 30.0 * loss.abs()).min(5.0);

        if !self.careful {
            let ratio = if fitter.has_field { pt_of(track.state.kappa) / track.assumed_pt } else { 1.0 };
            self.unsettled = (ratio - 1.0).abs() > tolerance;
            let missed = self.accepted.len() < self.list.len();
            let suspicious =
                self.sweep.worst_chi2 > SUSPICIOUS_CHI2 || self.sweep.chi2 > OUTLIER_CHI2[1] + f64::from(ndf);
            self.careful = self.unsettled || missed || suspicious;
            self.assumed_pt *= ratio.clamp(0.7, 1.4);
            return self.careful;
        }

        let (mut worst, mut excess) = (None, 1.0);
        let change = self.unbiased(|place, unbiased| {
            let ratio = unbiased.chi2 / OUTLIER_CHI2[usize::from(self.hit(place).measures_v)];
            if ratio > excess {
                (worst, excess) = (Some(place), ratio);
            }
        });
        let state = &mut self.seed.state;
        let pt = pt_of(state.kappa + change[KAPPA]);
        self.unsettled = (pt / self.assumed_pt - 1.0).abs() > tolerance
            || change[PHI].abs() > 0.05
            || change[SLOPE].abs() > 0.05 * state.secant_squared()
            || change[Z].abs() > 50.0 * state.secant_squared();
        // The filter's derivatives leave out what a map does to the slope, so there the seed must be nearer.
        let is_far = (change[KAPPA] / state.kappa).abs() > 0.03 || change[PHI].abs() > 0.01;
        let is_far = is_far && fitter.has_map && self.repeats < 2;
        state.shift(&change);
        // Going half way keeps a slow track, whose loss depends strongly on its momentum, from swinging.
        self.assumed_pt = if self.repeats < 2 { pt } else { (pt * self.assumed_pt).sqrt() };
        if (self.unsettled || is_far) && self.repeats < MAX_REPEATS {
            self.repeats += 1;
            return true;
        }
        let may_drop = |&place: &usize| {
            self.outliers.len() < self.list.len().div_ceil(4) && ndf > self.hit(place).dimensions() as i32
        };
        let outlier = worst.filter(may_drop);
        self.outliers.extend(outlier);
        outlier.is_some()
    }

    /// Smooths the sweep: visits its hits inside out, and returns the change to its seed.
    fn unbiased(&self, mut visit: impl FnMut(usize, Unbiased)) -> [f64; 5] {
        let mut places = self.accepted.iter().rev();
        smooth(&self.records, &self.seed.prior(), |unbiased| {
            if let Some(&place) = places.next() {
                visit(place, unbiased);
            }
        })
    }

    fn result(&mut self, fitter: &Fitter, track: &Track<f64>) -> Option<Fitted> {
        let Track { state, covariance, .. } = *track;
        let (chi2, ndf) = (self.sweep.chi2, fitter.degrees_of_freedom(self.sweep.dimensions));
        let bending = fitter.filter.detector.field().bending(state.position);
        let (perigee, perigee_covariance) = perigee::perigee(&state, &covariance, bending);
        let finite =
            (perigee_covariance.lower.iter().sum::<f64>() + perigee.z0 + perigee.qop + chi2).is_finite();
        if ndf < 0 || self.accepted.len() < 3 || !finite || (0..5).any(|i| perigee_covariance[(i, i)] <= 0.0)
        {
            return None;
        }
        let flag = |flag, raised: bool| if raised { flag } else { 0 };
        let flags = flag(flags::MOMENTUM_UNMEASURED, state.kappa * state.kappa <= covariance[(KAPPA, KAPPA)])
            | flag(flags::POOR_CHI2, chi2 > 30.0 + 3.0 * f64::from(ndf))
            | flag(flags::NOT_CONVERGED, self.unsettled);

        let mut residuals = Vec::new();
        if fitter.residuals {
            self.unbiased(|place, Unbiased { residual: [u, v], variance, .. }| {
                let measures_v = f64::from(self.hit(place).measures_v);
                residuals.push(
                    [u, v, variance[0].sqrt(), variance[1].sqrt() * measures_v].map(|x| x as f32 + 0.0),
                );
            });
        }
        let mut hits = std::mem::take(&mut self.list);
        if self.accepted.len() < hits.len() {
            hits = self.accepted.iter().rev().map(|&place| hits[place]).collect();
        }
        // Adding 0 turns −0 into 0. The sign of a zero is the one thing that a lane's earlier track can leave behind.
        let (perigee, lower) =
            (perigee.to_array().map(|x| x + 0.0), perigee_covariance.lower.map(|x| x + 0.0));
        Some(Fitted {
            fit: TrackFit { perigee: perigee.into(), plane: None, covariance: lower, chi2, ndf, flags },
            at_perigee: Estimate { state, covariance },
            at_first_hit: self.at_first_hit,
            curvature: bending * state.kappa,
            third_radius: self.hits[hits[2] as usize].radius,
            hits,
            residuals,
        })
    }
}
