//! Compares the keys that were taken with those that were stored, without a list of either.
//!
//! This is an L0 sampler (Frahling, Indyk and Sohler, 2005). Each key is added to one cell of each row,
//! and each cell gets half as many as the one before. So however many keys two ledgers differ by, some
//! cell very likely differs by just one, which can then be read off.

use serde::{Deserialize, Serialize};

const ROWS: usize = 8;
const CELLS: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Cell {
    keys: u64,
    hashes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub count: u64,
    cells: Box<[[Cell; CELLS]; ROWS]>,
}

fn hash(key: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&key.to_le_bytes())
}

impl Ledger {
    #[inline]
    pub fn count(&mut self, key: u64) {
        let hash = hash(key);
        self.count += 1;
        for (number, row) in self.cells.iter_mut().enumerate() {
            let cell =
                &mut row[(hash.rotate_right(8 * number as u32).trailing_zeros() as usize).min(CELLS - 1)];
            (cell.keys, cell.hashes) = (cell.keys.wrapping_add(key), cell.hashes.wrapping_add(hash));
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        for (own, other) in self.cells.as_flattened_mut().iter_mut().zip(other.cells.as_flattened()) {
            (own.keys, own.hashes) =
                (own.keys.wrapping_add(other.keys), own.hashes.wrapping_add(other.hashes));
        }
    }

    /// A key that this has counted more often than `other`, if it can name one.
    pub fn surplus(&self, other: &Self) -> Option<u64> {
        let cells = self.cells.as_flattened().iter().zip(other.cells.as_flattened());
        let differences = cells
            .map(|(own, other)| (own.keys.wrapping_sub(other.keys), own.hashes.wrapping_sub(other.hashes)));
        differences.filter(|&(key, hashes)| hash(key) == hashes).map(|(key, _)| key).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_one_of_any_number_of_keys_that_differ() {
        let of = |keys: std::ops::Range<u64>| {
            let mut ledger = Ledger::default();
            keys.for_each(|key| ledger.count(key));
            ledger
        };
        for missing in (1..100).chain([5000, 99_999]) {
            let (all, rest) = (of(0..100_000.min(missing * 3)), of(missing..100_000.min(missing * 3)));
            assert!(all.surplus(&rest).is_some_and(|key| key < missing), "{missing}");
            assert_eq!(rest.surplus(&all), None);
        }
    }
}
