//! The first offsets of a telescope's planes, which need no tracks.
//!
//! In a parallel beam, the differences between the hits of two planes peak at their offset. Pairs from different
//! events give what chance adds to that, and are subtracted.

use nalgebra::{Matrix4, Vector4};
use spidercube_tracking::vector::{Vector, dot, minus, moved};
use spidercube_tracking::{Calibration, LayerFrames, Part, RawEvent};

use crate::geometry::Geometry;

/// Differences are sought up to this size, in bins of this width, in mm.
const RANGE: f64 = 20.0;
const BIN: f64 = 0.02;
/// A peak is 2, 4, 8 or so on bins wide, and at most this.
const WIDEST_PEAK: usize = 128;
/// It must stand this many standard deviations above chance.
const LEAST_SIGNIFICANCE: f64 = 6.0;
/// A plane is compared with at most this many of those before it, and by about this many pairs of hits.
const PARTNERS: usize = 3;
const MAX_PAIRS: usize = 2_000_000;

/// For each layer, its shift along x, y and z beyond those of `start`, and half the width of the widest peak.
/// That is infinite if a plane has none.
pub(crate) fn offsets(geometry: &Geometry, start: &Calibration, events: &[RawEvent]) -> (Vec<Vector>, f64) {
    let layers = &geometry.layers[..geometry.beam()];
    let mut points = vec![vec![Vec::new(); events.len()]; layers.len()];
    for (number, event) in events.iter().enumerate() {
        for (&layer, &point) in event.layers.iter().zip(event.positions.as_chunks().0) {
            let shift = start.motions.get(&Part::layer(layer)).map_or([0.0; 3], |motion| motion.shift);
            points
                .get_mut(layer as usize)
                .into_iter()
                .for_each(|own| own[number].push(moved(point, 1.0, shift)));
        }
    }
    let mut order = Vec::from_iter(0..layers.len());
    let place = |layer: usize| (layers[layer].under_test, layers[layer].whole.middle[2]);
    order.sort_by(|&a, &b| place(a).partial_cmp(&place(b)).expect("a detector's numbers are finite"));

    let (mut shifts, mut widest) = (vec![[0.0; 3]; layers.len()], 0.0f64);
    for (done, &layer) in order.iter().enumerate() {
        let mut earlier =
            Vec::from_iter(order[..done].iter().copied().filter(|&other| !layers[other].under_test));
        earlier.sort_by(|&a, &b| {
            (place(a).1 - place(layer).1).abs().total_cmp(&(place(b).1 - place(layer).1).abs())
        });
        for axis in measured(&layers[layer]) {
            let is_parallel = |own| dot(own, axis).abs() > 0.9999;
            let partners = earlier
                .iter()
                .filter(|&&other| layers[other].measures_v || measured(&layers[other]).any(is_parallel));
            let offset = |&other: &usize| {
                let (distance, half_width) = peak(&points[other], &points[layer], axis)?;
                Some((distance + dot(shifts[other], axis), half_width))
            };
            let (offset, half_width) = partners
                .take(PARTNERS)
                .find_map(offset)
                .unwrap_or((0.0, if done == 0 { 0.0 } else { f64::INFINITY }));
            widest = widest.max(half_width);
            shifts[layer] = moved(shifts[layer], offset - dot(shifts[layer], axis), axis);
        }
    }
    (without_trend(layers, shifts), widest)
}

/// The directions across the beam that a plane measures.
fn measured(layer: &LayerFrames) -> impl Iterator<Item = Vector> {
    let across = |[x, y, _]: Vector| {
        let length = (x * x + y * y).sqrt();
        [x / length, y / length, 0.0]
    };
    layer.whole.axes.map(across).into_iter().take(1 + usize::from(layer.measures_v))
}

/// The commonest distance along `axis` from a hit of `own` to one of `other` in the same event, if any stands out,
/// and half the width of that peak.
fn peak(other: &[Vec<Vector>], own: &[Vec<Vector>], axis: Vector) -> Option<(f64, f64)> {
    let bins = (2.0 * RANGE / BIN) as usize;
    let (mut counts, mut pairs) = (vec![[0.0; 2]; bins], 0);
    for (event, own) in own.iter().enumerate() {
        let partners = [&other[event], &other[(event + other.len() / 2) % other.len()]];
        for (kind, partners) in partners.into_iter().enumerate() {
            for (&partner, &point) in partners
                .iter()
                .flat_map(|partner| own.iter().map(move |point| (partner, point)))
                .take(MAX_PAIRS)
            {
                let bin = (dot(minus(partner, point), axis) + RANGE) / BIN;
                counts
                    .get_mut(bin as usize)
                    .filter(|_| bin >= 0.0)
                    .into_iter()
                    .for_each(|count| count[kind] += 1.0);
                pairs += 1;
            }
        }
        if pairs >= MAX_PAIRS {
            break;
        }
    }
    // Busy events have more pairs than mixed ones, with no particle in common.
    let totals = [0, 1].map(|kind| counts.iter().map(|count| count[kind]).sum::<f64>());
    let chance = totals[0] / totals[1].max(1.0);
    let mut best = (LEAST_SIGNIFICANCE, None);
    for width in (1..=WIDEST_PEAK.ilog2()).map(|power| 1 << power) {
        let half = width as f64 * BIN / 2.0;
        for (first, window) in counts.windows(width).enumerate() {
            let [same, mixed] =
                window.iter().fold([0.0; 2], |sum, count| [sum[0] + count[0], sum[1] + count[1]]);
            let significance = (same - chance * mixed) / (same + chance * chance * mixed + 1.0).sqrt();
            if significance > best.0 {
                best = (significance, Some((first as f64 * BIN - RANGE + half, half)));
            }
        }
    }
    best.1
}

/// The least shifts that differ from these by a straight line. The beam need not run along z.
fn without_trend(layers: &[LayerFrames], mut shifts: Vec<Vector>) -> Vec<Vector> {
    let row = |layer: &LayerFrames, [x, y, _]: Vector| {
        Vector4::new(x, y, x * layer.whole.middle[2], y * layer.whole.middle[2])
    };
    // A little on the diagonal stands for a direction that no plane measures.
    let (mut normal, mut wanted) = (Matrix4::identity() * 1e-9, Vector4::zeros());
    for (layer, &shift) in layers.iter().zip(&shifts).filter(|(layer, _)| !layer.under_test) {
        for axis in measured(layer) {
            normal += row(layer, axis) * row(layer, axis).transpose();
            wanted += row(layer, axis) * dot(shift, axis);
        }
    }
    let line = normal.cholesky().map_or(Vector4::zeros(), |normal| normal.solve(&wanted));
    for (layer, shift) in layers.iter().zip(&mut shifts) {
        *shift = measured(layer).fold(*shift, |shift, axis| moved(shift, -row(layer, axis).dot(&line), axis));
    }
    shifts
}
