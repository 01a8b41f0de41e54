//! An event's hits by layer and along one axis, with how dense they lie.

use std::f64::consts::PI;
use std::ops::Range;

use crate::planes::hit::Hit;
use crate::planes::stack::{Sheet, Stack};
use crate::simd::math::quick_ln;
use crate::vector::{Vector, dot};

/// Few hits say little of their spread, so one more is imagined at this share of the layer's half width.
const IMAGINED_SPREAD: f64 = 0.3;
/// So is half a hit, where all the others are taken.
const IMAGINED_HITS: f64 = 0.5;
/// Fewer hits than this are looked through from the first.
pub const FEW: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// The hit's coordinate along its layer's axis, and along the face's v.
    pub key: f64,
    pub across: f64,
    pub hit: u32,
}

/// The hits of one sheet.
#[derive(Clone, Default)]
pub struct LayerHits {
    pub entries: Range<usize>,
    pub axis: Vector,
    /// The largest variance of a key, and how far a key may lie from that of the true point beside its error.
    pub variance: f64,
    pub slack: f64,
    /// The same variance across the axis; infinite for strips.
    pub variance_across: f64,
    /// How far its hits lie from the face.
    pub depth: f64,
    pub free: u32,
    /// The area that its hits spread over, or the length for strips. Around a hole, that at a radius of 1 mm.
    extent: f64,
    falls_off: bool,
    /// The logarithm of the density of the other free hits.
    ln_density: f64,
}

#[derive(Default)]
pub struct Index {
    pub entries: Vec<Entry>,
    pub layers: Vec<LayerHits>,
    /// By hit. One that is on a track, or on no layer that tracks, is taken.
    pub is_taken: Vec<bool>,
}

impl Index {
    /// Sorts an event's hits, and returns how many were left out for lying at the very place of another.
    pub fn fill(&mut self, stack: &Stack, hits: &[Hit]) -> usize {
        let layer_of = |hit: &Hit| {
            let place = stack.place_of(hit);
            (!hit.is_stray && stack.sheets[place].tracks).then_some(place)
        };
        self.layers.clear();
        self.layers.resize(stack.sheets.len(), LayerHits::default());
        hits.iter().filter_map(layer_of).for_each(|place| self.layers[place].free += 1);
        let mut total = 0;
        for layer in &mut self.layers {
            layer.entries = total..total;
            total += layer.free as usize;
        }
        self.entries.resize(total, Entry::default());
        self.is_taken.clear();
        for (hit, number) in hits.iter().zip(0..) {
            self.is_taken.push(layer_of(hit).is_none());
            let Some(place) = layer_of(hit) else { continue };
            let layer = &mut self.layers[place];
            if layer.entries.is_empty() {
                layer.axis = if hit.measures_v { stack.sheets[place].face.u } else { hit.axes[0] };
            }
            let (key, across) = (dot(hit.point, layer.axis), dot(hit.point, stack.sheets[place].face.v));
            self.entries[layer.entries.end] = Entry { key, across, hit: number };
            layer.entries.end += 1;
        }

        let mut repeated = 0;
        for (layer, sheet) in self.layers.iter_mut().zip(&stack.sheets).filter(|(layer, _)| layer.free > 0) {
            let entries = &mut self.entries[layer.entries.clone()];
            let point = |entry: &Entry| hits[entry.hit as usize].point;
            entries.sort_unstable_by(|a, b| {
                let by_point = || point(a).partial_cmp(&point(b)).unwrap_or(a.hit.cmp(&b.hit));
                a.key.total_cmp(&b.key).then_with(by_point).then(a.hit.cmp(&b.hit))
            });
            for pair in entries
                .windows(2)
                .filter(|pair| pair[0].key == pair[1].key && point(&pair[0]) == point(&pair[1]))
            {
                self.is_taken[pair[1].hit as usize] = true;
                (layer.free, repeated) = (layer.free - 1, repeated + 1);
            }
            layer.measure(sheet, entries, hits, stack.hole > 0.0 && stack.target.is_some());
        }
        repeated
    }

    /// How many hits are not taken.
    pub fn free(&self) -> u32 {
        self.layers.iter().map(|layer| layer.free).sum()
    }

    /// Brings the densities up to date with the hits that have been taken.
    pub fn count(&mut self) {
        for layer in self.layers.iter_mut().filter(|layer| layer.free > 0) {
            layer.ln_density = quick_ln((f64::from(layer.free - 1) + IMAGINED_HITS) / layer.extent);
        }
    }

    /// The entries of a layer whose keys lie within `reach` of `key`.
    #[inline]
    pub fn near(&self, layer: &LayerHits, key: f64, reach: f64) -> impl Iterator<Item = &Entry> {
        let entries = &self.entries[layer.entries.clone()];
        let is_below = |entry: &Entry| entry.key < key - reach;
        let first = if entries.len() < FEW {
            entries.iter().filter(|entry| is_below(entry)).count()
        } else {
            entries.partition_point(is_below)
        };
        entries[first..].iter().take_while(move |entry| entry.key <= key + reach)
    }
}

impl LayerHits {
    fn measure(&mut self, sheet: &Sheet, entries: &[Entry], hits: &[Hit], has_hole: bool) {
        let (mut sums, mut squares, count) = ([0.0; 2], [0.0; 2], entries.len() as f64);
        for entry in entries {
            let hit = &hits[entry.hit as usize];
            self.depth = self.depth.max(sheet.face.distance(hit.point));
            let [u, v] = hit.axes.map(|axis| dot(axis, self.axis).powi(2));
            if hit.measures_v {
                self.variance = self.variance.max(u * hit.variances[0] + v * hit.variances[1]);
                self.variance_across = self.variance_across.max(v * hit.variances[0] + u * hit.variances[1]);
            } else {
                self.variance = self.variance.max(hit.variances[0]);
                self.variance_across = f64::INFINITY;
                self.slack = self.slack.max(2.0 * v.sqrt() * hit.strip_reach());
            }
            for (axis, along) in [entry.key, entry.across].into_iter().enumerate() {
                (sums[axis], squares[axis]) = (sums[axis] + along, squares[axis] + along * along);
            }
        }
        let halves = [sheet.face.half_u[0], sheet.face.half_v];
        let [u, v] = [0, 1].map(|axis| {
            (squares[axis] - sums[axis].powi(2) / count).max(0.0) + (IMAGINED_SPREAD * halves[axis]).powi(2)
        });
        let first = &hits[entries[0].hit as usize];
        self.falls_off = has_hole && first.measures_v;
        // The mean density of a Gaussian at its own points, or that of tracks from a line, even in η, on half a disc.
        self.extent = if self.falls_off {
            PI * quick_ln(sheet.radii[1] / sheet.inner_radius).max(0.5)
        } else if first.measures_v {
            4.0 * PI * (u * v).sqrt() / count
        } else {
            (4.0 * PI * u / count).sqrt()
        };
    }

    /// The logarithm of the density of unrelated hits around a point, in 1/mm² or 1/mm.
    #[inline]
    pub fn ln_density(&self, [x, y, _]: Vector) -> f64 {
        if self.falls_off { self.ln_density - quick_ln(x * x + y * y + 1.0) } else { self.ln_density }
    }
}
