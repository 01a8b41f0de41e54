//! One rank's place in the cube over some of the job's ranks.

use spidercube_topology::{Cube, Rank};

#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    pub parent: Option<Rank>,
    pub children: Vec<Rank>,
}

impl Tree {
    /// The place of `position` among `count` members, whose ranks `rank_at` gives.
    pub fn new(count: usize, position: usize, rank_at: impl Fn(usize) -> Rank) -> Self {
        let cube = Cube::new(count as u32);
        let rank = |position: Rank| rank_at(position as usize);
        Self {
            parent: cube.parent(position as Rank).map(rank),
            children: cube.children(position as Rank).map(rank).collect(),
        }
    }

    pub fn edges(&self) -> impl Iterator<Item = Rank> {
        self.parent.into_iter().chain(self.children.iter().copied())
    }
}
