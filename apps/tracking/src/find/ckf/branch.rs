//! A candidate under way: its hits, holes and evidence, and the rules by which it goes on, turns round or ends.

use super::Follower;
use super::start::{Restart, Start};
use super::trail::{List, Trail};
use crate::find::Finder;
use crate::find::candidate::{Candidate, Tally};
use crate::find::index::{HitIndex, Tag};
use crate::find::odds::{self, Origin};
use crate::find::strategy::Pass;
use crate::kalman::propagation::HelixArc;
use crate::kalman::state::{D, Z};
use crate::navigator::{Course, NavigationState};
use crate::simd::Real;
use crate::simd::math::atan2;
use crate::vector::{Vector, minus};

/// How many candidates one seed may become, with and without z.
const BRANCHES: [u32; 2] = [6, 48];
/// Hits at the end of a candidate are dropped if together they lower its evidence by this much.
const WORTHLESS: f32 = 2.0;
/// Where chance puts more hits than this into a window, even one that fits perfectly gives no evidence.
const HOPELESS_WINDOW: usize = 16;
/// The most evidence that a layer inside the seed is expected to add.
const BEST_GAIN: f64 = 10.0;
/// On the way back in it may become at least this many.
const INWARD_BRANCHES: u32 = 3;
/// A candidate ends when other tracks have more of its hits than the first value, plus one in the second.
const MAX_SHARED: [u32; 2] = [2, 3];
/// Stands for [`Branch::inner_layers`] until they have been counted.
pub const UNCOUNTED: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub struct Branch {
    /// Which event of the batch it is in.
    pub event: u32,
    /// Its present surface, as the navigator numbers them. Layers come first.
    pub surface: u32,
    pub navigation: NavigationState,
    pub inwards: bool,
    /// Whether it has just forked off on that surface, to take another hit there.
    pub has_forked_here: bool,
    /// How many candidates it may still become.
    pub branches: u32,
    /// The steps through a field map that have ended short of a surface.
    pub map_steps: u32,
    /// How many layers lie inside the seed.
    pub inner_layers: u32,
    /// If it is to run back in, where it starts.
    pub turning_point: Option<(Restart, NavigationState)>,
    hits: List,
    tally: Tally,
    /// Hits that it must take when it reaches their layers, the next first: its seed's, or on the way back all.
    known: List,
    /// The layers crossed without a hit since the last one, and what they cost.
    open_holes: u32,
    open_cost: f32,
    /// Those beyond its outermost hit, once it has turned round.
    outer_holes: u32,
    /// What it was at the last hit that was worth keeping, and its greatest evidence so far.
    kept: (List, Tally),
    peak: f32,
    /// The evidence below which it is given up.
    floor: f32,
}

pub enum End {
    Done,
    Dropped,
    TurnRound(Restart),
}

impl Branch {
    #[inline(always)]
    pub fn new(pass: &Pass, &Start { source, navigation, known, evidence, .. }: &Start) -> Self {
        Self {
            event: source.event,
            navigation,
            branches: BRANCHES[usize::from(source.without_z)],
            inner_layers: UNCOUNTED,
            tally: Tally { evidence, ..Tally::default() },
            known,
            floor: pass.min_seed_evidence as f32,
            ..Self::default()
        }
    }

    /// `course` is that of the seed.
    #[inline(always)]
    pub fn count_inner_layers<R: Real>(&mut self, finder: &Finder, course: &Course<R>) {
        let mut behind = self.navigation;
        self.inner_layers = 0;
        while let Some(surface) = finder.navigator.next_number(&mut behind, course, false) {
            self.inner_layers += u32::from(surface < finder.layers().len());
        }
    }

    /// Whether its next known hit is on its present layer. On the way in, it forgets those whose layers it has missed.
    #[inline(always)]
    pub fn knows_hit_here(&mut self, trail: &Trail) -> bool {
        if self.inwards {
            let here = trail.back_from(self.known).find(|&list| trail.latest(list).layer == self.surface);
            self.known = here.unwrap_or(self.known);
        }
        trail.latest(self.known).layer == self.surface
    }

