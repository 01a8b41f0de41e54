//! Fits lists of hits on planes.
//!
//! The filter runs against the flight, from the last hit to the z at which the track is given. A straight track
//! of pixels needs one sweep. Any other is swept again about the smoothed track until that settles.

mod plan;
mod sweep;
mod trajectory;

use std::sync::Arc;

use plan::{Course, Duts, PROBE_VARIANCE, Purpose};
use sweep::{Bundle, Record, Stop, Sweep};
pub use trajectory::{Node, NodeHit};

use super::HitLists;
use super::acceptance::kick;
use super::dut::Prediction;
use super::hit::Hit;
use super::stack::Stack;
use super::transport::{QOP, State, TX, TY, X, Y};
use crate::detector::MIN_HITS;
use crate::kalman::state::{Covariance, each_parameter};
use crate::simd::{LANES, Lanewise};
use crate::vector::{Vector, moved};
use crate::{Detector, InstructionSet, PlaneState, Species, TrackFit, flags};

/// A longer list is no single pass through a detector.
pub const MAX_TRACK_HITS: usize = 1000;
const MAX_SWEEPS: u32 = 12;
/// A track has settled when a sweep changes its slopes by less than this, the momentum of its material by less
/// than this share, and every parameter by less than this share of the prior's width.
const SETTLED: [f64; 3] = [0.003, 0.03, 0.05];
/// The prior is wide enough to weigh nothing, and narrow enough to leave digits for the result. Its width in
/// position is this many times the finest and the coarsest resolution, whichever is more.
const PRIOR_RESOLUTIONS: [f64; 2] = [3000.0, 100.0];
const PRIOR_SLOPE: f64 = 0.1;
/// That in q/p turns a track by this, in rad, but is at most this, in 1/GeV.
const PRIOR_TURN: [f64; 2] = [0.3, 100.0];
/// The range of 1/p at which material is evaluated, in 1/GeV.
const INVERSE_MOMENTA: [f64; 2] = [1e-4, 200.0];

/// What to produce beside the tracks.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub residuals: bool,
    pub predictions: bool,
    pub nodes: bool,
}

/// The fits of some hit lists.
#[derive(Default)]
pub struct Fits {
    /// By list; none for hits that do not determine a track. The perigee is not filled in.
    pub tracks: Vec<Option<TrackFit>>,
    /// By place in the lists: the unbiased residuals in u and v, and their errors.
    pub residuals: Vec<[f32; 4]>,
    /// By list, and then by device under test.
    pub predictions: Vec<Prediction>,
    /// By list.
    pub nodes: Vec<Vec<Node>>,
}

pub struct Fitter {
    detector: Detector,
    stack: Arc<Stack>,
    pub species: Species,
    instruction_set: InstructionSet,
    prior: Covariance<f64>,
}

/// One sweep of one track.
#[derive(Clone, Copy)]
struct Job {
    track: usize,
    start: State<f64>,
    direction: f64,
    /// 1/p at the start, for the material.
    inverse_p: f64,
    sweeps: u32,
    /// Whether the start is known to be near enough.
    is_sure: bool,
    duts: Duts,
}

impl Fitter {
    pub fn new(
        detector: &Detector,
        stack: Arc<Stack>,
        species: Species,
        instruction_set: InstructionSet,
    ) -> Self {
        let measured =
            detector.layers().iter().flat_map(|layer| &layer.resolution[..1 + usize::from(layer.measures_v)]);
        let (finest, coarsest) =
            measured.fold((f64::MAX, 0.0), |(min, max), &own| (own.min(min), own.max(max)));
        let position = (PRIOR_RESOLUTIONS[0] * finest).max(PRIOR_RESOLUTIONS[1] * coarsest);
        let slope = (position / (stack.span[1] - stack.span[0]).max(1.0)).max(PRIOR_SLOPE);
        let qop = (PRIOR_TURN[0] / kick(&stack, detector.magnet())).min(PRIOR_TURN[1]);
        let prior = Covariance::from_errors([position, position, slope, slope, qop]);
        Self { detector: detector.clone(), stack, species, instruction_set, prior }
    }

