//! One run of the Kalman filter over eight tracks in lock step, from their outermost hits to their perigees.

use super::perigee::{AtPerigee, at_perigee};
use super::plan::Stop;
use crate::kalman::material::Crossing;
use crate::kalman::propagation::{HelixArc, Surface};
use crate::kalman::state::{D, Estimate, Track, Z};
use crate::kalman::update::{Innovation, Measurement, projection, residual, update};
use crate::kalman::{Filter, MAX_STEPS, Record, SurfaceMaterial, Target};
use crate::simd::{LANES, Lanewise, Real, Row, Vectorised, bits_from, from_lane, lanewise, parts};

/// A surface whose normal has a smaller z component than this is part of a barrel.
const BARREL_NORMAL: f64 = 0.1;

/// Sums over the hits that a track has taken in.
#[derive(Clone, Copy, Default)]
pub struct Sums<R> {
    pub hits: R,
    pub chi2: R,
    /// The most that one hit has added.
    pub worst_chi2: R,
}
lanewise!(Sums: hits, chi2, worst_chi2);

/// The tracks of a sweep, and what became of them.
#[derive(Default)]
pub struct Lanes {
    /// At the start the seeds, and at the end the best estimates at the perigee.
    pub tracks: Track<Row>,
    pub sums: Sums<Row>,
    pub perigees: AtPerigee<Row>,
    /// A bit for each lane that has reached its perigee.
    pub completed: u32,
    at_first_hit: Track<Row>,
    /// If asked for: each step's record, and the place in its list of the hit that each lane went to.
    records: Vec<(Record<Row>, [u16; LANES])>,
    /// How many steps each lane took before the last stretch to its perigee.
    steps: [usize; LANES],
    /// The tracks after their last stops.
    innermost: Track<Row>,
    /// From the first half of a step to the second.
    surfaces: Surface<Row>,
    arcs: HelixArc<Row>,
    per_rates: Row,
    crossings: Crossing<Row>,
}

impl Lanes {
    /// The track as it enters the layer of its innermost hit.
    pub fn at_first_hit(&self, lane: usize) -> Estimate {
        let Track { state, covariance, .. } = self.at_first_hit.lane(lane);
        Estimate { state, covariance }
    }

    /// A lane's steps, if they were recorded, each with the place of its hit.
    pub fn records(&self, lane: usize) -> impl Iterator<Item = (Record<f64>, usize)> {
        let steps = self.records.iter().take(self.steps[lane]);
        steps.map(move |(record, places)| (record.lane(lane), places[lane].into()))
    }
}

pub struct Sweep<'a> {
    pub filter: &'a Filter,
    /// None is empty. Only the first `count` are wanted, and the others repeat one of those.
    pub plans: [&'a [Stop<'a>]; LANES],
    pub count: usize,
    /// Whether the smoother will need the steps.
    pub is_recorded: bool,
    pub lanes: &'a mut Lanes,
}

impl Vectorised for Sweep<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(mut self, wide: W, narrow: N) {
        let (wanted, mut next) = ((1 << self.count) - 1, [0; LANES]);
        let mut busy: u32 = wanted;
        self.lanes.sums = Sums::default();
        self.lanes.records.clear();
        for step in 1..=MAX_STEPS {
            // A lane that is done goes to its last stop again, to no effect.
            let mut stops = [&self.plans[0][0]; LANES];
            let (mut measured, mut at_first_hit, mut at_last_stop) = (0, 0, 0);
            for lane in 0..LANES {
                let last = self.plans[lane].len() - 1;
                stops[lane] = &self.plans[lane][next[lane].min(last)];
                measured |= u32::from(stops[lane].is_measured) << lane;
                at_first_hit |= u32::from(stops[lane].is_first_hit) << lane;
                at_last_stop |= u32::from(next[lane] == last) << lane;
            }
            if self.is_recorded {
                self.lanes.records.push((Record::default(), stops.map(|stop| stop.place)));
            }
            let (arrived, under_way) = self.approach(wide, &stops, busy);
            for first in (0..LANES).step_by(N::WIDTH) {
                if bits_from::<N>(busy, first) != 0 {
                    self.filter(narrow, first, &stops, measured & arrived & busy);
                }
            }

            let (lanes, passed) = (&mut *self.lanes, busy & !under_way);
            copy_lanes(narrow, &lanes.tracks, &mut lanes.at_first_hit, passed & at_first_hit);
            copy_lanes(narrow, &lanes.tracks, &mut lanes.innermost, passed & at_last_stop);
            for (lane, next) in next.iter_mut().enumerate() {
                *next += (passed >> lane & 1) as usize;
                lanes.steps[lane] = if busy >> lane & 1 == 1 { step } else { lanes.steps[lane] };
            }
            busy &= !(passed & at_last_stop);
            if busy == 0 {
                break;
            }
        }
        self.lanes.completed = 0;
        for first in (0..self.count).step_by(N::WIDTH) {
            self.finish(narrow, first, wanted & !busy);
        }
    }
}

#[inline(always)]
fn copy_lanes<R: Real>(zero: R, from: &Track<Row>, to: &mut Track<Row>, lanes: u32) {
    for first in (0..LANES).step_by(R::WIDTH) {
        if bits_from::<R>(!lanes, first) == 0 {
            to.write::<R>(&from.read(zero, first), first);
        } else if bits_from::<R>(lanes, first) != 0 {
            to.write_if(&from.read(zero, first), zero.mask(lanes >> first), zero, first);
        }
    }
}

