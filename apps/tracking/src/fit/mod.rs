//! Fits lists of hits.
//!
//! The filter runs once from the outermost hit to the perigee. Only a track with a suspicious χ² or a poor
//! seed is smoothed, and run again if that finds an outlier or a much better estimate to start from.
//! Tracks with the same number of steps run in lock step, one a lane.

mod perigee;
mod plan;
mod progress;
mod seed;
mod sweep;
#[cfg(test)]
mod tests;

use plan::{Planner, Planning, Stop};
use progress::{Fit, Outcome};
use smallvec::SmallVec;
use sweep::{Lanes, Smoothing, Sweep};

use crate::TrackFit;
use crate::beam::Beam;
use crate::detector::Field;
use crate::hit::Hit;
use crate::kalman::Filter;
use crate::kalman::state::Estimate;
use crate::simd::LANES;

/// So many fits are sorted together: enough to find eight of a length, and few enough for the cache.
const WAVE: usize = 64;
/// A longer list is no single pass through a detector.
pub const MAX_TRACK_HITS: usize = 1000;

/// A track's hits, as numbers among those of their event. Most lists need no memory of their own.
pub type HitList = SmallVec<[u32; 18]>;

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
    pub hits: HitList,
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
        self.fit_into(requests, |result| result)
    }

    /// The same, with each result made in a `slot` of something larger, which saves copying it.
    pub fn fit_into<T: Default>(
        &self,
        requests: &[Request],
        slot: fn(&mut T) -> &mut Option<Fitted>,
    ) -> Vec<T> {
        let mut results = Vec::from_iter(requests.iter().map(|_| T::default()));
        self.fit_all(requests, &mut Vec::from_iter(results.iter_mut().map(slot)));
        results
    }

    fn fit_all(&self, requests: &[Request], results: &mut [&mut Option<Fitted>]) {
        // Lists of one length, one after another, fill the lanes, and the processor foresees where their loops end.
        let mut numbers = Vec::from_iter(0..requests.len());
        numbers.sort_unstable_by_key(|&number| requests[number].list.len());
        let (mut wave, mut points) = (Wave::new(self, requests.len()), Vec::new());
        loop {
            while let Some(number) = numbers.pop_if(|_| wave.fits.len() < WAVE) {
                if let Some(fit) = Fit::new(self, number, requests[number], &mut points) {
                    wave.fits.push(fit);
                }
            }
            if wave.fits.is_empty() {
                return;
            }
            wave.run(results);
        }
    }
}

/// Fits that are under way, and the memory for one sweep of each.
struct Wave<'a> {
    fitter: &'a Fitter,
    fits: Vec<Fit<'a>>,
    stops: Vec<Stop<'a>>,
    /// For each fit, from the highest bits down: its number of stops, whether it is careful, and its place.
    order: Vec<u32>,
    lanes: Box<Lanes>,
}

impl<'a> Wave<'a> {
    fn new(fitter: &'a Fitter, fits: usize) -> Self {
        let fits = fits.min(WAVE);
        let (order, fits) = (Vec::with_capacity(fits), Vec::with_capacity(fits));
        Self { fitter, fits, stops: Vec::new(), order, lanes: Box::new(Lanes::new()) }
    }

    /// Leaves in `fits` those that need another sweep.
    fn run(&mut self, results: &mut [&mut Option<Fitted>]) {
        let Self { fitter, fits, stops, order, lanes } = self;
        let filter = &fitter.filter;
        filter.instruction_set.run_single(Planning { planner: &fitter.planner, fits, stops });
        order.clear();
        let key =
            |(fit, place): (&Fit, u32)| (fit.stop_count as u32) << 17 | u32::from(fit.careful) << 16 | place;
        order.extend(fits.iter().zip(0..).map(key));
        order.sort_unstable();

        for batch in order.rchunks(LANES) {
            let batch = || batch.iter().map(|&key| usize::from(key as u16)).enumerate();
            let mut next_stops = [0; LANES];
            for (lane, place) in batch() {
                fits[place].start(lanes, lane);
                next_stops[lane] = fits[place].first_stop as u32;
            }
            filter.instruction_set.run(Sweep { filter, stops, next_stops, lanes });

            let mut careful = 0;
            for (lane, place) in batch() {
                let fit = &mut fits[place];
                careful |= u32::from(fit.needs_smoothing(fitter, Outcome { lanes, lane })) << lane;
            }
            let wanted = lanes.completed & if fitter.residuals { u32::MAX } else { careful };
            if wanted != 0 {
                filter.instruction_set.run(Smoothing { lanes, wanted });
            }

            for (lane, place) in batch() {
                let (fit, outcome) = (&mut fits[place], Outcome { lanes, lane });
                if lanes.completed >> lane & 1 == 1 {
                    if fit.careful && fit.needs_another_sweep(fitter, outcome) {
                        continue;
                    }
                    fit.finish(fitter, outcome, results[fit.request]);
                }
                fit.list.clear();
            }
        }
        fits.retain(|fit| !fit.list.is_empty());
    }
}
