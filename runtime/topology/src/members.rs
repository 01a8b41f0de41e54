//! Some ranks of a job, and the tree over them that enters each of their hosts once.

use std::ops::{Deref, Range};

use crate::cube::{Cube, Rank};

/// Some ranks, ascending, in one run for each host. A member's *position* is its place among them.
///
/// The first members of the hosts form a cube, and so do the members on each host. The spanning
/// trees of those cubes together are the tree of all members.
///
/// ```
/// let members = spidercube_topology::Members::new(vec![1, 2, 3, 5], &[0, 0, 0, 1, 1, 1]);
/// assert_eq!(members.children(0), [3, 2]);
/// assert_eq!(members.parent(3), Some(3));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Members {
    ranks: Vec<Rank>,
    /// The position of each host's first member, and then the count.
    starts: Vec<usize>,
}

impl Members {
    /// From ascending ranks, and the host of each rank of the job.
    pub fn new(ranks: Vec<Rank>, hosts: &[u32]) -> Self {
        let runs = ranks.chunk_by(|&one, &next| hosts[one as usize] == hosts[next as usize]);
        let ends = runs.scan(0, |end, run| {
            *end += run.len();
            Some(*end)
        });
        Self { starts: std::iter::once(0).chain(ends).collect(), ranks }
    }

    /// Every rank of a job.
    pub fn all(hosts: &[u32]) -> Self {
        Self::new((0..hosts.len() as Rank).collect(), hosts)
    }

    /// The position of `rank`, if it is a member.
    #[inline]
    pub fn position(&self, rank: Rank) -> Option<usize> {
        self.ranks.binary_search(&rank).ok()
    }

    /// On how many hosts there are members.
    pub fn hosts(&self) -> usize {
        self.starts.len() - 1
    }

    /// The positions of the members on the host of the one at `position`.
    pub fn host_of(&self, position: usize) -> Range<usize> {
        let host = self.host_number(position);
        self.starts[host]..self.starts[host + 1]
    }

    /// The next rank towards the first member on the tree.
    pub fn parent(&self, position: usize) -> Option<Rank> {
        let host = self.host_of(position);
        let on_host = Cube::new(host.len() as u32).parent((position - host.start) as Rank);
        let elsewhere = || Cube::new(self.hosts() as u32).parent(self.host_number(position) as Rank);
        let parent = on_host.map(|at| host.start + at as usize);
        parent.or_else(|| elsewhere().map(|host| self.starts[host as usize])).map(|at| self.ranks[at])
    }

    /// The ranks whose parent is the member at `position`, those on other hosts first.
    pub fn children(&self, position: usize) -> Vec<Rank> {
        let host = self.host_of(position);
        let hosts = Cube::new(self.hosts() as u32).children(self.host_number(position) as Rank);
        let elsewhere = hosts.filter(|_| position == host.start).map(|host| self.starts[host as usize]);
        let on_host = Cube::new(host.len() as u32).children((position - host.start) as Rank);
        elsewhere.chain(on_host.map(|at| host.start + at as usize)).map(|at| self.ranks[at]).collect()
    }

    /// The positions of those of `others` that are near the member at `position`.
    ///
    /// The hosts of each set share out the same length evenly, and two are near if their pieces overlap.
    /// So nearness is mutual, and two sets on the same hosts are near on each host alone.
    pub fn near(&self, position: usize, others: &Self) -> Range<usize> {
        let (host, own, theirs) = (self.host_number(position), self.hosts(), others.hosts());
        others.starts[host * theirs / own]..others.starts[((host + 1) * theirs).div_ceil(own)]
    }

    fn host_number(&self, position: usize) -> usize {
        self.starts.partition_point(|&start| start <= position) - 1
    }
}

impl Deref for Members {
    type Target = [Rank];

    #[inline]
    fn deref(&self) -> &[Rank] {
        &self.ranks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Jobs with hosts of this size, and every `step`th of their ranks.
    fn members(ranks: u32, host_size: u32, step: usize) -> (Members, Vec<u32>) {
        let hosts: Vec<u32> = (0..ranks).map(|rank| rank / host_size).collect();
        (Members::new((0..ranks).step_by(step).collect(), &hosts), hosts)
    }

    #[test]
    fn the_tree_spans_all_members_and_enters_each_host_once() {
        for (ranks, host_size, step) in
            [(1, 1, 1), (7, 1, 1), (29, 40, 2), (100, 12, 5), (4096, 128, 1), (1000, 96, 1)]
        {
            let (members, hosts) = members(ranks, host_size, step);
            let (mut reached, mut crossings) = (vec![members[0]], 0);
            for at in 0..members.len() {
                let (rank, position) = (reached[at], members.position(reached[at]).unwrap());
                for child in members.children(position) {
                    assert_eq!(members.parent(members.position(child).unwrap()), Some(rank));
                    crossings += usize::from(hosts[child as usize] != hosts[rank as usize]);
                    reached.push(child);
                }
            }
            reached.sort_unstable();
            assert_eq!(reached, &members[..]);
            assert_eq!((members.parent(0), crossings), (None, members.hosts() - 1));
        }
    }

    #[test]
    fn nearness_is_mutual_and_leaves_nobody_out() {
        for (one, other) in [(1, 1), (1, 8), (8, 24), (16, 40), (200, 1)] {
            let (one, other) = (members(100, 8, one).0, members(100, 8, other).0);
            for at in 0..one.len() {
                assert!(!one.near(at, &other).is_empty());
                for theirs in 0..other.len() {
                    assert_eq!(
                        one.near(at, &other).contains(&theirs),
                        other.near(theirs, &one).contains(&at)
                    );
                }
            }
        }
        let (all, firsts) = (members(100, 8, 1).0, members(100, 8, 8).0);
        assert_eq!(firsts.near(3, &all), 24..32);
    }
}
