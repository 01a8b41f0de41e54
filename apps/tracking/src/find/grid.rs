//! Bins things by a row and by azimuth.

use std::f32::consts::{PI, TAU};
use std::ops::Range;

use crate::simd::Real;

/// A row with no more things than this is searched whole, which takes one vector.
const FEW: u32 = 8;

/// The places of things that are sorted by row, and within a row by azimuth in about one bin a thing.
#[derive(Default)]
pub struct Grid {
    /// Each row's first bin, and the end of the last row.
    rows: Vec<u32>,
    /// Each bin's first place, and the end of the last bin.
    bins: Vec<u32>,
}

impl Grid {
    /// Also gives the place of each thing. Things of one bin keep their order.
    pub fn new(row_count: usize, thing_rows: &[u32], phis: &[f32]) -> (Self, Vec<u32>) {
        let mut rows = vec![0; row_count + 1];
        for &row in thing_rows {
            rows[row as usize + 1] += 1;
        }
        accumulate(&mut rows);
        let mut grid = Self { rows, bins: vec![0; thing_rows.len() + 2] };
        let mut numbers =
            Vec::from_iter(thing_rows.iter().zip(phis).map(|(&row, &phi)| grid.bin(row as usize, phi)));
        for &bin in &numbers {
            grid.bins[bin as usize + 2] += 1;
        }
        accumulate(&mut grid.bins);
        // Filling a bin moves the start of the next into place.
        for number in &mut numbers {
            let next = &mut grid.bins[*number as usize + 1];
            (*number, *next) = (*next, *next + 1);
        }
        (grid, numbers)
    }

    #[inline]
    fn bin(&self, row: usize, phi: f32) -> u32 {
        let (first, count) = (self.rows[row], self.rows[row + 1] - self.rows[row]);
        first + (((phi + PI) * (count as f32 * (1.0 / TAU))) as i32 as u32).min(count - 1)
    }

    /// In rad. It is the mean spacing of the row's things before any were removed.
    #[inline]
    pub fn bin_width(&self, row: usize) -> f32 {
        TAU / (self.rows[row + 1] - self.rows[row]) as f32
    }

    /// The places of each bin.
    pub fn bins(&self) -> impl Iterator<Item = Range<usize>> {
        self.bins.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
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
        if count <= FEW || !(half_width < 0.5 * PI && phi.abs() < 1.5 * PI) {
            return [run(0, count), 0..0];
        }
        let bin = |phi: f32| ((phi + (PI + TAU)) * (count as f32 * (1.0 / TAU))) as i32 as u32;
        let (low, high) = (bin(phi - half_width), bin(phi + half_width) + 1);
        if low >= count && high <= 2 * count {
            return [run(low - count, high.max(low) - count), 0..0];
        }
        let (low, length) = (low % count, high.saturating_sub(low));
        [run(low, (low + length).min(count)), run(0, (low + length).saturating_sub(count))]
    }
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

/// The places that a search has picked.
#[derive(Default)]
pub struct Picks {
    /// With room for a vector's worth after the last.
    places: Vec<u32>,
    count: usize,
}

/// The places of the set bits of each byte.
static SET_BITS: [[u32; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0usize);
    while byte < 256 {
        let (mut bits, mut count) = (byte, 0);
        while bits != 0 {
            table[byte][count] = bits.trailing_zeros();
            (bits, count) = (bits & (bits - 1), count + 1);
        }
        byte += 1;
    }
    table
};

impl Picks {
    /// Adds the places of `run` from its start whose bits are set, of eight at most. It has no branch to mispredict.
    #[inline(always)]
    pub fn add(&mut self, run: Range<usize>, bits: u32) {
        let byte = (bits & ((1 << (run.end - run.start).min(8)) - 1)) as u8;
        if self.places.len() < self.count + 8 {
            self.grow();
        }
        let (mut places, offsets) = ([run.start as u32; 8], SET_BITS[usize::from(byte)]);
        for (place, offset) in places.iter_mut().zip(offsets) {
            *place = place.wrapping_add(offset);
        }
        self.places[self.count..][..8].copy_from_slice(&places);
        self.count += byte.count_ones() as usize;
    }

    #[inline(always)]
    pub fn push(&mut self, place: u32) {
        self.add(place as usize..place as usize + 1, 1);
    }

    /// The place with this number, or 0 if there is none.
    #[inline(always)]
    pub fn get_or_zero(&self, number: usize) -> u32 {
        let place = self.places.get(number).copied().unwrap_or(0);
        std::hint::select_unpredictable(number < self.count, place, 0)
    }

    #[cold]
    fn grow(&mut self) {
        self.places.resize(2 * self.count + 32, 0);
    }

    #[inline(always)]
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }

    /// Keeps those for which `keep` holds, given their number among the picks and their place.
    #[inline(always)]
    pub fn retain(&mut self, mut keep: impl FnMut(usize, u32) -> bool) {
        let mut kept = 0;
        for number in 0..self.count {
            let place = self.places[number];
            self.places[kept] = place;
            kept += usize::from(keep(number, place));
        }
        self.count = kept;
    }
}

impl std::ops::Deref for Picks {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.places[..self.count]
    }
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
            let (mut grid, places) = Grid::new(3, &rows, &phis);
            let mut order = Vec::from_iter(0..count as u32);
            order.sort_by_key(|&thing| places[thing as usize]);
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
