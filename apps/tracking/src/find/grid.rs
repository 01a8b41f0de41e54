//! Things on layers, binned by azimuth.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

/// Items grouped by row, and within a row by azimuth in about one bin an item.
#[derive(Default)]
pub struct Grid<T> {
    items: Vec<T>,
    /// Each row's first bin, and the end of the last row.
    rows: Vec<u32>,
    /// Each bin's first item, and the end of the last bin.
    bins: Vec<u32>,
}

/// Something with a row and an azimuth.
pub trait Binned: Copy {
    fn row(&self) -> usize;
    fn phi(&self) -> f32;
}

impl<T: Binned> Grid<T> {
    /// Items of one bin keep their order.
    pub fn new(row_count: usize, items: &[T]) -> Self {
        let mut rows = vec![0; row_count + 1];
        for item in items {
            rows[item.row() + 1] += 1;
        }
        accumulate(&mut rows);
        let bin_of = |item: &T| {
            let (first, count) = (rows[item.row()], rows[item.row() + 1] - rows[item.row()]);
            (first + (turns(item.phi().into(), count) as u32).min(count - 1)) as usize
        };
        let numbers: Vec<usize> = items.iter().map(bin_of).collect();
        let mut bins = vec![0; items.len() + 2];
        for bin in &numbers {
            bins[bin + 2] += 1;
        }
        accumulate(&mut bins);
        // Filling a bin moves the start of the next into place.
        let mut sorted = items.to_vec();
        for (item, bin) in items.iter().zip(numbers) {
            sorted[bins[bin + 1] as usize] = *item;
            bins[bin + 1] += 1;
        }
        Self { items: sorted, rows, bins }
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The items of each bin.
    pub fn bins(&self) -> impl Iterator<Item = &[T]> {
        self.bins.windows(2).map(|ends| &self.items[ends[0] as usize..ends[1] as usize])
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.items[self.places(row)]
    }

    /// Where a row lies in [`Self::items`].
    #[inline]
    pub fn places(&self, row: usize) -> Range<usize> {
        self.bins[self.rows[row] as usize] as usize..self.bins[self.rows[row + 1] as usize] as usize
    }

    /// Drops the items for which `keep` is false. It may change the others, but for their row and azimuth.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        // For each old place, how many items before it stay.
        let mut kept = Vec::with_capacity(self.items.len() + 1);
        let mut count = 0;
        self.items.retain_mut(|item| {
            let stays = keep(item);
            kept.push(count);
            count += u32::from(stays);
            stays
        });
        kept.push(count);
        self.bins.iter_mut().for_each(|first| *first = kept[*first as usize]);
    }

    /// The items of a row within `half_width` of `phi`, and a few more, in two runs since the circle wraps.
    #[inline]
    pub fn near(&self, row: usize, phi: f64, half_width: f64) -> [&[T]; 2] {
        let [first, second] = self.places_near(row, phi, half_width);
        [&self.items[first], &self.items[second]]
    }

    /// The same as places in [`Self::items`].
    #[inline]
    pub fn places_near(&self, row: usize, phi: f64, half_width: f64) -> [Range<usize>; 2] {
        let (first, count) = (self.rows[row] as usize, self.rows[row + 1] - self.rows[row]);
        let bin = |phi: f64| turns(phi + TAU, count) as u32 as usize;
        let (low, count) = (bin(phi - half_width.min(PI)), count as usize);
        let length = bin(phi + half_width.min(PI)) + 1 - low;
        if length >= count {
            return [self.places(row), 0..0];
        }
        let low = if low >= count { low - count } else { low }.min(count - 1);
        let run = |from: usize, to: usize| self.bins[first + from] as usize..self.bins[first + to] as usize;
        [run(low, (low + length).min(count)), run(0, (low + length).saturating_sub(count))]
    }
}

/// An azimuth in bins from −π.
#[inline]
fn turns(phi: f64, bins: u32) -> f64 {
    (phi + PI) * (f64::from(bins) * (1.0 / TAU))
}

fn accumulate(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
}

/// The difference of two azimuths, without its sign and the short way round.
#[inline]
pub fn apart(a: f64, b: f64) -> f64 {
    let difference = (a - b).abs();
    difference.min(TAU - difference)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulate::random::Random;

    impl Binned for (usize, f32) {
        fn row(&self) -> usize {
            self.0
        }
        fn phi(&self) -> f32 {
            self.1
        }
    }

    #[test]
    fn a_window_holds_each_item_within_it_once() {
        let mut random = Random::new(1, 0);
        for count in 0..200 {
            let mut items: Vec<_> =
                (0..count).map(|_| (random.index(3), random.between([-PI, PI]) as f32)).collect();
            let mut grid = Grid::new(3, &items);
            let stays = |item: &(usize, f32)| count % 2 == 0 || !item.1.to_bits().is_multiple_of(3);
            grid.retain(|item| stays(item));
            items.retain(stays);
            let (row, phi, width) = (random.index(3), random.between([-PI, PI]), 4.0 * random.unit().powi(3));
            let within = |item: &&(usize, f32)| item.0 == row && apart(item.1.into(), phi) < width;
            let found = grid.near(row, phi, width).concat();
            assert_eq!(found.iter().filter(within).count(), items.iter().filter(within).count());
        }
    }
}
