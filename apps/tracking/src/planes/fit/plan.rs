//! Lists the planes at which a track's fit stops, against its flight.

use super::sweep::Stop;
use crate::kalman::material::Matter;
use crate::planes::hit::Hit;
use crate::planes::stack::{Sheet, Stack, tube_crossings};
use crate::planes::transport::State;
use crate::vector::{Vector, minus, radius};

/// The variance of a probe, in mm². The track's prediction for it does not depend on this.
pub const PROBE_VARIANCE: f64 = 1e-4;
/// A track from a long collision region is given within this many sigma of its middle.
const TARGET_SIGMAS: f64 = 5.0;

/// What a stop is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The hit at this place in the track's list.
    Hit(usize),
    /// A sheet on which the track has none.
    Sheet(usize),
    Other,
}

/// Which devices under test a fit goes to, wherever they lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Duts {
    None,
    /// The one on this sheet, with a probe: a hit that is there only to be predicted.
    Probe(usize),
    All,
}

/// A track as far as it is known.
pub struct Course<'a> {
    pub stack: &'a Stack,
    pub hits: &'a [Hit],
    /// Along its flight.
    pub list: &'a [u32],
    pub direction: f64,
    /// The reference at its last hit.
    pub start: State<f64>,
    /// In a field, its point near each hit. Otherwise empty.
    pub guide: &'a [Vector],
}

impl Stop<f64> {
    /// No stop at all.
    pub fn waiting() -> Self {
        Self { variances: [1.0; 2], obliquity: 1.0, ..Self::default() }
    }

    #[inline]
    fn at(point: Vector, normal: Vector, matter: Matter<f64>) -> Self {
        Self { point, normal, matter, ..Self::waiting() }
    }
}

/// +1 if a track flies towards greater z. Its hits are in the order of z.
pub fn direction(stack: &Stack, first: &Hit, last: &Hit) -> f64 {
    let Some(beam) = stack.target.filter(|_| stack.both_ways) else { return 1.0 };
    let is_backward = if first.measures_v && last.measures_v {
        radius(last.point) < radius(first.point)
    } else {
        first.point[2] + last.point[2] < 2.0 * beam.centre[2]
    };
    if is_backward { -1.0 } else { 1.0 }
}

impl Course<'_> {
    fn hit(&self, place: usize) -> &Hit {
        &self.hits[self.list[place] as usize]
    }

    /// Roughly the track between the hit at `place` and the one before it.
    #[inline]
    fn chord(&self, place: usize) -> State<f64> {
        let place = place.clamp(1, self.list.len() - 1);
        let Some(&[from, to]) = self.guide.get(place - 1..=place) else { return self.start };
        let [x, y, z] = minus(to, from);
        let per_z = if z.abs() > 0.0 { 1.0 / z } else { 0.0 };
        State { x: [to[0], to[1], x * per_z, y * per_z, 0.0], z: to[2] }
    }

    /// The z at which its parameters are given: the first layer's, or that of its origin in the target.
    fn end_z(&self) -> f64 {
        let Some(beam) = self.stack.target else { return self.stack.span[0] };
        let mut z = beam.centre[2];
        if self.stack.both_ways {
            let (line, reach) = (self.chord(0), TARGET_SIGMAS * beam.sigma_z);
            let [tx, ty] = line.slopes();
            let nearest = line.z + line.way_to(&beam.centre, &[tx, ty, 0.0]) / (tx * tx + ty * ty + 1e-30);
            z = nearest.clamp(z - reach, z + reach);
        }
        let first = self.stack.sheets[self.stack.place_of(self.hit(0))].z();
        if self.direction * (first - z) < 0.0 { first } else { z }
    }

    /// Gives `visit` each stop.
    #[inline]
    pub fn plan(&self, duts: Duts, mut visit: impl FnMut(&Stop<f64>, Purpose)) {
        let (stack, end_z, count) = (self.stack, self.end_z(), self.stack.sheets.len());
        // Ranks count the sheets along the flight.
        let rank = |place: usize| if self.direction > 0.0 { place } else { count - 1 - place };
        let is_wanted =
            |place: usize| duts == Duts::Probe(place) || duts == Duts::All && stack.sheets[place].is_dut();
        let mut ranks = [0, self.list.len() - 1].map(|place| rank(stack.place_of(self.hit(place))));
        let is_after_end = |sheet: &Sheet| {
            self.direction * (sheet.z() - end_z) > 0.0 || sheet.layer.is_some() && sheet.z() == end_z
        };
        while ranks[0] > 0 && is_after_end(&stack.sheets[rank(ranks[0] - 1)]) {
            ranks[0] -= 1;
        }
        if duts != Duts::None {
            for own in (0..count).filter(|&place| is_wanted(place)).map(rank) {
                ranks = [ranks[0].min(own), ranks[1].max(own)];
            }
        }

        let (mut left, mut z) = (self.list.len(), self.start.z);
        for place in (ranks[0]..=ranks[1]).rev().map(rank) {
            let (sheet, had) = (&stack.sheets[place], left);
            self.cross_tubes(left, std::mem::replace(&mut z, sheet.z()), sheet.z(), &mut visit);
            while left > 0 && stack.place_of(self.hit(left - 1)) == place {
                left -= 1;
                let Hit { point, normal, axes: [u, v], variances, measures_v, .. } = *self.hit(left);
                let (v, variances) =
                    if measures_v { (v, variances) } else { ([0.0; 3], [variances[0], 1.0]) };
                let stop =
                    Stop { axes: [u, v], variances, is_real: 1.0, ..Stop::at(point, normal, sheet.matter) };
                visit(&stop, Purpose::Hit(left));
            }
            if left < had {
                continue;
            }
            let is_crossed = sheet.stops(&sheet.met_by(&self.chord(left)), 0.0);
            if is_crossed || is_wanted(place) {
                let matter = if is_crossed { sheet.matter } else { Matter::default() };
                let mut stop = Stop::at(sheet.face.centre, sheet.face.normal, matter);
                if duts == Duts::Probe(place) {
                    (stop.axes, stop.variances) = ([sheet.face.u, sheet.face.v], [PROBE_VARIANCE; 2]);
                }
                visit(&stop, Purpose::Sheet(place));
            }
        }
        self.cross_tubes(0, z, end_z, &mut visit);
        visit(&Stop::at([0.0, 0.0, end_z], [0.0, 0.0, 1.0], Matter::default()), Purpose::Other);
    }

    #[inline]
    fn cross_tubes(&self, place: usize, from: f64, to: f64, visit: &mut impl FnMut(&Stop<f64>, Purpose)) {
        for tube in &self.stack.tubes {
            let chord = self.chord(place);
            for (there, normal) in tube_crossings(tube, chord.drifted(from - chord.z), to - from) {
                let stop = Stop::at(there.point(), [0.0, 0.0, 1.0], tube.slab.into());
                visit(&Stop { obliquity: 1.0 / there.rate(&normal).abs().max(1e-6), ..stop }, Purpose::Other);
            }
        }
    }
}
