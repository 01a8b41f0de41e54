//! The hit lists of all branches as one tree, so that a fork copies nothing.

/// A list of hits, by its latest.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct List(u32);

impl List {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy)]
pub struct Link {
    /// The hit's place in the index.
    pub hit: u32,
    pub layer: u32,
    /// What it added to the evidence.
    pub gain: f32,
    pub earlier: List,
}

/// The first link is that of the empty list, and is on no layer.
#[derive(Default)]
pub struct Trail(Vec<Link>);

impl Trail {
    /// Leaves only the empty list, and makes room for those of so many seeds.
    pub fn clear(&mut self, seeds: usize) {
        const LINKS_A_SEED: usize = 20;
        self.0.clear();
        self.0.reserve(LINKS_A_SEED * seeds);
        self.0.push(Link { hit: 0, layer: u32::MAX, gain: 0.0, earlier: List::EMPTY });
    }

    /// The list that goes on from `earlier` with one more hit.
    #[inline(always)]
    pub fn extended(&mut self, earlier: List, hit: u32, layer: u32, gain: f32) -> List {
        self.0.push(Link { hit, layer, gain, earlier });
        List(self.0.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn latest(&self, list: List) -> &Link {
        &self.0[list.0 as usize]
    }

    /// The hits of a list with their gains, the latest first.
    #[inline(always)]
    pub fn hits(&self, mut list: List) -> impl Iterator<Item = (u32, f32)> {
        std::iter::from_fn(move || {
            let link = (list != List::EMPTY).then(|| self.latest(list))?;
            list = link.earlier;
            Some((link.hit, link.gain))
        })
    }
}
