//! Where tracks cross a device under test, and which of its hits is nearest.

use super::hit::Hit;
use super::stack::Stack;
use super::transport::State;
use crate::vector::{Vector, dot, minus};
use crate::{Detector, DutCrossing, RawEvent};

/// A track on the face of a device under test.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prediction {
    pub point: Vector,
    pub slopes: [f64; 2],
    /// Along the face's u and v.
    pub errors: [f64; 2],
}

/// The hit on a layer that is nearest to a track, and its residuals. A strip must reach the track.
pub fn nearest<'a>(hits: &'a [Hit], layer: u16, track: &State<f64>) -> Option<(&'a Hit, [f64; 2])> {
    let misses = hits.iter().filter(|hit| hit.layer == layer && !hit.is_stray).filter_map(|hit| {
        let [u, v] = hit.miss(track).0;
        let residual = [u + 0.0, if hit.measures_v { v + 0.0 } else { 0.0 }];
        (hit.measures_v || v.abs() <= hit.strip_reach()).then_some((hit, residual))
    });
    let distance2 = |[u, v]: [f64; 2]| u * u + v * v;
    misses.min_by(|a, b| distance2(a.1).total_cmp(&distance2(b.1)))
}

/// An event's hits on devices under test.
pub fn hits(detector: &Detector, event: &RawEvent) -> Vec<Hit> {
    let is_on_dut = |&hit: &usize| {
        detector.layers().get(event.layers[hit] as usize).is_some_and(|layer| layer.under_test)
    };
    (0..event.hit_count()).filter(is_on_dut).filter_map(|hit| Hit::of(detector, event, hit).ok()).collect()
}

impl Prediction {
    /// What a result says of it. It is on the sheet at `place`.
    pub fn crossing(&self, stack: &Stack, place: usize, event: &RawEvent, hits: &[Hit]) -> DutCrossing {
        let (sheet, [x, y, z], [tx, ty]) = (&stack.sheets[place], self.point, self.slopes);
        let (track, offset) = (State { x: [x, y, tx, ty, 0.0], z }, minus(self.point, sheet.face.centre));
        let nearest = sheet.layer.and_then(|layer| nearest(hits, layer, &track));
        DutCrossing {
            position: self.point,
            local: [dot(offset, sheet.face.u) + sheet.middle[0], dot(offset, sheet.face.v) + sheet.middle[1]],
            errors: self.errors,
            is_inside: sheet.stops(&track, 0.0),
            hit_id: nearest.map(|(hit, _)| event.hit_ids[hit.number as usize]),
            residual: nearest.map_or([0.0; 2], |(_, residual)| residual),
        }
    }
}
