//! Lists that are filled without branches, which the processor would often mispredict, and read a vector at a time.

use std::ops::{Deref, DerefMut, Range};

use crate::simd::{Real, SINGLE_LANES};

#[derive(Default)]
pub struct Queue<T> {
    /// With room after the last.
    items: Vec<T>,
    count: usize,
}

impl<T: Copy + Default> Queue<T> {
    #[inline(always)]
    pub fn push_if(&mut self, item: T, is_wanted: bool) {
        self.room::<1>()[0] = item;
        self.count += usize::from(is_wanted);
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.push_if(item, true);
    }

    /// Adds the items of the lanes whose bits are set.
    #[inline(always)]
    pub fn push_lanes<R: Real>(&mut self, items: &[T; SINGLE_LANES], bits: u32) {
        let (room, mut count) = (self.room::<SINGLE_LANES>(), 0);
        for (lane, &item) in items.iter().enumerate().take(R::WIDTH) {
            room[count % SINGLE_LANES] = item;
            count += (bits >> lane & 1) as usize;
        }
        self.count += count;
    }

    #[inline(always)]
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Repeats the last item beyond the end, so that [`Self::lanes`] gives idle lanes harmless work.
    #[inline(always)]
    pub fn pad(&mut self) {
        if let Some(&last) = self.last() {
            *self.room() = [last; SINGLE_LANES];
        }
    }

    /// The items from `first` on, of a padded queue.
    #[inline(always)]
    pub fn lanes(&self, first: usize) -> [T; SINGLE_LANES] {
        self.items[first..].as_chunks().0[0]
    }

    #[inline(always)]
    fn room<const N: usize>(&mut self) -> &mut [T; N] {
        if self.items.len() < self.count + N {
            self.grow();
        }
        &mut self.items[self.count..].as_chunks_mut().0[0]
    }

    #[cold]
    fn grow(&mut self) {
        self.items.resize(2 * self.count + 16 * SINGLE_LANES, T::default());
    }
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

impl Queue<u32> {
    /// Adds the places of `run` from its start whose bits are set, of eight at most.
    #[inline(always)]
    pub fn pick(&mut self, run: Range<usize>, bits: u32) {
        let byte = (bits & ((1 << (run.end - run.start).min(8)) - 1)) as u8;
        let (mut places, offsets) = ([run.start as u32; 8], SET_BITS[usize::from(byte)]);
        for (place, offset) in places.iter_mut().zip(offsets) {
            *place = place.wrapping_add(offset);
        }
        *self.room() = places;
        self.count += byte.count_ones() as usize;
    }
}

impl<T> Deref for Queue<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items[..self.count]
    }
}

impl<T> DerefMut for Queue<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.count]
    }
}
