//! Which key each item has, so that a longer or reordered list finds its saved results.
//!
//! Keys count the items in the order in which any run first met them. The list of their digests is
//! saved with the work before any of them can get a result.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub(crate) struct Catalogue {
    /// By key.
    digests: Vec<u64>,
    /// The keys of earlier runs that this one has not met, by digest.
    unmet: FxHashMap<u64, u64>,
    /// How often this run has met each content, since equal items are separate tasks.
    counts: FxHashMap<u64, u64>,
}

impl Catalogue {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let digests: Vec<u64> = bytemuck::pod_collect_to_vec(bytes);
        Self { unmet: digests.iter().copied().zip(0..).collect(), digests, counts: FxHashMap::default() }
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.digests)
    }

    pub fn len(&self) -> usize {
        self.digests.len()
    }

    /// The key and the digest of the next item.
    pub fn meet(&mut self, content: &[u8]) -> (u64, u64) {
        let hash = xxh3_64(content);
        let count = self.counts.entry(hash).or_default();
        let digest = xxh3_64_with_seed(&hash.to_le_bytes(), std::mem::replace(count, *count + 1));
        let key = self.unmet.remove(&digest).unwrap_or_else(|| {
            self.digests.push(digest);
            self.digests.len() as u64 - 1
        });
        (key, digest)
    }

    pub fn unmet(&self) -> impl Iterator<Item = u64> {
        self.unmet.values().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_keeps_its_key_and_a_repeat_gets_another() {
        let keys = |catalogue: &mut Catalogue, items: &str| {
            Vec::from_iter(items.bytes().map(|item| catalogue.meet(&[item]).0))
        };
        let mut first = Catalogue::from_bytes(&[]);
        assert_eq!(keys(&mut first, "abac"), [0, 1, 2, 3]);
        let mut second = Catalogue::from_bytes(first.as_bytes());
        assert_eq!(keys(&mut second, "cdaaa"), [3, 4, 0, 2, 5]);
        assert_eq!(Vec::from_iter(second.unmet()), [1]);
    }
}
