//! One run of the Kalman filter over eight tracks in lock step, from their outermost hits to their perigees.
//!
//! A step has four stages. Those that are long chains of arithmetic take all lanes at once, which hides their
//! latency, and those that need the whole covariance take one register's lanes at a time.

use std::hint::{black_box, select_unpredictable};

use super::perigee::{AtPerigee, at_perigee};
use super::plan::{Marks, Stop};
use crate::Species;
use crate::detector::Field;
use crate::kalman::material::Crossing;
use crate::kalman::propagation::{HelixArc, Passage, Surface, Transposed};
use crate::kalman::smoother::{Smoother, Unbiased};
use crate::kalman::state::{Covariance, D, Estimate, State, Track, Z};
use crate::kalman::update::{Innovation, Measurement, projection, residual, update};
use crate::kalman::{Filter, MAX_STEPS, SurfaceMaterial, Target};
use crate::simd::{LANES, Lanewise, Real, Row, Vectorised, bits_from, from_lane, lanewise, parts};

/// A surface whose normal has a smaller z component than this is part of a barrel.
const BARREL_NORMAL: f64 = 0.1;
/// A hit that adds this much to the χ² makes the fit look for outliers.
const SUSPICIOUS_CHI2: f64 = 15.0;
/// Room for this many steps is taken at once.
const USUAL_STEPS: usize = 24;

/// Sums over the hits that a track has taken in.
#[derive(Clone, Copy, Default)]
pub struct Sums<R> {
    pub hits: R,
    pub chi2: R,
}
lanewise!(Sums: hits, chi2);

/// What the smoother needs to know of a step.
#[derive(Clone, Default)]
struct Step {
    /// Where each lane went, as a place among the stops.
    stops: [u32; LANES],
    /// A bit for each lane that took in a hit.
    with_hit: u32,
    arc: HelixArc<Row>,
    innovation: Innovation<Row>,
    gain: [[Row; 2]; 5],
    /// dκ'/dκ of the energy loss.
    loss_derivative: Row,
    /// What the smoother makes of the hit.
    unbiased: Unbiased<Row>,
}

/// What the first stage of a step leaves for the others.
#[derive(Default)]
struct Arrival {
    surface: Surface<Row>,
    /// The path a unit of distance from the surface, or 0 for a lane that has not arrived.
    per_rate: Row,
    crossing: Crossing<Row>,
    /// The hit less the state, along u and v, and its variances.
    measured: [Row; 2],
    variances: [Row; 2],
    /// A bit for each lane that has arrived, and for each that is still under way.
    arrived: u32,
    under_way: u32,
}

/// The tracks of a sweep, and what became of them.
#[derive(Default)]
pub struct Lanes {
    /// At the start the seeds, and at the end the best estimates at the perigee.
    pub states: State<Row>,
    pub covariances: Covariance<Row>,
    pub assumed_pts: Row,
    /// The variances of the seeds.
    pub priors: [Row; 5],
    pub sums: Sums<Row>,
    pub perigees: AtPerigee<Row>,
    /// A bit for each lane that has reached its perigee.
    pub completed: u32,
    /// The same for those whose results are finite, with positive variances.
    pub sound: u32,
    /// The same for those with a hit that may be an outlier.
    pub suspicious: u32,
    /// What the smoother would add to the seeds.
    pub changes: [Row; 5],
    deviations: [Row; 5],
    at_first_hit: Track<Row>,
    /// The first `step_count` are of the last sweep.
    steps: Vec<Step>,
    step_count: usize,
    arrival: Arrival,
}

impl Lanes {
    pub fn new() -> Self {
        Self { steps: Vec::with_capacity(USUAL_STEPS), ..Self::default() }
    }

    /// The track as it enters the layer of its innermost hit.
    #[inline]
    pub fn at_first_hit(&self, lane: usize) -> Estimate {
        let Track { state, covariance, .. } = self.at_first_hit.lane(lane);
        Estimate { state, covariance }
    }

    /// The hits that a lane took in, inside out: each one's place among the stops, and its residual if it was smoothed.
    pub fn accepted(&self, lane: usize) -> impl Iterator<Item = (usize, Unbiased)> {
        let steps = self.steps[..self.step_count].iter().rev();
        steps
            .filter(move |step| step.with_hit >> lane & 1 == 1)
            .map(move |step| (step.stops[lane] as usize, step.unbiased.lane(lane)))
    }

    #[inline(always)]
    fn track<R: Real>(&self, zero: R, first: usize) -> Track<R> {
        Track {
            state: self.states.read(zero, first),
            deviation: self.deviations.read(zero, first),
            covariance: self.covariances.read(zero, first),
            assumed_pt: self.assumed_pts.read(zero, first),
            sense: zero.constant(-1.0),
            scattering_scale: zero.constant(1.0),
        }
    }
}

