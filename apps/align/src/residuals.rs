//! Histograms of residuals, whose size is not known beforehand.
//!
//! A bin is the leading bits of a float, so each is 2 to 3% wide, from a micrometre to centimetres.

use crate::Distribution;
use crate::record::rounded;
use crate::sums::{Key, Sums};

/// The bins are even in |residual| + `LINEAR_RANGE`, in mm, on the scale of floats.
const LINEAR_RANGE: f64 = 1.0 / 1024.0;
const MANTISSA_BITS: u32 = 5;
/// The bins on each side of 0, which reach to 64 mm.
const BINS_A_SIDE: usize = 16 << MANTISSA_BITS;
const DROPPED_BITS: u32 = 52 - MANTISSA_BITS;
/// A record has this many even bins, over so many widths to each side of the median.
const SHOWN_BINS: usize = 32;
const SHOWN_WIDTHS: f64 = 4.0;
/// The share of a Gaussian that lies beyond one standard deviation, on one side.
const TAIL: f64 = 0.158_655;

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Before,
    After,
}

fn key(layer: u32, axis: usize, stage: Stage, bin: usize) -> Key {
    Key::Histogram(4 * layer + 2 * axis as u32 + stage as u32, (bin / 36) as u32)
}

pub(crate) fn count(sums: &mut Sums, layer: u32, axis: usize, stage: Stage, residual: f64) {
    let out = ((residual.abs() + LINEAR_RANGE).to_bits() - LINEAR_RANGE.to_bits()) >> DROPPED_BITS;
    let out = (out as usize).min(BINS_A_SIDE - 1);
    let bin = if residual < 0.0 { BINS_A_SIDE - 1 - out } else { BINS_A_SIDE + out };
    sums.block(key(layer, axis, stage, bin))[bin % 36] += 1;
}

/// The lower edge of a bin, in mm.
fn edge(bin: usize) -> f64 {
    let out = bin.abs_diff(BINS_A_SIDE) as u64;
    let size = f64::from_bits(LINEAR_RANGE.to_bits() + (out << DROPPED_BITS)) - LINEAR_RANGE;
    if bin < BINS_A_SIDE { -size } else { size }
}

/// The value of `to` where the ascending `from` has the value `at`.
fn interpolate(from: &[f64], to: &[f64], at: f64) -> f64 {
    match from.partition_point(|&value| value < at) {
        0 => to[0],
        end if end == from.len() => to[end - 1],
        end => to[end - 1] + (to[end] - to[end - 1]) * (at - from[end - 1]) / (from[end] - from[end - 1]),
    }
}

/// None if it is empty.
pub(crate) fn distribution(sums: &Sums, layer: u32, axis: usize, stage: Stage) -> Option<Distribution> {
    let (edges, mut below) = (Vec::from_iter((0..=2 * BINS_A_SIDE).map(edge)), vec![0.0]);
    for bin in 0..2 * BINS_A_SIDE {
        below.push(below[bin] + sums.get(key(layer, axis, stage, bin))[bin % 36] as f64);
    }
    let total = below.last().copied().filter(|&total| total > 0.0)?;
    let [low, median, high] = [TAIL, 0.5, 1.0 - TAIL].map(|share| interpolate(&below, &edges, share * total));
    let width = (high - low) / 2.0;
    let range = [-1.0, 1.0].map(|side| rounded(median + side * SHOWN_WIDTHS * width));
    let up_to = |bin: usize| {
        interpolate(&edges, &below, range[0] + (range[1] - range[0]) * bin as f64 / SHOWN_BINS as f64).round()
            as u64
    };
    let counts = (0..SHOWN_BINS).map(|bin| up_to(bin + 1).saturating_sub(up_to(bin))).collect();
    Some(Distribution { median: rounded(median), width: rounded(width), range, counts })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_spread_of_any_size_has_its_median_and_width() {
        for (middle, half) in [(0.0, 0.002), (-0.15, 0.05), (3.0, 20.0)] {
            let mut sums = Sums::default();
            (-5000..=5000).for_each(|step| {
                count(&mut sums, 3, 1, Stage::After, middle + half * f64::from(step) / 5000.0)
            });
            let found = distribution(&sums, 3, 1, Stage::After).unwrap();
            assert!(
                (found.median - middle).abs() < 0.01 * half && (found.width / half - 0.6827).abs() < 0.01,
                "{found:?}"
            );
            assert_eq!(found.counts.iter().sum::<u64>(), 10_001);
            assert!(distribution(&sums, 3, 1, Stage::Before).is_none());
        }
    }
}