    /// Fits each list, and puts it in the order of its flight.
    pub fn fit(&self, hits: &[Hit], lists: &mut HitLists, wanted: Wanted) -> Fits {
        let jobs = (0..lists.len()).filter_map(|track| self.first_job(track, hits, lists.get_mut(track)));
        let (jobs, count) =
            (Vec::from_iter(jobs), |is_wanted: bool, count: usize| if is_wanted { count } else { 0 });
        let fits = Fits {
            tracks: vec![None; lists.len()],
            residuals: vec![[0.0; 4]; count(wanted.residuals, lists.places.len())],
            predictions: vec![
                Prediction::default();
                count(wanted.predictions, lists.len() * self.stack.duts.len())
            ],
            nodes: vec![Vec::new(); count(wanted.nodes, lists.len())],
        };
        let guided = &lists.places[..count(self.detector.has_field(), lists.places.len())];
        let guides = guided.iter().map(|&hit| hits[hit as usize].point).collect();
        let mut batch = Batch {
            fitter: self,
            hits,
            lists,
            wanted,
            jobs,
            guides,
            fits,
            bundle: Bundle::default(),
            purposes: Default::default(),
        };
        let mut done = 0;
        while done < batch.jobs.len() {
            let lanes = (batch.jobs.len() - done).min(LANES);
            batch.sweep(done, lanes);
            (0..lanes).for_each(|lane| batch.conclude(batch.jobs[done + lane], lane));
            done += lanes;
        }
        batch.fits
    }

    /// Orders a list, and starts its reference on the line through its outermost pixels.
    fn first_job(&self, track: usize, hits: &[Hit], list: &mut [u32]) -> Option<Job> {
        if !(MIN_HITS..=MAX_TRACK_HITS).contains(&list.len()) {
            return None;
        }
        let hit = |&place: &u32| &hits[place as usize];
        let order = |a: &Hit, b: &Hit| {
            let by_sheet = self.stack.place_of(a).cmp(&self.stack.place_of(b));
            by_sheet.then_with(|| a.point[2].total_cmp(&b.point[2])).then(a.number.cmp(&b.number))
        };
        list.sort_unstable_by(|a, b| order(hit(a), hit(b)));
        let direction = plan::direction(&self.stack, hit(&list[0]), hit(&list[list.len() - 1]));
        if direction < 0.0 {
            list.reverse();
        }
        let [x, y, z] = hit(&list[list.len() - 1]).point;
        let (mut start, mut is_sure) = (State { x: [x, y, 0.0, 0.0, 0.0], z }, false);
        let mut pixels = list.iter().map(hit).filter(|hit| hit.measures_v).map(|hit| hit.point);
        if let Some((a, b)) = pixels.next().zip(pixels.next_back()).filter(|(a, b)| a[2] != b[2]) {
            let [tx, ty] = [0, 1].map(|axis| (b[axis] - a[axis]) / (b[2] - a[2]));
            start = State { x: [b[0], b[1], tx, ty, 0.0], z: b[2] }.drifted(z - b[2]);
            is_sure = !self.detector.has_field() && list.iter().all(|place| hit(place).measures_v);
        }
        let inverse_p = self.stack.assumed_inverse_p2(start.secant_squared()).sqrt();
        Some(Job { track, start, direction, inverse_p, sweeps: 0, is_sure, duts: Duts::None })
    }
}

/// Fits under way.
struct Batch<'a> {
    fitter: &'a Fitter,
    hits: &'a [Hit],
    lists: &'a HitLists,
    wanted: Wanted,
    /// A sweep that calls for another adds it at the end, so the lanes stay full.
    jobs: Vec<Job>,
    /// In a field, by place in the lists: the reference's point at the hit.
    guides: Vec<Vector>,
    fits: Fits,
    bundle: Bundle,
    purposes: [Vec<Purpose>; LANES],
}