/// Runs the filter from the seeds in [`Lanes`].
pub struct Sweep<'a> {
    pub filter: &'a Filter,
    pub stops: &'a [Stop<'a>],
    /// Where each lane starts among the stops. One that is not wanted starts at an end.
    pub next_stops: [u32; LANES],
    pub lanes: &'a mut Lanes,
}

/// Runs its body for the first lane of each vector of type `$real` that has any of `$bits`.
macro_rules! each_vector {
    ($first:ident, $real:ty, $bits:expr => $body:expr) => {{
        for $first in (0..LANES).step_by(<$real>::WIDTH) {
            if bits_from::<$real>($bits, $first) != 0 {
                $body;
            }
        }
        // Or else the compiler would keep values for the next stage, and spill them.
        black_box(());
    }};
}

impl Vectorised for Sweep<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, wide: W, narrow: N) {
        let Self { filter, stops: all_stops, mut next_stops, lanes } = self;
        // See `each_vector`: the compiler must take it that any of the lanes' values may be looked at.
        let lanes = black_box(lanes);
        let wanted = Marks::of(&stops_at(all_stops, &next_stops)).busy();
        each_vector!(first, N, wanted => lanes.start(narrow, first));
        (lanes.step_count, lanes.suspicious) = (0, 0);
        let unfinished = loop {
            // A lane that is done stays at its end, where a step has no effect.
            let stops = stops_at(all_stops, &next_stops);
            let marks = Marks::of(&stops);
            let busy = marks.busy();
            if busy == 0 || lanes.step_count == MAX_STEPS {
                break busy;
            }
            lanes.begin_step(next_stops);
            // Idle lanes too, or a wide vector would take them to their last surface again.
            each_vector!(first, N, u32::MAX => lanes.aim(narrow, first, &stops));
            // The constant field has code of its own, which has fewer values to keep in registers.
            match *filter.detector.field() {
                Field::Constant(tesla) => {
                    each_vector!(first, W, busy => lanes.propagate(wide, first, &Field::Constant(tesla)));
                }
                ref map => each_vector!(first, W, busy => lanes.propagate(wide, first, map)),
            }
            each_vector!(first, W, busy => lanes.size_up_material(wide, first, filter, &stops));
            let with_hit = marks.hits() & lanes.arrival.arrived;
            lanes.steps[lanes.step_count].with_hit = with_hit;
            each_vector!(first, N, with_hit => lanes.locate_hits(narrow, first, &stops, with_hit));
            each_vector!(first, N, busy => lanes.predict(narrow, first));
            each_vector!(first, W, with_hit => lanes.weigh_hits(wide, first, with_hit));
            each_vector!(first, N, busy => match bits_from::<N>(with_hit, first) {
                0 => lanes.update(narrow, first, &filter.species, false),
                _ => lanes.update(narrow, first, &filter.species, true),
            });
            each_vector!(first, W, busy => lanes.relinearise(wide, first, busy));

            let passed = busy & !lanes.arrival.under_way;
            let at_first_hit = passed & marks.first_hits();
            each_vector!(first, N, at_first_hit => lanes.note_first_hit(narrow, first, at_first_hit));
            for (lane, next_stop) in next_stops.iter_mut().enumerate() {
                *next_stop = select_unpredictable(passed >> lane & 1 == 1, stops[lane].next, *next_stop);
            }
            lanes.step_count += 1;
        };
        (lanes.completed, lanes.sound) = (0, 0);
        each_vector!(first, W, wanted => lanes.finish(wide, first, filter, wanted & !unfinished));
    }
}

#[inline(always)]
fn stops_at<'a>(stops: &'a [Stop<'a>], next_stops: &[u32; LANES]) -> [&'a Stop<'a>; LANES] {
    let mut found = [&stops[0]; LANES];
    for lane in 0..LANES {
        found[lane] = &stops[next_stops[lane] as usize];
    }
    found
}

impl Lanes {
    #[inline(always)]
    fn start<R: Real>(&mut self, zero: R, first: usize) {
        self.covariances.write(&Covariance::diagonal(self.priors.read(zero, first)), first);
        self.deviations.write::<R>(&[zero; 5], first);
        self.sums.write(&Sums { hits: zero, chi2: zero }, first);
    }

    #[inline(always)]
    fn begin_step(&mut self, stops: [u32; LANES]) {
        if self.step_count == self.steps.len() {
            self.steps.resize_with(self.step_count + 1, Step::default);
        }
        let (step, arrival) = (&mut self.steps[self.step_count], &mut self.arrival);
        step.stops = stops;
        (arrival.arrived, arrival.under_way) = (0, 0);
    }

