//! A candidate under way: its hits, holes and evidence, and the rules by which it goes on, turns round or ends.

use super::route::Route;
use super::trail::{List, Trail};
use crate::find::candidate::{Candidates, Tally};
use crate::find::odds;
use crate::find::seeding::seeds::Source;
use crate::find::strategy::Pass;

/// How many candidates one seed may become, with and without z.
const BRANCHES: [u32; 2] = [6, 48];
/// Hits at the end of a candidate are dropped if together they lower its evidence by this much.
const WORTHLESS: f32 = 2.0;
/// Where chance puts more hits than this into a window, even one that fits perfectly gives no evidence.
const HOPELESS_WINDOW: usize = 16;
/// The most evidence that a layer inside the seed is expected to add.
const BEST_GAIN: f32 = 10.0;
/// On the way back in it may become at least this many.
const INWARD_BRANCHES: u32 = 3;
/// A candidate ends when other tracks have more of its hits than the first value, plus one in the second.
const MAX_SHARED: [u32; 2] = [2, 3];

/// What has come of a branch's step so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Visit {
    /// It has come to no layer, or to no hit on one that it may have missed.
    #[default]
    Passed,
    /// It has no hit yet on a layer that it surely crosses.
    Hole,
    /// It has yet to take the hit that it must take here.
    Bound,
    /// It has taken a hit.
    Hit,
    /// It has gone part of the way through a field map.
    UnderWay,
    /// Its window has too many hits to give it any evidence.
    Hopeless,
}