impl Batch<'_> {
    /// Runs so many jobs from `first` on, one a lane.
    fn sweep(&mut self, first: usize, lanes: usize) {
        let Self { fitter, bundle, wanted, .. } = self;
        let jobs = &self.jobs[first..first + lanes];
        for (lane, (job, purposes)) in jobs.iter().zip(&mut self.purposes).enumerate() {
            let course = Course {
                stack: &fitter.stack,
                hits: self.hits,
                list: self.lists.get(job.track),
                direction: job.direction,
                start: job.start,
                guide: self.guides.get(self.lists.range(job.track)).unwrap_or_default(),
            };
            bundle.starts.set_lane(lane, &job.start);
            bundle.momenta.set_lane(lane, &(1.0 / job.inverse_p));
            purposes.clear();
            course.plan(job.duts, |stop, purpose| {
                if bundle.stops.len() == purposes.len() {
                    bundle.stops.push(Stop::default());
                }
                bundle.stops[purposes.len()].set_lane(lane, stop);
                purposes.push(purpose);
            });
        }
        self.purposes[lanes..].iter_mut().for_each(Vec::clear);
        let stops = self.purposes.iter().map(Vec::len).max().unwrap_or(0);
        for (lane, purposes) in self.purposes.iter().enumerate() {
            bundle.stops[purposes.len()..stops]
                .iter_mut()
                .for_each(|stop| stop.set_lane(lane, &Stop::waiting()));
        }
        bundle.records.resize(bundle.stops.len(), Record::default());
        let smooths =
            wanted.residuals || wanted.predictions || wanted.nodes || jobs.iter().any(|job| !job.is_sure);
        let magnet = fitter.detector.has_field().then(|| fitter.detector.magnet());
        fitter.instruction_set.run(Sweep {
            bundle,
            stops,
            lanes,
            smooths,
            prior: &fitter.prior,
            magnet,
            species: &fitter.species,
        });
    }

    /// Takes in what a job's sweep gave, and adds the jobs that follow from it.
    fn conclude(&mut self, job: Job, lane: usize) {
        match job.duts {
            Duts::Probe(sheet) => return self.predict(job.track, sheet, lane),
            Duts::All => return self.fits.nodes[job.track] = self.nodes(job.track, lane),
            Duts::None => {}
        }
        let Some(fit) = self.track_fit(&job, lane) else { return };
        let (mut next, mut is_settled) = (job, true);
        if !job.is_sure || self.wanted.predictions || self.wanted.nodes {
            (next, is_settled) = self.improved(job, lane);
        }
        let is_settled = is_settled || job.is_sure;
        if !is_settled && next.sweeps < MAX_SWEEPS {
            return self.jobs.push(next);
        }
        self.fits.tracks[job.track] =
            Some(TrackFit { flags: fit.flags | if is_settled { 0 } else { flags::NOT_CONVERGED }, ..fit });
        if self.wanted.residuals {
            let places = self.lists.range(job.track);
            for (record, purpose) in self.bundle.records.iter().zip(&self.purposes[lane]) {
                let &Purpose::Hit(place) = purpose else { continue };
                let ([u, v], [uu, vv]) = (record.residual.lane(lane), record.variance.lane(lane));
                let measures_v =
                    f64::from(self.hits[self.lists.places[places.start + place] as usize].measures_v);
                self.fits.residuals[places.start + place] =
                    [u, v, uu.sqrt(), vv.sqrt() * measures_v].map(|x| x as f32 + 0.0);
            }
        }
        let probed = self.fitter.stack.duts.iter().filter(|_| self.wanted.predictions);
        let duts = probed.map(|&sheet| Duts::Probe(sheet)).chain(self.wanted.nodes.then_some(Duts::All));
        self.jobs.extend(duts.map(|duts| Job { duts, ..next }));
    }

    /// Whether the hits in a lane say something of a parameter.
    fn measures(&self, parameter: usize, lane: usize) -> bool {
        2.0 * self.bundle.covariances[(parameter, parameter)].lane(lane)
            < self.fitter.prior[(parameter, parameter)]
    }

    /// The job about the smoothed track, and whether that is so near that it would change nothing.
    fn improved(&mut self, job: Job, lane: usize) -> (Job, bool) {
        let (mut change, prior) = (self.bundle.changes.lane(lane), &self.fitter.prior);
        let measures_qop = self.measures(QOP, lane);
        change[QOP] *= f64::from(measures_qop);
        let start = State { x: each_parameter!(i => job.start.x[i] + change[i]), ..job.start };
        let mut inverse_p = self.fitter.stack.assumed_inverse_p2(start.secant_squared()).sqrt();
        if measures_qop {
            let error = self.bundle.covariances[(QOP, QOP)].lane(lane).sqrt();
            inverse_p =
                start.x[QOP].abs().max(inverse_p.min(error)).clamp(INVERSE_MOMENTA[0], INVERSE_MOMENTA[1]);
        }
        let is_settled = change[TX].abs().max(change[TY].abs()) < SETTLED[0]
            && (inverse_p / job.inverse_p - 1.0).abs() < SETTLED[1]
            && (0..5).all(|i| change[i].powi(2) < SETTLED[2].powi(2) * prior[(i, i)])
            && (job.sweeps > 0 || self.guides.is_empty());

        // The hits show where the track is across them, and the reference where it is along a strip.
        let places = self.lists.range(job.track);
        for (record, purpose) in self.bundle.records.iter().zip(&self.purposes[lane]) {
            if let (&Purpose::Hit(place), false) = (purpose, self.guides.is_empty()) {
                let (hit, reference) = (
                    &self.hits[self.lists.places[places.start + place] as usize],
                    record.reference.lane(lane),
                );
                let along = if hit.measures_v { 0.0 } else { -reference.way_to(&hit.point, &hit.axes[1]) };
                self.guides[places.start + place] = moved(hit.point, along, hit.axes[1]);
            }
        }
        (Job { start, inverse_p, sweeps: job.sweeps + 1, ..job }, is_settled)
    }

    fn track_fit(&self, job: &Job, lane: usize) -> Option<TrackFit> {
        let (State { x, z }, mut c) = (self.bundle.ends.lane(lane), self.bundle.covariances.lane(lane));
        let (chi2, measures_qop) = (self.bundle.chi2.lane(lane), self.measures(QOP, lane));
        let dimensions = self.lists.get(job.track).iter().map(|&hit| self.hits[hit as usize].dimensions());
        let ndf = dimensions.sum::<u32>() as i32 - 4 - i32::from(measures_qop);
        let is_finite = (c.lower.iter().sum::<f64>() + x.iter().sum::<f64>() + chi2).is_finite();
        let is_seen = |slope| self.measures(slope, lane) || !measures_qop && !self.guides.is_empty();
        if ndf < 0 || !is_finite || !is_seen(TX) || !is_seen(TY) || (0..5).any(|i| c[(i, i)] <= 0.0) {
            return None;
        }
        (0..QOP).for_each(|i| c[(QOP, i)] *= job.direction);
        if self.guides.is_empty() {
            c[(QOP, QOP)] = job.inverse_p.powi(2);
        }
        // Adding 0 turns −0 into 0. The sign of a zero is the one thing that the other lanes can change.
        let qop = if measures_qop { x[QOP] * job.direction } else { 0.0 };
        let [x, y, tx, ty, qop, z] = [x[X], x[Y], x[TX], x[TY], qop, z].map(|value| value + 0.0);
        let flag = |flag, is_raised: bool| if is_raised { flag } else { 0 };
        Some(TrackFit {
            plane: Some(PlaneState { x, y, tx, ty, qop, z, direction: job.direction as i8 }),
            covariance: c.lower.map(|value| value + 0.0),
            chi2,
            ndf,
            flags: flag(flags::MOMENTUM_UNMEASURED, qop * qop <= c[(QOP, QOP)])
                | flag(flags::POOR_CHI2, chi2 > 30.0 + 3.0 * f64::from(ndf)),
            ..TrackFit::default()
        })
    }

    /// The smoother compares a probe, like any hit, with the track of all the others.
    fn predict(&mut self, track: usize, sheet: usize, lane: usize) {
        let (stack, purposes) = (&self.fitter.stack, &self.purposes[lane]);
        let stop = purposes.iter().position(|&purpose| purpose == Purpose::Sheet(sheet));
        let (Some(stop), Some(number)) = (stop, stack.duts.iter().position(|&own| own == sheet)) else {
            return;
        };
        let (record, face) = (&self.bundle.records[stop], &stack.sheets[sheet].face);
        let (reference, [u, v]) = (record.reference.lane(lane), record.residual.lane(lane));
        self.fits.predictions[track * stack.duts.len() + number] = Prediction {
            point: moved(moved(reference.point(), -u, face.u), -v, face.v).map(|x| x + 0.0),
            slopes: reference.slopes().map(|slope| slope + 0.0),
            errors: record.variance.lane(lane).map(|variance| (variance - PROBE_VARIANCE).max(0.0).sqrt()),
        };
    }
}
