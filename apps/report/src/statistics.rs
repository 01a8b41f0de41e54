//! Distributions in bounded memory.

use std::ops::Range;

const MOST_SAMPLED: usize = 1 << 17;
/// The quantiles one standard deviation either side of a Gaussian's centre.
const CORE: [f64; 2] = [0.158_655, 0.841_345];

/// Evenly spaced members of a series of numbers, and all of a short one. It leaves out NaN and infinity.
#[derive(Clone, Default)]
pub struct Sample {
    values: Vec<f64>,
    seen: u64,
    halvings: u32,
}

/// A sample in ascending order.
pub struct Sorted(pub Vec<f64>);

impl Sample {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            return;
        }
        if self.seen.trailing_zeros() >= self.halvings {
            self.values.push(value);
            if self.values.len() == MOST_SAMPLED {
                self.values = self.values.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
        }
        self.seen += 1;
    }

    pub fn sorted(mut self) -> Sorted {
        self.values.sort_unstable_by(f64::total_cmp);
        Sorted(self.values)
    }
}

impl Sorted {
    /// NaN if there are no values.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let at = (fraction * self.0.len().saturating_sub(1) as f64).round() as usize;
        self.0.get(at).copied().unwrap_or(f64::NAN)
    }

    /// Half the range of the central 68%, which is a Gaussian's σ and ignores tails.
    pub fn core_width(&self) -> f64 {
        (self.quantile(CORE[1]) - self.quantile(CORE[0])) / 2.0
    }

    /// A range that shows all but the far tails.
    pub fn bulk(&self) -> Range<f64> {
        let (low, high) = (self.quantile(0.005), self.quantile(0.995));
        let margin = 0.1 * (high - low);
        drawable((low - margin).max(self.quantile(0.0))..(high + margin).min(self.quantile(1.0)))
    }
}

/// The range, or one near it that an axis can have.
pub fn drawable(range: Range<f64>) -> Range<f64> {
    let (start, end) = (range.start.clamp(-1e30, 1e30), range.end.clamp(-1e30, 1e30));
    let least = 1e-9 * start.abs().max(1e-12);
    match end - start {
        width if width > least => start..end,
        width if width.is_nan() => 0.0..1.0,
        _ => start..start + start.abs().max(1.0),
    }
}

#[derive(Clone)]
pub struct Histogram {
    pub range: Range<f64>,
    pub counts: Vec<u64>,
    pub outside: u64,
}

impl Histogram {
    pub fn new(range: Range<f64>, bins: usize) -> Self {
        Self { range, counts: vec![0; bins], outside: 0 }
    }

    /// One whose bins each hold equally many whole numbers.
    pub fn of_integers(range: Range<f64>, most_bins: usize) -> Self {
        let (first, count) = (range.start.floor(), range.end.ceil() - range.start.floor() + 1.0);
        let width = (count / most_bins as f64).ceil();
        let bins = (count / width).ceil();
        Self::new(first - 0.5..first - 0.5 + bins * width, bins as usize)
    }

    #[inline]
    pub fn bin_of(&self, value: f64) -> Option<usize> {
        let (Range { start, end }, bins) = (self.range.clone(), self.counts.len());
        (start..=end)
            .contains(&value)
            .then(|| (((value - start) / (end - start) * bins as f64) as usize).min(bins - 1))
    }

    #[inline]
    pub fn add(&mut self, value: f64) {
        match self.bin_of(value) {
            Some(bin) => self.counts[bin] += 1,
            None => self.outside += 1,
        }
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum::<u64>() + self.outside
    }

    /// The value at a position counted in bins, so that `bin + 0.5` is a bin's centre.
    pub fn at(&self, position: f64) -> f64 {
        self.range.start + (self.range.end - self.range.start) * position / self.counts.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_keeps_its_quantiles_in_bounded_memory() {
        let mut sample = Sample::default();
        (0..3_000_000).for_each(|at| sample.add(f64::from(at)));
        sample.add(f64::NAN);
        let sorted = sample.sorted();
        assert!(sorted.0.len() < MOST_SAMPLED);
        assert!((sorted.quantile(0.25) / 750_000.0 - 1.0).abs() < 1e-3);
        assert!((sorted.core_width() / (0.341_345 * 3e6) - 1.0).abs() < 1e-3);
    }

    #[test]
    fn any_range_becomes_one_that_an_axis_can_have() {
        let ends = [f64::NAN, f64::NEG_INFINITY, -1.0, 0.0, 1e-300, 1.0, 1.0 + 1e-15, f64::MAX];
        for range in ends.iter().flat_map(|&start| ends.map(|end| drawable(start..end))) {
            assert!(range.start.is_finite() && range.end.is_finite() && range.start < range.end, "{range:?}");
        }
    }
}
