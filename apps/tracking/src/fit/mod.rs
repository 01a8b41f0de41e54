//! Fits lists of hits.
//!
//! The filter runs once from the outermost hit to the perigee. Only a track with a suspicious χ² or a poor
//! seed is run again, with the smoother, to drop an outlier or to start from a better estimate.
//! Tracks with the same number of steps run in lock step, one a lane.

mod perigee;
mod plan;
mod progress;
pub mod seed;
mod sweep;
#[cfg(test)]
mod tests;

use plan::{Planner, Stop};
use progress::{Fit, Outcome};
use seed::Seed;
use sweep::{Lanes, Sweep};

use crate::TrackFit;
use crate::beam::Beam;
use crate::detector::Field;
use crate::hit::Hit;
use crate::kalman::state::Estimate;
use crate::kalman::{Filter, Record};
use crate::simd::{LANES, Lanewise};

/// So many fits are sorted together: enough to find eight of a length, and few enough for the cache.
const WAVE: usize = 64;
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
        self.fit_into(requests, |result| result)
    }

    /// The same, with each result made in a `slot` of something larger, which saves copying it.
    pub fn fit_into<T: Default>(
        &self,
        requests: &[Request],
        slot: fn(&mut T) -> &mut Option<Fitted>,
    ) -> Vec<T> {
        let mut results = Vec::from_iter(requests.iter().map(|_| T::default()));
        self.fit_from(requests, &|seed| seed, &mut Vec::from_iter(results.iter_mut().map(slot)));
        results
    }

    /// Each seed is first passed through `adjust`.
    fn fit_from(
        &self,
        requests: &[Request],
        adjust: &dyn Fn(Seed) -> Seed,
        results: &mut [&mut Option<Fitted>],
    ) {
        let (detector, mut points) = (&self.filter.detector, Vec::new());
        let mut waiting =
            requests.iter().enumerate().filter_map(|(number, &Request { hits, list: given })| {
                let mut list = Vec::with_capacity(given.len());
                list.extend(given.iter().filter(|&&hit| !hits[hit as usize].is_stray));
                if list.len() < 3 || given.len() > MAX_TRACK_HITS {
                    return None;
                }
                seed::order(hits, &mut list);
                let seed = seed::estimate(hits, &list, detector.layers(), detector.field(), &mut points);
                Some(Fit::new(self, number, hits, list, adjust(seed)))
            });
        let (mut fits, mut wave) = (Vec::with_capacity(WAVE.min(requests.len())), Wave::default());
        loop {
            let room = WAVE - fits.len();
            fits.extend(waiting.by_ref().take(room));
            if fits.is_empty() {
                return;
            }
            wave.run(self, &mut fits, results);
        }
    }
}

/// The memory for one sweep each of many fits.
#[derive(Default)]
struct Wave<'a> {
    stops: Vec<Stop<'a>>,
    /// For each fit: whether it is careful, its number of stops, its first stop and its place.
    order: Vec<(bool, u32, u32, u32)>,
    lanes: Lanes,
    records: Vec<Record<f64>>,
    accepted: Vec<usize>,
}

impl<'a> Wave<'a> {
    /// Leaves in `fits` those that need another sweep.
    fn run(&mut self, fitter: &'a Fitter, fits: &mut Vec<Fit<'a>>, results: &mut [&mut Option<Fitted>]) {
        let Self { stops, order, lanes, records, accepted } = self;
        stops.clear();
        stops.reserve(fits.iter().map(|fit| fit.list.len() + plan::USUAL_PASSIVES).sum());
        order.clear();
        for (fit, place) in fits.iter().zip(0..) {
            let first = stops.len();
            fitter.planner.plan(fit, stops);
            order.push((fit.careful, (stops.len() - first) as u32, first as u32, place));
        }
        order.sort_unstable_by_key(|&(careful, count, _, place)| {
            u64::from(careful) << 63 | u64::from(count) << 32 | u64::from(place)
        });
        for batch in order.chunks(LANES) {
            let plans = std::array::from_fn(|lane| {
                let (_, count, first, place) = batch[lane.min(batch.len() - 1)];
                lanes.tracks.set_lane(lane, &fits[place as usize].start());
                &stops[first as usize..][..count as usize]
            });
            let is_recorded = fitter.residuals || batch.iter().any(|&(careful, ..)| careful);
            let (filter, count) = (&fitter.filter, batch.len());
            filter.instruction_set.run(Sweep { filter, plans, count, is_recorded, lanes });

            for (lane, &(careful, .., place)) in batch.iter().enumerate() {
                records.clear();
                accepted.clear();
                if careful || fitter.residuals {
                    for (record, place) in lanes.records(lane) {
                        records.push(record);
                        accepted.extend((record.accepted > 0.0).then_some(place));
                    }
                }
                let (fit, outcome) = (&mut fits[place as usize], &Outcome { lanes, lane, records, accepted });
                if lanes.completed >> lane & 1 == 0 {
                    fit.list.clear();
                } else if !fit.needs_another_sweep(fitter, outcome) {
                    *results[fit.request] = fit.result(fitter, outcome);
                    fit.list.clear();
                }
            }
        }
        fits.retain(|fit| !fit.list.is_empty());
    }
}
