//! Finds a part's rows by the value of one column.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Position;

pub(super) struct Index {
    pub column: usize,
    buckets: FxHashMap<u64, Bucket>,
}

enum Bucket {
    One(Position),
    Many(BTreeSet<Position>),
}

impl Index {
    pub fn new(column: usize) -> Self {
        Self { column, buckets: FxHashMap::default() }
    }

    pub fn add(&mut self, hash: u64, position: Position) {
        let grow = |bucket: &mut Bucket| match bucket {
            Bucket::One(first) => *bucket = Bucket::Many([*first, position].into()),
            Bucket::Many(positions) => drop(positions.insert(position)),
        };
        self.buckets.entry(hash).and_modify(grow).or_insert(Bucket::One(position));
    }

    pub fn remove(&mut self, hash: u64, position: Position) {
        let Entry::Occupied(mut entry) = self.buckets.entry(hash) else {
            unreachable!("every row is indexed")
        };
        match entry.get_mut() {
            Bucket::Many(positions) if positions.len() > 1 => drop(positions.remove(&position)),
            _ => drop(entry.remove()),
        }
    }

    /// The rows whose value has `hash`, from `from` on.
    #[inline]
    pub fn positions(&self, hash: u64, from: Position) -> impl Iterator<Item = Position> {
        let (one, many) = match self.buckets.get(&hash) {
            None => (None, Default::default()),
            Some(&Bucket::One(position)) => ((position >= from).then_some(position), Default::default()),
            Some(Bucket::Many(positions)) => (None, positions.range(from..)),
        };
        one.into_iter().chain(many.copied())
    }
}
