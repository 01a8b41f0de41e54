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
    pub fn for_seeds(seeds: usize) -> Self {
        const LINKS_A_SEED: usize = 20;
        let mut links = Vec::with_capacity(LINKS_A_SEED * seeds);
        links.push(Link { hit: 0, layer: u32::MAX, gain: 0.0, earlier: List::EMPTY });
        Self(links)
    }

    /// The list that goes on from `earlier` with one more hit.
    #[inline(always)]
    pub fn extended(&mut self, earlier: List, hit: u32, layer: u16, gain: f32) -> List {
        self.0.push(Link { hit, layer: layer.into(), gain, earlier });
        List(self.0.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn latest(&self, list: List) -> &Link {
        &self.0[list.0 as usize]
    }

    /// A list and each shorter one that it goes on from, but for the empty one.
    #[inline(always)]
    pub fn back_from(&self, list: List) -> impl Iterator<Item = List> {
        std::iter::successors(Some(list), |&list| Some(self.latest(list).earlier))
            .take_while(|&list| list != List::EMPTY)
    }
}