impl Sweep<'_> {
    /// The geometry of a step. Returns the bits of the lanes that have arrived, and of those that are under way.
    #[inline(always)]
    fn approach<R: Real>(&mut self, zero: R, stops: &[&Stop; LANES], busy: u32) -> (u32, u32) {
        let (lanes, mut arrived, mut under_way) = (&mut *self.lanes, 0, 0);
        for first in (0..LANES).step_by(R::WIDTH) {
            if bits_from::<R>(busy, first) == 0 {
                continue;
            }
            let stops = &from_lane(stops, first);
            let material = SurfaceMaterial::collect(&parts(stops, |stop| stop.material), zero);
            let target = Target {
                surface: Surface::collect(&parts(stops, |stop| stop.surface), zero),
                material: material.with_gap(f64::collect(&parts(stops, |stop| &stop.gap), zero)),
            };
            let mut track = lanes.tracks.read(zero, first);
            let approach = self.filter.approach(&mut track, &target);
            lanes.tracks.state.write::<R>(&track.state, first);
            lanes.tracks.assumed_pt.write(&track.assumed_pt, first);
            lanes.surfaces.write::<R>(&target.surface, first);
            lanes.arcs.write::<R>(&approach.passage.arc, first);
            lanes.per_rates.write(&approach.per_rate, first);
            lanes.crossings.write::<R>(&approach.crossing, first);
            arrived |= R::bits(approach.passage.arrived) << first;
            under_way |= R::bits(approach.passage.under_way) << first;
        }
        (arrived, under_way)
    }

    /// The algebra of a step: predicts, takes in the hits of the lanes in `with_hits`, and crosses the material.
    #[inline(always)]
    fn filter<R: Real>(&mut self, zero: R, first: usize, stops: &[&Stop; LANES], with_hits: u32) {
        let lanes = &mut *self.lanes;
        let mut record = lanes.records.last_mut().map(|(record, _)| record);
        let (mut track, arc) = (lanes.tracks.read(zero, first), lanes.arcs.read(zero, first));
        let crossing = lanes.crossings.read(zero, first);
        track.predict(&arc);
        // The material lies a little further along the track or a little earlier, and so acts after or before the hit.
        let material_first = (crossing.lever * track.sense).below(0.0);
        if R::any(material_first) {
            crossing.scatter(&mut track, material_first);
        }

        if bits_from::<R>(with_hits, first) != 0 {
            let has_hit = zero.mask(with_hits >> first);
            let (state, surface) = (lanes.tracks.state.read(zero, first), lanes.surfaces.read(zero, first));
            let normal = surface.normal_at(&state.position);
            let hit = Measurement::collect(&parts(&from_lane(stops, first), |stop| stop.measurement), zero);
            let (measured, [u, v]) = hit.compare(&surface, &state.position, has_hit);
            let per_rate = lanes.per_rates.read(zero, first).only_if(has_hit);
            let h = [projection(&state, &u, &normal, per_rate), projection(&state, &v, &normal, per_rate)];
            let (c, residual) = (&track.covariance, residual(measured, h, &track.deviation, has_hit));
            let innovation = Innovation::new([c[(D, D)], c[(D, Z)], c[(Z, Z)]], residual, h, hit.variances);
            let accepted = has_hit & innovation.chi2.below(f64::INFINITY);
            let gain = update(&mut track.deviation, &mut track.covariance, &innovation, accepted);

            let (count, chi2) = (zero.constant(1.0).only_if(accepted), innovation.chi2.only_if(accepted));
            let before = lanes.sums.read(zero, first);
            let worst_chi2 = chi2.at_least(before.worst_chi2);
            lanes
                .sums
                .write(&Sums { hits: before.hits + count, chi2: before.chi2 + chi2, worst_chi2 }, first);
            if let Some(record) = &mut record {
                record.accepted.write(&count, first);
                record.innovation.write::<R>(&innovation, first);
                record.gain.write::<R>(&gain, first);
            }
        }

        let crossing = lanes.crossings.read(zero, first);
        crossing.scatter(&mut track, !material_first);
        let loss_derivative = crossing.lose_energy(&mut track, &self.filter.species);
        let is_barrel = lanes.surfaces.normal[2].read(zero, first).abs().below(BARREL_NORMAL);
        track.relinearise(lanes.arcs.bending.read(zero, first), is_barrel);
        lanes.tracks.write::<R>(&track, first);
        if let Some(record) = record {
            record.arc.write::<R>(&lanes.arcs.read(zero, first), first);
            record.loss_derivative.write(&loss_derivative, first);
        }
    }

    /// Takes the lanes in `ready` from their last stops to their perigees.
    #[inline(always)]
    fn finish<R: Real>(&mut self, zero: R, first: usize, ready: u32) {
        let (lanes, field) = (&mut *self.lanes, self.filter.detector.field());
        lanes.at_first_hit.state.write::<R>(&lanes.at_first_hit.read(zero, first).estimate(), first);
        let (mut track, mut busy) = (lanes.innermost.read(zero, first), zero.mask(ready >> first));
        for _ in 0..MAX_STEPS {
            let curvature = field.bending(track.state.position) * track.state.kappa;
            let passage = track.move_to(&Surface::closest_approach(&track.state, curvature, [0.0; 3]), field);
            track.predict(&passage.arc);
            lanes.tracks.write_if(&Track { state: track.estimate(), ..track }, busy, zero, first);
            lanes.completed |= R::bits(busy & passage.arrived) << first;
            busy = busy & passage.under_way;
            if !R::any(busy) {
                break;
            }
        }
        let Track { state, covariance, .. } = lanes.tracks.read(zero, first);
        lanes.perigees.write(&at_perigee(&state, &covariance, field.bending(state.position)), first);
    }
}
