//! Makes seeds around middle space points.
//!
//! [`middles`] works out where the other two points of a seed can lie, [`doublets`] finds them and pairs those
//! that agree, [`triplets`] fits a helix to each pair, and [`seeds`] keeps the best few.

mod doublets;
mod middles;
pub mod seeds;
pub mod triplets;

use doublets::{Budget, Doublets, Pairing};
use middles::Block;
use seeds::{Seed, Source, keep_best};
use triplets::{Helix, Triplet};

use super::Finder;
use super::index::HitIndex;
use super::space_points::SpacePoints;
use super::strategy::{Neighbours, Pass};
use crate::event_flags;
use crate::simd::{
    Lanewise, Octet, Real, SINGLE_LANES, SingleRow, Vectorised, bits_from, each_bit, single_lane,
};

/// One round of one event makes about this many doublets and triplets at most, however many points share them.
const ROUND_BUDGET: Budget = Budget { doublets: 20_000_000, triplets: 6_000_000 };
/// Nor does any one middle point make more than this, with z and without.
const POINT_BUDGETS: [Budget; 2] =
    [Budget { doublets: 1000, triplets: 300 }, Budget { doublets: 1000, triplets: 5000 }];
/// Around a point that is over its budget, only faster tracks are looked for: these factors on the least pT.
const RETREATS: [f64; 2] = [3.0, 9.0];

/// A point around which a round looks for seeds.
#[derive(Clone, Copy)]
pub struct MiddlePoint<'a> {
    pub event: u32,
    pub place: u32,
    /// How many its event has in this round.
    pub among: u32,
    pub around: &'a Neighbours,
}

/// The seeds of some middle points. Those of one event are in the order of their middle points.
pub struct Seeds {
    pub seeds: Vec<Seed>,
    /// How many of the points had too many neighbours to look for any track.
    pub overwhelmed: usize,
}

/// Middle points with the same neighbours should follow each other.
pub fn around(
    finder: &Finder,
    pass: &Pass,
    index: &HitIndex,
    points: &SpacePoints,
    middles: &[MiddlePoint],
) -> Seeds {
    let (block, doublets, sources, surroundings, seeds, overwhelmed) = Default::default();
    let mut seeder = Seeder {
        finder,
        pass: *pass,
        index,
        points,
        block,
        doublets,
        sources,
        surroundings,
        waiting: 0,
        seeds,
        overwhelmed,
    };
    finder.filter.instruction_set.run_single(Search(&mut seeder, middles));
    if !seeder.overwhelmed.is_empty() {
        seeder
            .overwhelmed
            .iter()
            .for_each(|middle| index.events[middle.event as usize].meet_limit(event_flags::SEEDING_LIMIT));
        for factor in RETREATS {
            let middles = std::mem::take(&mut seeder.overwhelmed);
            seeder.pass.min_pt = factor * pass.min_pt;
            finder.filter.instruction_set.run_single(Search(&mut seeder, &middles));
        }
        seeder.seeds.sort_by_key(|seed| seed.source.points[1]);
    }
    Seeds { seeds: seeder.seeds, overwhelmed: seeder.overwhelmed.len() }
}

struct Seeder<'a> {
    finder: &'a Finder,
    pass: Pass,
    index: &'a HitIndex,
    points: &'a SpacePoints,
    block: Block,
    doublets: Doublets,
    /// The triplets that wait for a full vector.
    sources: [Source; SINGLE_LANES],
    surroundings: [Octet; SINGLE_LANES],
    waiting: usize,
    seeds: Vec<Seed>,
    overwhelmed: Vec<MiddlePoint<'a>>,
}

struct Search<'a, 'b>(&'b mut Seeder<'a>, &'b [MiddlePoint<'a>]);

impl Vectorised for Search<'_, '_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, wide: W, narrow: N) {
        let Self(seeder, middles) = self;
        let (finder, points) = (seeder.finder, seeder.points);
        let alike = middles.chunk_by(|a, b| std::ptr::eq(a.around, b.around));
        for middles in alike.flat_map(|alike| alike.chunks(SINGLE_LANES)) {
            let hopeful = seeder.block.prepare(narrow, finder, &seeder.pass, seeder.index, points, middles);
            each_bit!(lane in hopeful => {
                let middle = &middles[lane];
                let most = POINT_BUDGETS[usize::from(middle.around.without_z)];
                let budget = Budget {
                    doublets: most.doublets.min(ROUND_BUDGET.doublets / middle.among),
                    triplets: most.triplets.min(ROUND_BUDGET.triplets / middle.among),
                };
                let pairing = Pairing { finder, pass: &seeder.pass, points, block: &seeder.block, lane, middle, budget };
                if pairing.run(wide, narrow, &mut seeder.doublets).is_none() {
                    seeder.overwhelmed.push(*middle);
                } else if !seeder.doublets.pairs.is_empty() {
                    seeder.queue_pairs(middle, lane);
                }
            });
        }
        finder.filter.instruction_set.run_single(Triplets(seeder));
    }
}

impl Seeder<'_> {
    #[inline(always)]
    fn queue_pairs(&mut self, middle: &MiddlePoint, lane: usize) {
        let surroundings = single_lane(&self.block.middles.surroundings, lane).into_array().map(|x| x.0);
        for pair in 0..self.doublets.pairs.len() {
            let [inner, outer] = self.doublets.pairs[pair];
            let (points, without_z) = ([inner, middle.place, outer], middle.around.without_z);
            self.sources[self.waiting % SINGLE_LANES] = Source { event: middle.event, points, without_z };
            self.surroundings[self.waiting % SINGLE_LANES] = surroundings;
            self.waiting += 1;
            if self.waiting == SINGLE_LANES {
                self.finder.filter.instruction_set.run_single(Triplets(self));
            }
        }
    }
}

/// Fits the triplets that wait, and keeps those that make seeds.
struct Triplets<'a, 'b>(&'b mut Seeder<'a>);

impl Vectorised for Triplets<'_, '_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, zero: W, _: N) {
        let seeder = self.0;
        let (count, points) = (std::mem::take(&mut seeder.waiting), &seeder.points.points);
        for first in (0..count).step_by(W::WIDTH) {
            let mut octets = [[&seeder.surroundings[0]; SINGLE_LANES]; 4];
            for (lane, triplet) in (first..first + W::WIDTH).enumerate() {
                let triplet = triplet.min(count - 1) % SINGLE_LANES;
                for (corner, place) in seeder.sources[triplet].points.into_iter().enumerate() {
                    octets[corner][lane] = &points[place as usize].octet;
                }
                octets[3][lane] = &seeder.surroundings[triplet];
            }
            let triplet = Triplet {
                corners: [
                    zero.gather(&octets[0]).into(),
                    zero.gather(&octets[1]).into(),
                    zero.gather(&octets[2]).into(),
                ],
                surroundings: zero.gather(&octets[3]).into(),
            };
            let Some((helix, is_seed)) = triplets::fit(seeder.finder, &seeder.pass, &triplet) else {
                continue;
            };
            let mut helices = Helix::<SingleRow>::default();
            helices.write::<W>(&helix, first);
            each_bit!(lane in (W::bits(is_seed) & bits_from::<W>((1 << count) - 1, first)) << first => {
                keep_best(&mut seeder.seeds, Seed { source: seeder.sources[lane], helix: single_lane(&helices, lane) });
            });
        }
    }
}