/// A hit as a branch takes it.
pub struct Gain {
    pub chi2: f32,
    pub evidence: f32,
    pub dimensions: u32,
    pub is_shared: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Branch {
    /// Which event of the batch it is in.
    pub event: u32,
    /// Its present surface. Layers come first.
    pub surface: u32,
    pub route: Route,
    pub visit: Visit,
    pub inwards: bool,
    /// How many candidates it may still become.
    pub branches: u32,
    /// The steps through a field map that have ended short of a surface.
    pub map_steps: u32,
    /// How many layers lie inside the seed.
    inner_layers: u32,
    /// If it is to run back in, the layer on which it starts.
    turning_layer: Option<u32>,
    pub hits: List,
    tally: Tally,
    /// Hits that it must take when it reaches their layers, the next first: its seed's, or on the way back all.
    known: List,
    known_layer: u32,
    /// The layers crossed without a hit since the last one, and what they cost.
    open_holes: u32,
    pub open_cost: f32,
    /// Those beyond its outermost hit, once it has turned round.
    outer_holes: u32,
    /// What it was at the last hit that was worth keeping, and its greatest evidence so far.
    kept: (List, Tally),
    peak: f32,
    /// The evidence below which it is given up.
    floor: f32,
}

/// What becomes of a branch that has reached its outer end.
pub enum End {
    Done,
    Dropped,
    TurnedRound,
}

impl Branch {
    /// A seed's branch, which starts on the layer of the first of its `known` hits.
    #[inline(always)]
    pub fn new(
        pass: &Pass,
        source: &Source,
        route: Route,
        (known, surface): (List, u32),
        inner_layers: u32,
        evidence: f32,
    ) -> Self {
        Self {
            event: source.event,
            surface,
            route,
            branches: BRANCHES[usize::from(source.without_z)],
            inner_layers,
            tally: Tally { evidence, ..Tally::default() },
            known,
            known_layer: surface,
            floor: pass.min_seed_evidence as f32,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn knows_hit_here(&self) -> bool {
        self.known_layer == self.surface
    }

    /// The first known hit of its present layer. Any others there are searched for again.
    #[inline(always)]
    pub fn take_known(&mut self, trail: &Trail) -> u32 {
        let hit = trail.latest(self.known).hit;
        while self.knows_hit_here() {
            self.known = trail.latest(self.known).earlier;
            self.known_layer = trail.latest(self.known).layer;
        }
        hit
    }

    /// Says whether it is worth trying so many hits of a layer on which none is known.
    #[inline(always)]
    pub fn enter_layer(&mut self, pass: &Pass, near_hits: usize) -> bool {
        let (raised, ceiling) =
            (self.floor + pass.evidence_a_layer as f32, pass.min_seed_evidence.max(0.0) as f32);
        self.floor = if raised < ceiling { raised } else { ceiling };
        !(near_hits > HOPELESS_WINDOW
            && pass.evidence_a_layer > 0.0
            && self.tally.evidence < 0.0
            && !self.inwards)
    }

    /// Adds a hit of its present layer, which closes the holes before it.
    #[inline(always)]
    pub fn add(&mut self, trail: &mut Trail, hit: u32, gain: Gain) {
        (self.visit, self.hits) = (Visit::Hit, trail.extended(self.hits, hit, self.surface, gain.evidence));
        let tally = &mut self.tally;
        tally.hits += 1;
        tally.dimensions += gain.dimensions;
        tally.chi2 += gain.chi2;
        tally.evidence += gain.evidence - std::mem::take(&mut self.open_cost);
        tally.shared += u32::from(gain.is_shared);
        tally.holes += std::mem::take(&mut self.open_holes);
    }

    #[inline(always)]
    pub fn add_evidence(&mut self, evidence: f32) {
        self.tally.evidence += evidence;
    }

    /// Counts a hole on its present layer.
    #[inline(always)]
    pub fn miss(&mut self, cost: f32) {
        self.open_holes += 1;
        self.open_cost += cost;
    }

    #[inline(always)]
    pub fn is_mostly_shared(&self) -> bool {
        self.tally.shared > MAX_SHARED[0] + self.tally.hits / MAX_SHARED[1]
    }

    /// After a layer with hits, decides whether they are worth keeping. Says whether the way back would start here.
    #[inline(always)]
    pub fn keep_hits(&mut self, pass: &Pass) -> bool {
        let (tally, is_first) = (self.tally, self.kept.1.hits == 0);
        let is_worthy = (tally.evidence > self.peak - WORTHLESS) & (tally.holes <= pass.max_holes);
        if self.inwards | (self.known != List::EMPTY) | !(is_first | is_worthy) {
            return false;
        }
        self.peak = if is_first | (tally.evidence > self.peak) { tally.evidence } else { self.peak };
        self.kept = (self.hits, tally);
        let turns_here = self.inner_layers > 0 && self.may_suffice(pass);
        if turns_here {
            self.turning_layer = Some(self.surface);
        }
        turns_here
    }

    /// Whether the hits kept so far and those that may lie inside the seed can make a track.
    #[inline(always)]
    fn may_suffice(&self, pass: &Pass) -> bool {
        let (kept, unseen) = (&self.kept.1, self.inner_layers + u32::from(self.inner_layers > 0));
        (kept.hits + unseen) as usize >= pass.min_hits
            && f64::from(kept.evidence + BEST_GAIN * self.inner_layers as f32) > pass.min_evidence
            && kept.hits > 0
    }

    #[inline(always)]
    pub fn may_go_on(&self, pass: &Pass) -> bool {
        let Self { tally, open_holes, .. } = *self;
        // Evidence means something only once the seed's hits are in.
        let is_hopeless =
            !self.inwards & (self.kept.1.hits > 0) & (tally.evidence - self.open_cost < self.floor);
        // Holes before the innermost hit are no fault: the track may start there.
        let holes = if self.inwards { tally.holes.max(open_holes) } else { tally.holes + open_holes };
        (holes <= pass.max_holes) & !is_hopeless
    }

    /// Goes back to the hits that were worth keeping. If there are layers inside the seed, the filter then starts
    /// again from the outermost of them, so that the inner hits are chosen with all that is known.
    #[inline(always)]
    pub fn end_outside(&mut self, pass: &Pass) -> End {
        let (tally, (hits, kept)) = (self.tally, self.kept);
        self.outer_holes = self.open_holes + tally.holes - kept.holes + u32::from(tally.hits > kept.hits);
        if !self.may_suffice(pass) || (!pass.may_end_early && kept.holes + self.outer_holes > pass.max_holes)
        {
            return End::Dropped;
        }
        let ending = if self.outer_holes > 0 { -odds::EARLY_END } else { 0.0 };
        let Some(layer) = self.turning_layer else {
            (self.hits, self.tally) = (hits, Tally { evidence: kept.evidence + ending, ..kept });
            return End::Done;
        };
        *self = Self {
            surface: layer,
            inwards: true,
            branches: self.branches.max(INWARD_BRANCHES),
            hits: List::EMPTY,
            tally: Tally { evidence: ending, ..Tally::default() },
            known: hits,
            known_layer: layer,
            open_holes: 0,
            open_cost: 0.0,
            ..*self
        };
        End::TurnedRound
    }

    /// Whether it meets all of the pass's demands but that on its evidence.
    #[inline(always)]
    pub fn is_complete(&self, pass: &Pass) -> bool {
        self.tally.is_complete(self.outer_holes, pass)
    }

    /// Adds a complete branch to the candidates, if it has enough evidence.
    #[inline(always)]
    pub fn hand_in(&self, pass: &Pass, trail: &Trail, candidates: &mut Candidates) {
        if f64::from(self.tally.evidence) > pass.min_evidence {
            let hits = candidates.push(self.event, self.tally.evidence, trail.hits(self.hits));
            if !self.inwards {
                hits.reverse();
            }
        }
    }
}
