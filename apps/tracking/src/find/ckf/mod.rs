//! The combinatorial Kalman filter: follows seeds through the detector, in single precision.
//!
//! A candidate goes outwards from its seed and takes the best hits of each layer. Where the choice is close
//! it forks into branches. If there are layers inside the seed, it then runs back in and searches those.
//!
//! A wave of branches advances by one surface a step. Each stage of a step takes a queue of those that need it, so
//! its lanes are full. This file has the loop. [`start`] makes a track of a seed, [`route`] lists its surfaces,
//! [`prediction`] takes it to the next, [`window`] finds the hits near it, [`probe`] compares it with them,
//! [`choice`] takes the best, and [`branch`] has the rules by which it goes on to its [`end`].

mod branch;
mod choice;
mod end;
mod prediction;
pub mod probe;
pub mod route;
pub mod start;
pub mod track;
mod trail;
pub mod window;

use branch::Branch;
use choice::Offers;
pub use prediction::PackedSurface;
use route::Routes;
use track::PackedTrack;
use trail::Trail;

use super::Finder;
use super::candidate::Candidates;
use super::index::HitIndex;
use super::queue::Queue;
use super::seeding::seeds::Seed;
use super::space_points::SpacePoints;
use super::strategy::Pass;
use crate::simd::{Real, Vectorised};

/// Seeds join the wave until it has this many branches, which stay in the cache.
const WAVE: usize = 256;
/// Seeds are followed so many at a time, which keeps their trail in the cache.
const SEEDS_A_TRAIL: usize = 1024;
/// The slot of no branch. Lanes whose track is not to change write there.
const SPARE: u32 = 0;

/// A branch goes by its *slot* in `branches`, `tracks` and `turning_tracks`.
struct Ckf<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    index: &'a HitIndex,
    points: &'a SpacePoints,
    without_z: bool,
    seeds: &'a [&'a Seed],
    /// How many of those have joined the wave.
    started: usize,
    found: Candidates,

    branches: Vec<Branch>,
    tracks: Vec<PackedTrack>,
    /// The track from which each would run back in.
    turning_tracks: Vec<PackedTrack>,
    free_slots: Vec<u32>,
    routes: Routes,
    trail: Trail,

    /// The branches of this step, and those among them that search their layer.
    wave: Queue<u32>,
    searching: Queue<u32>,
    /// The hits that they are offered now, and after they have taken one of those.
    offers: Offers,
    later_offers: Offers,
    /// Scratch space.
    slots: Queue<u32>,
    near: Queue<u32>,
    costs: Vec<f32>,
}

/// The candidates that grow from these seeds and meet the pass's demands, in no particular order.
/// Either all the seeds have z, or none has.
pub fn follow(
    finder: &Finder,
    pass: &Pass,
    index: &HitIndex,
    points: &SpacePoints,
    seeds: &[&Seed],
) -> Candidates {
    let mut ckf = Ckf::new(finder, pass, index, points, seeds);
    for seeds in seeds.chunks(SEEDS_A_TRAIL) {
        (ckf.seeds, ckf.started) = (seeds, 0);
        ckf.trail.clear(seeds.len());
        finder.navigator.clear(&mut ckf.routes, seeds.len());
        while ckf.started < seeds.len() || !ckf.wave.is_empty() {
            ckf.step();
        }
    }
    ckf.found
}

/// Runs a stage with the finder's instruction set. It names the zeros of [`Vectorised::run`] that it needs.
macro_rules! run_stage {
    ($ckf:ident, |$wide:tt, $narrow:tt| $stage:ident $arguments:tt) => {{
        struct Stage<'a, 'b>(&'b mut Ckf<'a>);
        impl Vectorised for Stage<'_, '_> {
            #[inline(always)]
            fn run<W: Real, N: Real>(self, $wide: W, $narrow: N) {
                self.0.$stage $arguments;
            }
        }
        $ckf.finder.filter.instruction_set.run_single(Stage($ckf));
    }};
}

impl<'a> Ckf<'a> {
    fn new(
        finder: &'a Finder,
        pass: &'a Pass,
        index: &'a HitIndex,
        points: &'a SpacePoints,
        seeds: &'a [&'a Seed],
    ) -> Self {
        fn with_spare<T: Default>() -> Vec<T> {
            let mut slots = Vec::with_capacity(2 * WAVE);
            slots.push(T::default());
            slots
        }
        Self {
            finder,
            pass,
            index,
            points,
            without_z: seeds.first().is_some_and(|seed| seed.source.without_z),
            seeds,
            started: 0,
            found: Candidates::default(),
            branches: with_spare(),
            tracks: with_spare(),
            turning_tracks: with_spare(),
            free_slots: Vec::with_capacity(2 * WAVE),
            routes: Routes::default(),
            trail: Trail::default(),
            wave: Queue::default(),
            searching: Queue::default(),
            offers: Offers::default(),
            later_offers: Offers::default(),
            slots: Queue::default(),
            near: Queue::default(),
            costs: Vec::new(),
        }
    }

    /// Takes each branch to its next surface, and through the hits that it finds there.
    fn step(&mut self) {
        run_stage!(self, |_, narrow| start_seeds(narrow));
        run_stage!(self, |_, narrow| predict(narrow));
        // A known hit has no rivals. Once it is taken, only one on an overlapping module can follow.
        self.take_offers();
        self.search_overlaps();
        run_stage!(self, |_, narrow| search(narrow, narrow));
        self.take_offers();
        self.leave_surfaces();
    }

    /// Lets each branch take the best hit that it is offered, until none is left.
    fn take_offers(&mut self) {
        while !self.offers.is_empty() {
            if self.offers.has_choices() {
                run_stage!(self, |_, narrow| compare(narrow));
                self.choose();
            }
            run_stage!(self, |_, narrow| update(narrow));
            self.offers.clear();
            std::mem::swap(&mut self.offers, &mut self.later_offers);
        }
    }

    /// Adds a branch to the wave, and gives its slot. It has no track yet.
    #[inline(always)]
    fn admit(&mut self, branch: &Branch) -> u32 {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.branches.push(*branch);
            self.tracks.push(PackedTrack::default());
            self.turning_tracks.push(PackedTrack::default());
            self.branches.len() as u32 - 1
        });
        self.branches[slot as usize] = *branch;
        self.wave.push(slot);
        slot
    }
}
