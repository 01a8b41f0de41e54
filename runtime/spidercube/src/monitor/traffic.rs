//! The bytes between ranks, in a bounded number of [pairs](super::RunRecord::traffic).

use std::collections::BTreeMap;

use spidercube_topology::{Cube, Rank};

const MOST_RUNS: u32 = 64;

/// The runs of a sender and a receiver, and the level of their edge if they share one.
type Route = (u32, u32, Option<u32>);

/// For each route, its lowest pair of ranks and the bytes of all.
#[derive(Default)]
pub(super) struct Traffic(BTreeMap<Route, ((Rank, Rank), u64)>);

impl Traffic {
    pub fn add(&mut self, ranks: u32, pairs: impl Iterator<Item = (Rank, Rank, u64)>) {
        let (cube, run) = (Cube::new(ranks), ranks.div_ceil(MOST_RUNS));
        for (from, to, bytes) in pairs {
            let (pair, sum) =
                self.0.entry((from / run, to / run, cube.level(from, to))).or_insert(((from, to), 0));
            (*pair, *sum) = ((from, to).min(*pair), *sum + bytes);
        }
    }

    pub fn pairs(&self) -> Vec<(Rank, Rank, u64)> {
        self.0.values().map(|&((from, to), bytes)| (from, to, bytes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_to_all(ranks: u32) -> Vec<(Rank, Rank, u64)> {
        let mut traffic = Traffic::default();
        traffic.add(ranks, (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to, 3))));
        traffic.pairs()
    }

    #[test]
    fn a_small_job_keeps_every_pair_and_a_large_one_every_byte_and_level() {
        assert_eq!(all_to_all(64).len(), 64 * 64);
        let (pairs, cube) = (all_to_all(512), Cube::new(512));
        assert!(pairs.len() <= 64 * (64 + 9));
        let bytes_at = |level| {
            pairs.iter().filter(|pair| cube.level(pair.0, pair.1) == level).map(|pair| pair.2).sum::<u64>()
        };
        assert!((0..9).all(|level| bytes_at(Some(level)) == 3 * 512));
        assert_eq!(bytes_at(None), 3 * 512 * (512 - 9));
    }
}
