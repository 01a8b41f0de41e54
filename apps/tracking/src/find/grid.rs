//! Things on layers, binned by azimuth.

use std::f64::consts::{PI, TAU};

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

    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        // A row has as many bins as items.
        &self.items[self.rows[row] as usize..self.rows[row + 1] as usize]
    }

    /// The items of a row within `half_width` of `phi`, and a few more, in two runs since the circle wraps.
    #[inline]
    pub fn near(&self, row: usize, phi: f64, half_width: f64) -> [&[T]; 2] {
        let (first, count) = (self.rows[row] as usize, self.rows[row + 1] - self.rows[row]);
        let bin = |phi: f64| turns(phi + TAU, count) as usize;
        let (low, count) = (bin(phi - half_width.min(PI)), count as usize);
        let length = bin(phi + half_width.min(PI)) + 1 - low;
        if length >= count {
            return [self.row(row), &[]];
        }
        let low = if low >= count { low - count } else { low }.min(count - 1);
        let run = |from: usize, to: usize| {
            &self.items[self.bins[first + from] as usize..self.bins[first + to] as usize]
        };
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
            let items: Vec<_> =
                (0..count).map(|_| (random.index(3), random.between([-PI, PI]) as f32)).collect();
            let grid = Grid::new(3, &items);
            let (row, phi, width) = (random.index(3), random.between([-PI, PI]), 4.0 * random.unit().powi(3));
            let within = |item: &&(usize, f32)| item.0 == row && apart(item.1.into(), phi) < width;
            let found = grid.near(row, phi, width).concat();
            assert_eq!(found.iter().filter(within).count(), items.iter().filter(within).count());
        }
    }
}
