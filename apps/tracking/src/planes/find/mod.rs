//! Finds tracks among the hits of planes.
//!
//! Each free hit seeds a [search](ckf) for its best track, layer by layer along z. The tracks then take their
//! hits in the order of their evidence, and one that has lost a hit is searched for again without it. Passes go
//! from the narrowest expectation to the widest, so that easy tracks clear the way. docs/methods.md has the method.

mod branch;
mod ckf;
mod index;
pub mod strategy;

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use ckf::{Outcome, Scratch, Search};
use index::Index;
use strategy::Strategy;

use super::HitLists;
use super::hit::Hit;
use super::stack::Stack;
use crate::detector::Magnet;
use crate::simd::math::quick_ln;
use crate::{Detector, Remarks, Species, event_flags, status};

/// A track takes its hits at once with the first evidence, at the end of its pass with the second, and after all
/// passes with at least the third. Chance gives a seed the evidence E with a probability of at most exp(−E).
const EVIDENCE: [f64; 3] = [15.0, 8.0, 1.0];
/// No layer is taken to lose fewer hits than this share.
const LEAST_INEFFICIENCY: f64 = 0.01;
/// Hits may lie outside a layer's outline by this many times its resolution and this share of its size.
const RIM: [f64; 2] = [6.0, 0.05];
/// The most work of one pass: so much for any event, and so much for each hit.
const PASS_WORK: [u64; 2] = [5_000_000, 5_000];

pub struct Finder {
    detector: Detector,
    stack: Arc<Stack>,
    strategy: Strategy,
    has_field: bool,
    mass: f64,
    /// By sheet: ln(1 − efficiency), the variance of the scattering angle at 1 GeV, and how far out hits may lie.
    hole_costs: Vec<f64>,
    scattering: Vec<f64>,
    rims: Vec<f64>,
    /// The sheets that have enough layers behind them to start a track.
    starts: Vec<usize>,
}

struct Candidate {
    outcome: Outcome,
    /// Its places in [`Workspace::pool`].
    hits: Range<usize>,
    seed: u32,
    pass: usize,
    /// Whether it has been run over backwards, or has no need to be.
    is_whole: bool,
}

/// Memory that one event after another uses.
#[derive(Default)]
pub struct Workspace {
    index: Index,
    scratch: Scratch,
    candidates: Vec<Candidate>,
    pool: Vec<u32>,
    /// The bits of each waiting candidate's evidence, which is positive, and its number.
    queue: BinaryHeap<(u64, usize)>,
    /// Those that end early in a field, where a later pass may find their rest.
    deferred: Vec<(u64, usize)>,
}

impl Finder {
    pub fn new(detector: &Detector, stack: Arc<Stack>, species: Species) -> Self {
        let strategy = Strategy::new(detector, &stack);
        let layers = || {
            stack.sheets.iter().map(|sheet| sheet.layer.map(|layer| &detector.layers()[usize::from(layer)]))
        };
        let hole_cost = |efficiency: f64| libm::log((1.0 - efficiency).max(LEAST_INEFFICIENCY));
        let mut starts = Vec::from_iter((0..stack.sheets.len()).filter(|&place| stack.sheets[place].tracks));
        let hits_a_layer = if detector.module_count() > 0 { 2 } else { 1 };
        starts.truncate((starts.len() + 1).saturating_sub(strategy.cuts.min_hits.div_ceil(hits_a_layer)));
        let rim =
            |layer: &crate::detector::Layer| RIM[0] * layer.resolution[0] + RIM[1] * layer.shell.range[1];
        Self {
            detector: detector.clone(),
            has_field: detector.has_field(),
            mass: species.mass,
            hole_costs: layers()
                .map(|layer| layer.map_or(0.0, |layer| hole_cost(layer.efficiency)))
                .collect(),
            scattering: (stack.sheets.iter())
                .map(|sheet| sheet.matter.interaction(1.0, 1.0, Species::ELECTRON.mass).angle_variance)
                .collect(),
            rims: layers().map(|layer| layer.map_or(0.0, rim)).collect(),
            starts,
            strategy,
            stack,
        }
    }

    #[inline]
    fn magnet(&self) -> Option<&Magnet> {
        self.has_field.then(|| self.detector.magnet())
    }