    #[inline(always)]
    fn aim<R: Real>(&mut self, zero: R, first: usize, stops: &[&Stop; LANES]) {
        let surfaces = parts(&from_lane(stops, first), |stop| stop.surface);
        self.arrival.surface.write(&Surface::gather(&surfaces, zero), first);
    }

    /// Moves the states to their stops, or one step towards them in a field map.
    #[inline(always)]
    fn propagate<R: Real>(&mut self, zero: R, first: usize, field: &Field) {
        let (mut track, surface) = (self.track(zero, first), self.arrival.surface.read(zero, first));
        let Passage { state, arc, arrived, under_way } = track.move_to(&surface, field);
        self.states.write::<R>(&state, first);
        self.assumed_pts.write(&track.assumed_pt, first);
        self.steps[self.step_count].arc.write::<R>(&arc, first);
        self.arrival.per_rate.write(&surface.per_rate(&state).only_if(arrived), first);
        self.arrival.arrived |= R::bits(arrived) << first;
        self.arrival.under_way |= R::bits(under_way) << first;
    }

    #[inline(always)]
    fn size_up_material<R: Real>(&mut self, zero: R, first: usize, filter: &Filter, stops: &[&Stop; LANES]) {
        let (stops, track, arrival) = (&from_lane(stops, first), self.track(zero, first), &mut self.arrival);
        let gap = zero.gather_one(&parts(stops, |stop| &stop.gap));
        let material = SurfaceMaterial::gather(&parts(stops, |stop| stop.material), gap);
        let target = Target { surface: arrival.surface.read(zero, first), material };
        let crossing = filter.crossing(&track, &target, arrival.per_rate.read(zero, first));
        arrival.crossing.write::<R>(&crossing, first);
    }

    /// Works out the measurements m and their derivatives H.
    #[inline(always)]
    fn locate_hits<R: Real>(&mut self, zero: R, first: usize, stops: &[&Stop; LANES], with_hit: u32) {
        let (stops, has_hit) = (&from_lane(stops, first), zero.mask(with_hit >> first));
        let (step, arrival) = (&mut self.steps[self.step_count], &mut self.arrival);
        let hit = Measurement::gather(&parts(stops, |stop| stop.measurement), zero);
        arrival.variances.write::<R>(&hit.variances, first);
        let (state, surface) = (&self.states.read(zero, first), arrival.surface.read(zero, first));
        let (measured, [u, v]) = hit.compare(&surface, &state.position, has_hit);
        arrival.measured.write::<R>(&measured, first);
        let (normal, per_rate) =
            (surface.normal_at(&state.position), arrival.per_rate.read(zero, first).only_if(has_hit));
        let h = [projection(state, &u, &normal, per_rate), projection(state, &v, &normal, per_rate)];
        step.innovation.h.write::<R>(&h, first);
    }

    /// Carries the errors to the stops, and through the material that comes before a hit.
    #[inline(always)]
    fn predict<R: Real>(&mut self, zero: R, first: usize) {
        let (mut track, crossing) = (self.track(zero, first), self.arrival.crossing.read(zero, first));
        track.predict(&self.steps[self.step_count].arc.read(zero, first));
        let now = crossing.comes_first(&track);
        crossing.scatter(&mut track, now);
        self.deviations.write::<R>(&track.deviation, first);
        self.covariances.write(&track.covariance, first);
    }

    /// Compares the tracks with their hits.
    #[inline(always)]
    fn weigh_hits<R: Real>(&mut self, zero: R, first: usize, with_hit: u32) {
        let Track { deviation, covariance: c, .. } = self.track(zero, first);
        let (step, arrival) = (&mut self.steps[self.step_count], &self.arrival);
        let (has_hit, h) = (zero.mask(with_hit >> first), step.innovation.h.read(zero, first));
        let residual = residual(arrival.measured.read(zero, first), h, &deviation, has_hit);
        let variances = arrival.variances.read(zero, first);
        let innovation = Innovation::new([c[(D, D)], c[(D, Z)], c[(Z, Z)]], residual, h, variances);
        step.innovation.residual.write::<R>(&residual, first);
        step.innovation.weight.write::<R>(&innovation.only_if(has_hit).weight, first);

        let (before, chi2) = (self.sums.read(zero, first), innovation.chi2.only_if(has_hit));
        let hits = before.hits + zero.constant(1.0).only_if(has_hit);
        self.sums.write(&Sums { hits, chi2: before.chi2 + chi2 }, first);
        self.suspicious |= R::bits(chi2.above(SUSPICIOUS_CHI2)) << first;
    }

