//! Lays the work of a merge out on a line, and cuts what is left of it into even shares.
//!
//! The line has a lane of 2⁶⁴ points for each dataset, which are the bytes that are copied from a
//! finished result, and then a lane of the keys.

use std::ops::Range;

/// The line is weighed at about this many points for each share.
const SAMPLES_A_SHARE: u128 = 1024;
/// 2³² over the golden ratio, whose multiples spread evenly.
const GOLDEN: u32 = 0x9e37_79b9;

pub(crate) type Point = u128;

pub(super) fn point(lane: usize, within: u64) -> Point {
    (lane as Point) << 64 | Point::from(within)
}

pub(super) fn lane_and_place(point: Point) -> (usize, u64) {
    ((point >> 64) as usize, point as u64)
}

/// So much work, which is taken to be spread evenly over some points of one lane.
pub(super) struct Load {
    pub points: Range<Point>,
    pub weight: u64,
}

/// Deals `gaps`, which are in order, out to so many writers. Loads may overlap.
pub(super) fn cut(gaps: &[Range<Point>], loads: &[Load], writers: usize) -> Vec<Vec<Range<Point>>> {
    let whole = loads.iter().map(|load| u128::from(load.weight)).sum::<u128>().max(1);
    let mut samples = Vec::new();
    for (number, Load { points, weight }) in loads.iter().enumerate() {
        let count = 1 + u128::from(*weight) * SAMPLES_A_SHARE * writers as u128 / whole;
        // Many small loads over the same keys must not all be weighed at one point.
        let phase = u128::from(GOLDEN.wrapping_mul(number as u32));
        let at = |sample: u128| {
            points.start + (((points.end - points.start) * ((sample << 32 | phase) / count)) >> 32)
        };
        samples.extend((0..count).map(|sample| (at(sample), *weight as f64 / count as f64)));
    }
    samples.retain(|(at, _)| gaps.iter().any(|gap| gap.contains(at)));
    samples.sort_unstable_by_key(|(at, _)| *at);

    let share = samples.iter().map(|(_, weight)| weight).sum::<f64>() / writers as f64;
    let (mut cuts, mut before) = (vec![0], 0.0);
    for (at, weight) in samples {
        if cuts.len() < writers && before >= share * cuts.len() as f64 {
            cuts.push(at);
        }
        before += weight;
    }
    cuts.resize(writers + 1, Point::MAX);
    let own = |cuts: &[Point]| {
        let parts = gaps.iter().map(|gap| gap.start.max(cuts[0])..gap.end.min(cuts[1]));
        parts.filter(|part| !part.is_empty()).collect()
    };
    cuts.windows(2).map(own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weight_of(share: &[Range<Point>], loads: &[Load]) -> f64 {
        let within = |part: &Range<Point>, Load { points, weight }: &Load| {
            let overlap = part.end.min(points.end).saturating_sub(part.start.max(points.start));
            *weight as f64 * overlap as f64 / (points.end - points.start) as f64
        };
        share.iter().flat_map(|part| loads.iter().map(move |load| within(part, load))).sum()
    }

    #[test]
    fn shares_are_even_and_cover_the_gaps_whatever_the_keys() {
        let load = |start, end, weight| Load { points: start..end, weight };
        let (keys, end) = (point(2, 0), point(3, 0));
        let hashes = Vec::from_iter((0..50_000).map(|_| load(keys, end, 100)));
        let runs = [3, 4, 90_000].map(|run| keys + (run << 32));
        let clusters = Vec::from(runs.map(|run| load(run, run + 5000, (run >> 32) as u64 % 7 * 1000)));
        let growth = vec![
            load(0, 8000, 8000),
            load(point(1, 0), point(1, 900_000), 900_000),
            load(keys, keys + 9999, 70_000),
        ];
        let resumed = [0..point(1, 5000), point(1, 400_000)..runs[0] + 100, runs[1] + 900..point(2, 1 << 63)];
        for loads in [hashes, clusters, growth] {
            for gaps in [std::slice::from_ref(&(0..end)), &resumed] {
                for writers in [1, 2, 7] {
                    let shares = cut(gaps, &loads, writers);
                    let mut parts = shares.concat();
                    parts.dedup_by(|next, part| {
                        (part.end == next.start).then(|| part.end = next.end).is_some()
                    });
                    assert_eq!(parts, gaps);
                    let mean = weight_of(gaps, &loads) / writers as f64;
                    let ratios = Vec::from_iter(shares.iter().map(|share| weight_of(share, &loads) / mean));
                    assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.02), "{ratios:?}");
                }
            }
        }
    }
}