    /// Appends the tracks of an event to `tracks`, where its hits are counted from `first`.
    pub fn find(
        &self,
        hits: &[Hit],
        first: u32,
        space: &mut Workspace,
        tracks: &mut HitLists,
        remarks: &mut Remarks,
    ) {
        remarks.drop_hits(space.index.fill(&self.stack, hits), event_flags::REPEATED_HITS);
        space.candidates.clear();
        space.pool.clear();
        space.queue.clear();
        space.deferred.clear();
        space.scratch.met_limit = false;
        let (earlier, mut resolution) =
            (tracks.len(), AmbiguityResolution { finder: self, hits, first, space, tracks });
        for pass in 0..self.strategy.passes.len() {
            if resolution.run_pass(pass) {
                continue;
            }
            if pass == 0 {
                resolution.tracks.truncate(earlier);
                *remarks = Remarks::failed(status::TOO_DENSE);
                return;
            }
            remarks.flags |= event_flags::SEEDING_LIMIT;
            break;
        }
        resolution.space.queue.extend(resolution.space.deferred.drain(..));
        // The more hits are left over for each track, the likelier it is that a weak candidate is chance.
        let odds =
            f64::from(resolution.space.index.free().max(1)) / (resolution.tracks.len() - earlier + 1) as f64;
        resolution.settle(quick_ln(odds).clamp(EVIDENCE[2], EVIDENCE[1]), false);
        remarks.flags |= if space.scratch.met_limit { event_flags::FOLLOWING_LIMIT } else { 0 };
    }
}

/// Searches one event, and gives each hit to the best track that wants it.
struct AmbiguityResolution<'a> {
    finder: &'a Finder,
    hits: &'a [Hit],
    first: u32,
    space: &'a mut Workspace,
    tracks: &'a mut HitLists,
}

impl AmbiguityResolution<'_> {
    /// Returns false if the hits were too dense to finish.
    fn run_pass(&mut self, pass: usize) -> bool {
        let finder = self.finder;
        if (self.space.index.free() as usize) < finder.strategy.cuts.min_hits {
            return true;
        }
        self.space.index.count();
        let max_work = self.space.scratch.work + PASS_WORK[0] + PASS_WORK[1] * self.hits.len() as u64;
        for &sheet in &finder.starts {
            if self.space.index.layers[sheet].free == 0 {
                continue;
            }
            for entry in self.space.index.layers[sheet].entries.clone() {
                self.search(self.space.index.entries[entry].hit, pass);
                if self.space.scratch.work > max_work {
                    return false;
                }
            }
            self.settle(EVIDENCE[0], finder.has_field);
        }
        self.settle(EVIDENCE[1], finder.has_field);
        true
    }

    fn search(&mut self, seed: u32, pass: usize) {
        let (finder, Workspace { index, scratch, pool, .. }) = (self.finder, &mut *self.space);
        if index.is_taken[seed as usize] {
            return;
        }
        let start = pool.len();
        if let Some(outcome) =
            Search::new(finder, self.hits, index, scratch).run(seed, &finder.strategy.passes[pass], pool)
        {
            let is_first = finder.stack.place_of(&self.hits[seed as usize]) == finder.starts[0];
            let is_whole = is_first && outcome.branch.holes + outcome.branch.skips == 0;
            let hits = start..pool.len();
            self.enter(Candidate { outcome, hits, seed, pass, is_whole });
        }
    }

    fn enter(&mut self, candidate: Candidate) {
        let evidence = candidate.outcome.branch.evidence;
        if evidence >= EVIDENCE[2] {
            self.space.queue.push((evidence.to_bits(), self.space.candidates.len()));
            self.space.candidates.push(candidate);
        } else {
            self.space.pool.truncate(candidate.hits.start);
        }
    }

    /// Gives their hits to the candidates that have this much evidence, best first.
    fn settle(&mut self, least: f64, only_complete: bool) {
        while let Some(&(bits, number)) =
            self.space.queue.peek().filter(|&&(bits, _)| f64::from_bits(bits) >= least)
        {
            let Workspace { index, scratch, candidates, pool, queue, deferred } = &mut *self.space;
            queue.pop();
            let Candidate { ref outcome, ref hits, seed, pass, is_whole } = candidates[number];
            if pool[hits.clone()].iter().any(|&hit| index.is_taken[hit as usize]) {
                self.search(seed, pass);
            } else if !is_whole {
                let (start, mut outcome) = (pool.len(), *outcome);
                outcome.branch.evidence += Search::new(self.finder, self.hits, index, scratch).complete(
                    outcome.branch,
                    pool,
                    hits.clone(),
                );
                let hits = start..pool.len();
                self.enter(Candidate { outcome, hits, seed, pass, is_whole: true });
            } else if only_complete && !outcome.is_complete {
                deferred.push((bits, number));
            } else {
                for &hit in &pool[hits.clone()] {
                    index.is_taken[hit as usize] = true;
                    index.layers[self.finder.stack.place_of(&self.hits[hit as usize])].free -= 1;
                }
                self.tracks.push(pool[hits.clone()].iter().map(|hit| self.first + hit));
            }
        }
    }
}