    /// Takes in the hits, if there are any, and crosses the rest of the material.
    #[inline(always)]
    fn update<R: Real>(&mut self, zero: R, first: usize, species: &Species, has_hits: bool) {
        let (mut track, step) = (self.track(zero, first), &mut self.steps[self.step_count]);
        if has_hits {
            let innovation = step.innovation.read(zero, first);
            let gain = update(&mut track.deviation, &mut track.covariance, &innovation, zero.below(1.0));
            step.gain.write::<R>(&gain, first);
        }
        let crossing = self.arrival.crossing.read(zero, first);
        let now = !crossing.comes_first(&track);
        crossing.scatter(&mut track, now);
        step.loss_derivative.write(&crossing.lose_energy(&mut track, species), first);
        self.states.kappa.write(&track.state.kappa, first);
        self.deviations.write::<R>(&track.deviation, first);
        self.covariances.write(&track.covariance, first);
        self.assumed_pts.write(&track.assumed_pt, first);
    }

    #[inline(always)]
    fn relinearise<R: Real>(&mut self, zero: R, first: usize, busy: u32) {
        let (mut track, bending) = (self.track(zero, first), &self.steps[self.step_count].arc.bending);
        let in_barrel = self.arrival.surface.normal[2].read(zero, first).abs().below(BARREL_NORMAL);
        track.relinearise(bending.read(zero, first), in_barrel, zero.mask(busy >> first));
        self.states.write::<R>(&track.state, first);
        self.deviations.write::<R>(&track.deviation, first);
    }

    #[inline(always)]
    fn note_first_hit<R: Real>(&mut self, zero: R, first: usize, lanes: u32) {
        let (Track { state, deviation, covariance, .. }, mask) =
            (self.track(zero, first), zero.mask(lanes >> first));
        self.at_first_hit.state.write_if(&state, mask, zero, first);
        self.at_first_hit.deviation.write_if(&deviation, mask, zero, first);
        self.at_first_hit.covariance.write_if(&covariance, mask, zero, first);
    }

    /// Takes the lanes in `ready` from their last stops to their perigees.
    #[inline(always)]
    fn finish<R: Real>(&mut self, zero: R, first: usize, filter: &Filter, ready: u32) {
        let field = filter.detector.field();
        self.at_first_hit.state.write::<R>(&self.at_first_hit.read(zero, first).estimate(), first);
        let (mut track, mut busy) = (self.track(zero, first), zero.mask(ready >> first));
        for _ in 0..MAX_STEPS {
            let curvature = field.bending(track.state.position) * track.state.kappa;
            let mut surface = Surface::closest_approach(&track.state, curvature, [0.0; 3]);
            surface.offset = R::select(busy, surface.offset, zero.constant(Surface::NOWHERE.offset));
            let passage = track.move_to(&surface, field);
            track.predict(&passage.arc);
            self.completed |= R::bits(passage.arrived) << first;
            busy = passage.under_way;
            if !R::any(busy) {
                break;
            }
        }
        let state = track.estimate();
        self.states.write::<R>(&state, first);
        self.covariances.write(&track.covariance, first);
        self.assumed_pts.write(&track.assumed_pt, first);
        let perigees = at_perigee(&state, &track.covariance, field.bending(state.position));
        self.perigees.write(&perigees, first);
        self.sound |=
            R::bits(perigees.is_sound() & self.sums.chi2.read(zero, first).below(f64::INFINITY)) << first;
    }
}

/// Runs the smoother back over the last sweep of the lanes in `wanted`.
pub struct Smoothing<'a> {
    pub lanes: &'a mut Lanes,
    pub wanted: u32,
}

impl Vectorised for Smoothing<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, _: W, narrow: N) {
        each_vector!(first, N, self.wanted => self.lanes.smooth(narrow, first));
    }
}

impl Lanes {
    #[inline(always)]
    fn smooth<R: Real>(&mut self, zero: R, first: usize) {
        let mut smoother = Smoother::new(zero);
        // Behind the innermost hit there is nothing to undo.
        let has_hit = |step: &Step| bits_from::<R>(step.with_hit, first) != 0;
        let count = self.steps[..self.step_count].iter().rposition(has_hit).map_or(0, |last| last + 1);
        for step in self.steps[..count].iter_mut().rev() {
            smoother.undo_loss(step.loss_derivative.read(zero, first));
            if has_hit(step) {
                let innovation = step.innovation.read(zero, first);
                step.unbiased.write(&smoother.undo_update(&innovation, &step.gain.read(zero, first)), first);
            }
            smoother.undo_transport(&Transposed(step.arc.read(zero, first)));
        }
        let prior = Covariance::diagonal(self.priors.read(zero, first));
        self.changes.write::<R>(&smoother.change(&prior), first);
    }
}
