//! Bins things by a row and by azimuth.

use std::f32::consts::{PI, TAU};
use std::ops::Range;

use crate::simd::Real;

/// A row with no more things than this has one bin, since one vector searches it whole.
const FEW: u32 = 8;

/// How many bins a row with so many things should have.
#[inline(always)]
pub fn bins_for(things: u32) -> u32 {
    if things <= FEW { 1 } else { things }
}

/// The places of things that are sorted by row, and within a row by azimuth.
#[derive(Default)]
pub struct Grid {
    /// Each row's first bin, and the end of the last row.
    rows: Vec<u32>,
    /// Each bin's first place, and the end of the last bin.
    bins: Vec<u32>,
}

impl Grid {
    /// `rows` has the first bin of each, and the end of the last. Also gives the thing at each place.
    /// Things of one bin keep their order.
    pub fn new(rows: Vec<u32>, mut thing_rows: Vec<u32>, phis: &[f32]) -> (Self, Vec<u32>) {
        let mut bins = vec![0; rows.last().map_or(0, |&end| end as usize) + 2];
        for (row, &phi) in thing_rows.iter_mut().zip(phis) {
            let (first, end) = (rows[*row as usize], rows[*row as usize + 1]);
            *row = (first + whole((phi + PI) * ((end - first) as f32 * (1.0 / TAU)))).min(end - 1);
            bins[*row as usize + 2] += 1;
        }
        accumulate(&mut bins);
        // Filling a bin moves the start of the next into place.
        let mut things = vec![0; thing_rows.len()];
        for (&bin, thing) in thing_rows.iter().zip(0..) {
            let next = &mut bins[bin as usize + 1];
            things[*next as usize] = thing;
            *next += 1;
        }
        bins.pop();
        (Self { rows, bins }, things)
    }

    #[inline(always)]
    pub fn first_place(&self, bin: u32) -> usize {
        self.bins[bin as usize] as usize
    }

    /// The places of each bin.
    pub fn bins(&self) -> impl Iterator<Item = Range<usize>> {
        self.bins.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// The places of the bin that holds this one.
    pub fn bin_of(&self, place: usize) -> Range<usize> {
        let next = self.bins.partition_point(|&first| first as usize <= place);
        self.bins[next - 1] as usize..self.bins[next] as usize
    }

    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.bins[self.rows[row] as usize] as usize..self.bins[self.rows[row + 1] as usize] as usize
    }

    /// Follows a removal. `new_places` says for each old place, and for the end, how many before it have stayed.
    pub fn renumber(&mut self, new_places: &[u32]) {
        self.bins.iter_mut().for_each(|first| *first = new_places[*first as usize]);
    }

    /// The places of a row within `half_width` of `phi`, and a few more, in two runs since the circle wraps.
    #[inline(always)]
    pub fn near(&self, row: usize, phi: f32, half_width: f32) -> [Range<usize>; 2] {
        let (first, count) = (self.rows[row], self.rows[row + 1] - self.rows[row]);
        let run = |from: u32, to: u32| {
            self.bins[(first + from) as usize] as usize..self.bins[(first + to) as usize] as usize
        };
        if count == 1 || !(half_width < 0.5 * PI && phi.abs() < 1.5 * PI) {
            return [run(0, count), 0..0];
        }
        let bin = |phi: f32| whole((phi + (PI + TAU)) * (count as f32 * (1.0 / TAU)));
        let (low, high) = (bin(phi - half_width), bin(phi + half_width) + 1);
        if low >= count && high <= 2 * count {
            return [run(low - count, high.max(low) - count), 0..0];
        }
        let (low, length) = (low % count, high.saturating_sub(low));
        [run(low, (low + length).min(count)), run(0, (low + length).saturating_sub(count))]
    }
}

/// The whole part of a number that is not negative.
#[inline(always)]
pub fn whole(x: f32) -> u32 {
    // A cast to a signed integer is the quicker one.
    x as i32 as u32
}

fn accumulate(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
}

/// The difference of two azimuths, without its sign and the short way round.
#[inline(always)]
pub fn apart<R: Real>(a: R, b: R) -> R {
    let difference = (a - b).abs();
    difference.at_most(-difference + std::f64::consts::TAU)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulate::random::Random;

    #[test]
    fn a_window_holds_each_thing_within_it_once() {
        let mut random = Random::new(1, 0);
        let azimuth = |random: &mut Random| random.between([-PI, PI].map(f64::from)) as f32;
        for count in 0..400 {
            let rows = Vec::from_iter((0..count).map(|_| random.index(3) as u32));
            let phis = Vec::from_iter((0..count).map(|_| azimuth(&mut random)));
            let (mut grid, mut order) = Grid::new(vec![0, 1, 2 + count as u32 / 3, 500], rows.clone(), &phis);
            let stays = |thing: &u32| count % 2 == 0 || !thing.is_multiple_of(3);
            let before = |place| order[..place].iter().filter(|thing| stays(thing)).count() as u32;
            grid.renumber(&Vec::from_iter((0..=count).map(before)));
            order.retain(stays);

            let (row, phi, width) = (random.index(3), azimuth(&mut random), 4.0 * random.unit().powi(3));
            let within = |&&thing: &&u32| {
                rows[thing as usize] as usize == row
                    && apart(f64::from(phis[thing as usize]), phi.into()) < width
            };
            let found = grid.near(row, phi, width as f32).map(|run| &order[run]).concat();
            assert_eq!(found.iter().filter(within).count(), order.iter().filter(within).count());
        }
    }
}