    /// The first known hit of its present layer. Any others there are searched for again.
    #[inline(always)]
    pub fn take_known(&mut self, trail: &Trail) -> u32 {
        let hit = trail.latest(self.known).hit;
        while trail.latest(self.known).layer == self.surface {
            self.known = trail.latest(self.known).earlier;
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

    /// Adds a hit, which closes the holes before it.
    #[inline(always)]
    pub fn add(&mut self, trail: &mut Trail, hit: u32, tag: &Tag, is_used: bool, chi2: f32, gain: f32) {
        self.hits = trail.extended(self.hits, hit, tag.layer, gain);
        let tally = &mut self.tally;
        tally.hits += 1;
        tally.dimensions += u32::from(tag.dimensions);
        tally.chi2 += chi2;
        tally.evidence += gain - std::mem::take(&mut self.open_cost);
        tally.shared += u32::from(is_used);
        tally.holes += std::mem::take(&mut self.open_holes);
    }

    /// Counts a hole on its present layer.
    #[inline(always)]
    pub fn miss(&mut self, finder: &Finder) {
        self.open_holes += 1;
        self.open_cost += finder.hole_costs[self.surface as usize];
    }

    /// The branch that takes this hit of the present layer.
    pub fn forked_to(&self, trail: &mut Trail, hit: u32) -> Self {
        Self {
            known: trail.extended(self.known, hit, self.surface as u16, 0.0),
            has_forked_here: true,
            ..*self
        }
    }

    #[inline(always)]
    pub fn is_mostly_shared(&self) -> bool {
        self.tally.shared > MAX_SHARED[0] + self.tally.hits / MAX_SHARED[1]
    }

    /// After a layer with hits, decides whether they are worth keeping. Says whether the way back would start here.
    #[inline(always)]
    pub fn keep_hits(&mut self, pass: &Pass) -> bool {
        let (tally, is_first) = (self.tally, self.kept.1.hits == 0);
        let is_worthy = tally.evidence > self.peak - WORTHLESS && tally.holes <= pass.max_holes;
        if self.inwards || self.known != List::EMPTY || !(is_first | is_worthy) {
            return false;
        }
        self.peak = if is_first | (tally.evidence > self.peak) { tally.evidence } else { self.peak };
        self.kept = (self.hits, tally);
        self.inner_layers > 0 && self.may_suffice(pass)
    }

    /// Whether the hits kept so far and those that may lie inside the seed can make a track.
    #[inline(always)]
    fn may_suffice(&self, pass: &Pass) -> bool {
        let (kept, unseen) = (&self.kept.1, self.inner_layers + u32::from(self.inner_layers > 0));
        (kept.hits + unseen) as usize >= pass.min_hits
            && f64::from(kept.evidence) + BEST_GAIN * f64::from(self.inner_layers) > pass.min_evidence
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
    #[inline]
    pub fn end_outside(&mut self, finder: &Finder, pass: &Pass, index: &HitIndex) -> End {
        let (tally, (hits, kept)) = (self.tally, self.kept);
        self.outer_holes = self.open_holes + tally.holes - kept.holes + u32::from(tally.hits > kept.hits);
        if !self.may_suffice(pass) || (!pass.may_end_early && kept.holes + self.outer_holes > pass.max_holes)
        {
            return End::Dropped;
        }
        let ending = if self.outer_holes > 0 { -odds::EARLY_END } else { 0.0 };
        let Some((start, navigation)) = self.turning_point else {
            (self.hits, self.tally) = (hits, Tally { evidence: kept.evidence + ending, ..kept });
            return End::Done;
        };
        *self = Self {
            navigation,
            inwards: true,
            branches: self.branches.max(INWARD_BRANCHES),
            hits: List::EMPTY,
            tally: Tally { evidence: start.evidence(finder, index, self.event) + ending, ..Tally::default() },
            known: hits,
            open_holes: 0,
            open_cost: 0.0,
            ..*self
        };
        End::TurnRound(start)
    }

    /// Adds what its origin says of it.
    pub fn end_inside(&mut self, finder: &Finder, track: &Follower<f64>) -> End {
        let origin = origin(track, finder.beam.centre);
        self.tally.evidence += origin.ln_density(&finder.beam, self.open_cost.into()) as f32;
        End::Done
    }

    /// What has become of it, if that meets the pass's demands.
    pub fn candidate(&self, pass: &Pass, trail: &Trail) -> Option<Candidate> {
        self.tally.is_acceptable(self.outer_holes, pass).then(|| {
            let mut hits = Vec::with_capacity(self.tally.hits as usize);
            hits.extend(
                trail.back_from(self.hits).map(|list| trail.latest(list)).map(|link| (link.hit, link.gain)),
            );
            if !self.inwards {
                hits.reverse();
            }
            Candidate { event: self.event as usize, hits, evidence: self.tally.evidence }
        })
    }
}

/// Where a track that is on its way in passes the beam.
fn origin(&Follower { mut state, covariance, bending, .. }: &Follower<f64>, beam: Vector) -> Origin<f64> {
    state.position = minus(state.position, beam);
    let (curvature, position) = (bending * state.kappa, &state.position);
    let turn = atan2(curvature * state.ahead(position), 1.0 + curvature * state.left(position));
    let path = if curvature.abs() > 1e-9 { -turn / curvature } else { -state.ahead(position) };
    let arc = HelixArc::new(&state, bending, path);
    let (end, c) = (arc.end(&state), covariance.transformed(&arc));
    Origin {
        d0: end.left(&end.position),
        d0_variance: c[(D, D)],
        z0: end.position[2],
        z0_variance: c[(Z, Z)],
        slope: end.slope,
    }
}
