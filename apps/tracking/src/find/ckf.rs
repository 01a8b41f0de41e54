//! The combinatorial Kalman filter: follows seeds through the detector, one a lane.
//!
//! A candidate goes outwards from its seed and takes the best hits of each layer. Where the choice is close
//! it forks. If there are layers inside the seed, it then runs back in and searches those.

use super::Finder;
use super::candidate::{Candidate, Holes, Tally};
use super::index::EventIndex;
use super::odds::{self, Origin};
use super::search::{Match, Probe, gate};
use super::seeds::Seed;
use super::strategy::Pass;
use crate::detector::Shape;
use crate::event_flags;
use crate::kalman::propagation::HelixArc;
use crate::kalman::state::{Covariance, D, KAPPA, State, Track, Z, each_parameter};
use crate::kalman::{Bundle, MAX_STEPS, SurfaceMaterial};
use crate::navigator::{Course, NavigationState};
use crate::simd::math::atan2;
use crate::simd::{LANES, Lanewise, Row};
use crate::vector::{Vector, length, minus, radius};

/// How many candidates one seed may become, with and without z.
const BRANCHES: [u32; 2] = [6, 48];
/// A hit that costs at most this much more than the best is followed too.
const FORK_COST: f64 = 6.0;
/// If even the best hit gives less evidence than this, the candidate also goes on without it.
const DOUBTFUL: f64 = 0.0;
/// Hits at the end of a candidate are dropped if together they lower its evidence by this much.
const WORTHLESS: f64 = 2.0;
/// Where chance puts more hits than this into a window, even one that fits perfectly gives no evidence.
const HOPELESS_WINDOW: usize = 16;
/// The most evidence that a layer inside the seed is expected to add.
const BEST_GAIN: f64 = 10.0;
/// The way back in starts with errors this many times as large, and may fork into at least this many.
const TURNING_INFLATION: f64 = 10.0;
const INWARD_BRANCHES: u32 = 3;
/// Material acts at the candidate's own momentum once that is known to this share.
const KNOWN_MOMENTUM: f64 = 0.1;
/// Two hits of a layer can be of one track if they are within this many of its depths.
const OVERLAP_DEPTHS: f64 = 4.0;

/// What the lane's last step went to.
#[derive(Clone, Copy, Default)]
enum Step {
    /// A surface, and its layer.
    Surface(Option<u16>),
    Hit {
        hit: u32,
        /// Whether it is one of [`Branch::known`].
        known: bool,
    },
    #[default]
    Nothing,
}

/// A candidate under way.
#[derive(Clone, Default)]
struct Branch {
    candidate: Candidate,
    /// Hits that it must take when it reaches their layers: those of its seed, or on the way back all.
    known: Vec<u32>,
    navigation: NavigationState,
    step: Step,
    steps: usize,
    /// How many hits it had before the present layer.
    hits_before: usize,
    branches: u32,
    inwards: bool,
    /// The curvature at q/pT = 1/GeV where it is.
    bending: f64,
    /// Those since the last hit.
    open_holes: Holes,
    /// The greatest evidence so far, and the tally at the last hit that was worth keeping.
    peak: f64,
    kept: Tally,
    /// How many layers lie inside the seed.
    inner_layers: usize,
    /// The evidence below which it is given up.
    floor: f64,
    /// Whether it is to run back in, and then the track at that hit.
    turns_round: bool,
    turning_point: Option<Box<(Track<f64>, NavigationState)>>,
}

struct Ckf<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    events: &'a [EventIndex<'a>],
    seeds: std::slice::Iter<'a, Seed>,
    /// Forks that wait for a lane, each with the hit that it is to take.
    forks: Vec<(Branch, Track<f64>, Option<u32>)>,
    found: Vec<Candidate>,
    /// Scratch space for the hits near a track.
    window: Vec<u32>,
    /// Branches that have ended, for their memory.
    spare: Vec<Branch>,
}

/// The candidates that grow from these seeds and meet the pass's demands, in no particular order.
pub fn follow(finder: &Finder, pass: &Pass, events: &[EventIndex], seeds: &[Seed]) -> Vec<Candidate> {
    let (forks, found, window, spare) = Default::default();
    let mut ckf = Ckf { finder, pass, events, seeds: seeds.iter(), forks, found, window, spare };
    // Each lane's branch, and the hits that it may still take on its present layer.
    let mut lanes: [(Option<Branch>, Vec<Match>); LANES] = Default::default();
    let mut bundle = Bundle::default();
    loop {
        let mut busy = 0;
        for (lane, (slot, matches)) in lanes.iter_mut().enumerate() {
            if !slot.as_mut().is_some_and(|branch| ckf.advance(branch, matches, lane, &mut bundle)) {
                matches.clear();
                ckf.spare.extend(slot.take());
                *slot = ckf.start(lane, &mut bundle);
            }
            busy |= u32::from(slot.is_some()) << lane;
        }
        if busy == 0 {
            return ckf.found;
        }
        finder.filter.step(&mut bundle, busy);
    }
}

impl Ckf<'_> {
    /// Puts the next fork or seed into a lane.
    fn start(&mut self, lane: usize, bundle: &mut Bundle) -> Option<Branch> {
        loop {
            let (mut branch, track, hit) = self.forks.pop().or_else(|| {
                let seed = self.seeds.next()?;
                Some(self.branch_of(seed))
            })?;
            bundle.tracks.set_lane(lane, &track);
            if let Some(hit) = hit {
                self.aim_at_hit(&mut branch, hit, false, lane, bundle);
            } else if !self.next_surface(&mut branch, lane, bundle) {
                self.spare.push(branch);
                continue;
            }
            return Some(branch);
        }
    }

    fn branch_of(&mut self, seed: &Seed) -> (Branch, Track<f64>, Option<u32>) {
        let event = seed.source.event as usize;
        let (index, navigator) = (&self.events[event], &self.finder.navigator);
        let points = seed.source.points.map(|place| &index.points.grid.items()[place as usize]);
        let (track, first) = (seed.track(self.finder, self.pass, index.points.grid.items()), points[0]);
        let shell = &self.finder.layer(first).shell;
        let navigation = match shell.shape {
            Shape::Cylinder => navigator.state_at(shell.position, track.state.position[2]),
            Shape::Disc => navigator
                .state_at(radius(track.state.position), shell.position - 1e-6 * track.state.slope.signum()),
        };
        let (mut behind, course) = (navigation, course(&track, seed.bending));
        let inside = std::iter::from_fn(|| navigator.next(&mut behind, &course, -1.0));
        let inner_layers = inside.filter(|surface| surface.layer.is_some()).count();
        let Branch { candidate: Candidate { mut hits, .. }, mut known, turning_point, .. } =
            self.spare.pop().unwrap_or_default();
        hits.clear();
        known.clear();
        known.extend(points.iter().flat_map(|point| point.hits));
        known.dedup();
        let origin = seed.helix.origin.ln_density(&self.finder.beam, 0.0);
        let branch = Branch {
            candidate: Candidate::new(event, self.first_evidence(index, &track) + origin, hits),
            known,
            turning_point,
            floor: self.pass.min_seed_evidence,
            navigation,
            branches: BRANCHES[usize::from(seed.source.without_z)],
            bending: seed.bending,
            inner_layers,
            ..Branch::default()
        };
        (branch, track, None)
    }

    fn first_evidence(&self, index: &EventIndex, track: &Track<f64>) -> f64 {
        let errors = each_parameter!(i => track.covariance[(i, i)].sqrt());
        odds::start(errors, 1.0 / self.finder.strategy.cuts.min_pt, index.free_hits)
    }

    /// Acts on the lane's last step and aims the next. Returns false when the branch has ended.
    #[inline]
    fn advance(
        &mut self,
        branch: &mut Branch,
        matches: &mut Vec<Match>,
        lane: usize,
        bundle: &mut Bundle,
    ) -> bool {
        branch.steps += 1;
        if bundle.under_way(lane) {
            if branch.steps == MAX_STEPS {
                self.events[branch.candidate.event].meet_limit(event_flags::FOLLOWING_LIMIT);
            }
            return branch.steps < MAX_STEPS;
        }
        branch.bending = bundle.records.arc.bending.lane(lane);
        let index = &self.events[branch.candidate.event];
        match branch.step {
            Step::Surface(Some(layer)) if bundle.arrived(lane) => {
                return self.enter_layer(branch, layer, matches, lane, bundle);
            }
            Step::Hit { hit, known } => {
                let taken = &index.hits[hit as usize];
                match bundle.accepted_chi2(lane) {
                    Some(_) => {
                        let innovation = bundle.records.innovation.lane(lane);
                        branch.candidate.add(index, hit, &innovation, std::mem::take(&mut branch.open_holes));
                    }
                    None if known && !branch.inwards => return false,
                    None => {}
                }
                if branch.candidate.tally.shared > 2 + branch.candidate.hits.len() / 3 {
                    return self.end(branch, lane, bundle);
                }
                if let Some(next) = self.next_in_layer(branch, hit, known, matches, &bundle.tracks, lane) {
                    self.aim_at_hit(branch, next, known && branch.inwards, lane, bundle);
                    return true;
                }
                self.leave_layer(branch, taken.layer, lane, bundle);
            }
            _ => {}
        }
        self.next_surface(branch, lane, bundle)
    }

    /// Modules overlap, so the layer of the hit `last` may hold another hit of the track.
    #[inline]
    fn next_in_layer(
        &mut self,
        branch: &Branch,
        last: u32,
        known: bool,
        matches: &mut Vec<Match>,
        tracks: &Track<Row>,
        lane: usize,
    ) -> Option<u32> {
        let (index, hit_chi2) = (&self.events[branch.candidate.event], self.finder.strategy.cuts.hit_chi2);
        let taken = &index.hits[last as usize];
        let layer = &self.finder.filter.detector.layers()[usize::from(taken.layer)];
        if layer.modules.is_empty() {
            return None;
        }
        if known && branch.inwards {
            let next = branch.known.iter().skip_while(|&&hit| hit != last).nth(1).copied();
            return next.filter(|&hit| index.hits[hit as usize].layer == taken.layer);
        }
        let is_elsewhere = |other: &Match| index.hits[other.hit as usize].module != taken.module;
        let probe = || Probe::new(&tracks.lane(lane), branch.bending);
        if known {
            let probe = probe();
            probe.window(index, taken.layer.into(), layer, hit_chi2, &mut self.window);
            self.window.retain(|&hit| hit != last);
            probe.compare(index, &self.window, hit_chi2, matches);
        }
        matches.retain(is_elsewhere);
        if !known && !matches.is_empty() {
            let probe = probe();
            matches.retain_mut(|other| {
                probe.try_hit(index, other.hit, hit_chi2).map(|now| *other = now).is_some()
            });
        }
        matches.iter().min_by(|a, b| a.cost.total_cmp(&b.cost)).map(|best| best.hit)
    }

    #[inline]
    fn enter_layer(
        &mut self,
        branch: &mut Branch,
        number: u16,
        matches: &mut Vec<Match>,
        lane: usize,
        bundle: &mut Bundle,
    ) -> bool {
        let (index, layer) = (
            &self.events[branch.candidate.event],
            &self.finder.filter.detector.layers()[usize::from(number)],
        );
        branch.hits_before = branch.candidate.hits.len();
        branch.floor = (branch.floor + self.pass.evidence_a_layer).min(self.pass.min_seed_evidence.max(0.0));
        let is_doubtful = self.pass.evidence_a_layer > 0.0 && branch.candidate.tally.evidence < 0.0;
        let (track, hit_chi2) = (bundle.tracks.lane(lane), self.finder.strategy.cuts.hit_chi2);
        let probe = Probe::new(&track, branch.bending);
        let crosses = probe.window(index, number.into(), layer, hit_chi2, &mut self.window);
        if is_doubtful && !branch.inwards && self.window.len() > HOPELESS_WINDOW {
            return self.end(branch, lane, bundle);
        }
        let crosses = probe.compare(index, &self.window, hit_chi2, matches) && crosses;

        matches.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost).then(a.hit.cmp(&b.hit)));
        let Some(&best) = matches.first() else {
            self.miss(branch, number, crosses);
            return self.next_surface(branch, lane, bundle);
        };
        let doubtful = branch.branches > 1
            && index.evidence(best.hit, best.chi2, best.determinant) < DOUBTFUL
            && !index.used[best.hit as usize];
        if branch.branches > 1 && (matches.len() > 1 || doubtful) {
            let chosen = &index.hits[best.hit as usize];
            let overlap = OVERLAP_DEPTHS * layer.depth * track.state.secant_squared().sqrt();
            let is_rival = |other: &&Match| {
                let hit = &index.hits[other.hit as usize];
                other.cost < best.cost + FORK_COST
                    && (hit.module == chosen.module || length(minus(hit.point(), chosen.point())) > overlap)
            };
            let rivals = matches[1..].iter().filter(is_rival).map(|other| Some(other.hit));
            let options = rivals.chain(doubtful.then_some(None)).take(branch.branches as usize - 1);
            branch.branches /= 1 + options.clone().count() as u32;
            for hit in options {
                let mut fork = branch.clone();
                // While wires leave z open, no layer is surely crossed, and skipping them all would cost nothing.
                self.miss(&mut fork, number, hit.is_none() && (crosses || !layer.measures_v));
                self.forks.push((fork, track, hit));
            }
        }
        self.aim_at_hit(branch, best.hit, false, lane, bundle);
        true
    }

    #[inline]
    fn aim_at_hit(&self, branch: &mut Branch, number: u32, known: bool, lane: usize, bundle: &mut Bundle) {
        let hit = &self.events[branch.candidate.event].hits[number as usize];
        // The step to the layer's surface has brought its material.
        bundle.aim_at_hit(
            lane,
            hit,
            SurfaceMaterial::default(),
            gate(hit, self.finder.strategy.cuts.hit_chi2),
        );
        branch.step = Step::Hit { hit: number, known };
    }

    #[inline]
    fn miss(&self, branch: &mut Branch, layer: u16, surely_crossed: bool) {
        if surely_crossed {
            branch.open_holes.count += 1;
            branch.open_holes.cost += self.finder.hole_costs[usize::from(layer)];
        }
    }

    #[inline]
    fn leave_layer(&self, branch: &mut Branch, layer: u16, lane: usize, bundle: &mut Bundle) {
        let tally = branch.candidate.tally;
        if tally.hits == branch.hits_before {
            return self.miss(branch, layer, true);
        }
        let (kappa, variance) =
            (bundle.tracks.state.kappa.lane(lane), bundle.tracks.covariance[(KAPPA, KAPPA)].lane(lane));
        if variance < (KNOWN_MOMENTUM * kappa).powi(2) {
            bundle.tracks.assumed_pt.set_lane(lane, &(1.0 / kappa.abs()));
        }
        let has_seed =
            || branch.known.iter().all(|&known| branch.candidate.hits.iter().any(|&(hit, _)| hit == known));
        if branch.inwards || (branch.kept.hits == 0 && !has_seed()) {
            return;
        }
        if branch.kept.hits == 0
            || (tally.evidence > branch.peak - WORTHLESS && tally.holes <= self.pass.max_holes)
        {
            branch.peak =
                if branch.kept.hits == 0 { tally.evidence } else { branch.peak.max(tally.evidence) };
            branch.kept = tally;
            if branch.inner_layers > 0 && self.may_suffice(branch) {
                **branch.turning_point.get_or_insert_default() =
                    (bundle.tracks.lane(lane), branch.navigation);
                branch.turns_round = true;
            }
        }
    }

    /// Whether the hits kept so far and those that may lie inside the seed can make a track.
    #[inline]
    fn may_suffice(&self, Branch { kept, inner_layers, .. }: &Branch) -> bool {
        let unseen = inner_layers + usize::from(*inner_layers > 0);
        kept.hits + unseen >= self.pass.min_hits
            && kept.evidence + BEST_GAIN * *inner_layers as f64 > self.pass.min_evidence
            && kept.hits > 0
    }

    /// Aims at the next surface. Returns false when the branch has ended.
    #[inline]
    fn next_surface(&mut self, branch: &mut Branch, lane: usize, bundle: &mut Bundle) -> bool {
        let (tally, open) = (&branch.candidate.tally, branch.open_holes);
        // Evidence means something only once the seed's hits are in.
        let is_hopeless =
            !branch.inwards && branch.kept.hits > 0 && tally.evidence - open.cost < branch.floor;
        // Holes before the innermost hit are no fault: the track may start there.
        let holes = if branch.inwards { tally.holes.max(open.count) } else { tally.holes + open.count };
        if holes <= self.pass.max_holes && !is_hopeless {
            let (navigator, track) = (&self.finder.navigator, bundle.tracks.lane(lane));
            let surface = if navigator.discs.is_empty() && !branch.inwards {
                let State { position, slope, .. } = track.state;
                navigator.next_cylinder(&mut branch.navigation, position[2], slope, track.covariance[(Z, Z)])
            } else {
                navigator.next(
                    &mut branch.navigation,
                    &course(&track, branch.bending),
                    if branch.inwards { -1.0 } else { 1.0 },
                )
            };
            if let Some(surface) = surface {
                // A hit that is known needs no search, so one step takes in both it and the layer's material.
                let hits = self.events[branch.candidate.event].hits;
                let may_be_known = branch.inwards || branch.kept.hits == 0;
                let known = branch
                    .known
                    .iter()
                    .filter(|_| may_be_known)
                    .find(|&&hit| Some(hits[hit as usize].layer) == surface.layer);
                if let Some(&number) = known {
                    let hit = &hits[number as usize];
                    let material = self.finder.materials[usize::from(hit.layer)];
                    bundle.aim_at_hit(lane, hit, material, gate(hit, self.finder.strategy.cuts.hit_chi2));
                    (branch.step, branch.hits_before) =
                        (Step::Hit { hit: number, known: true }, branch.candidate.hits.len());
                } else {
                    bundle.aim_at(lane, &surface.target);
                    branch.step = Step::Surface(surface.layer);
                }
                return true;
            }
        }
        self.end(branch, lane, bundle)
    }

    /// Turns a branch round at its outer end, or hands it in. Returns whether it goes on.
    fn end(&mut self, branch: &mut Branch, lane: usize, bundle: &mut Bundle) -> bool {
        if branch.inwards {
            let origin = origin(&bundle.tracks.lane(lane), branch.bending, self.finder.beam.centre);
            branch.candidate.tally.evidence += origin.ln_density(&self.finder.beam, branch.open_holes.cost);
            branch.candidate.hits.reverse();
        } else {
            let (tally, kept) = (branch.candidate.tally, branch.kept);
            let outer_holes =
                branch.open_holes.count + tally.holes - kept.holes + u32::from(tally.hits > kept.hits);
            if !self.may_suffice(branch)
                || (!self.pass.may_end_early && kept.holes + outer_holes > self.pass.max_holes)
            {
                return false;
            }
            let ending = if outer_holes > 0 { -odds::EARLY_END } else { 0.0 };
            branch.candidate.cut_to(Tally { evidence: kept.evidence + ending, ..kept });
            branch.candidate.outer_holes = outer_holes;
            if let Some(&turning_point) = branch.turning_point.as_deref().filter(|_| branch.turns_round) {
                self.turn_round(branch, turning_point, ending, lane, bundle);
                return self.next_surface(branch, lane, bundle);
            }
        }
        if branch.candidate.is_acceptable(self.pass) {
            self.found.push(branch.candidate.clone());
        }
        false
    }

    /// Starts the filter again from the outermost hit, so that the inner hits are chosen with all that is known.
    fn turn_round(
        &self,
        branch: &mut Branch,
        (track, navigation): (Track<f64>, NavigationState),
        ending: f64,
        lane: usize,
        bundle: &mut Bundle,
    ) {
        let errors = each_parameter!(i => TURNING_INFLATION * track.covariance[(i, i)].sqrt());
        let turned = Track::new(track.estimate(), Covariance::from_errors(errors), track.assumed_pt, -1.0);
        bundle.tracks.set_lane(lane, &Track { scattering_scale: track.scattering_scale, ..turned });

        let event = branch.candidate.event;
        let (mut old, index) = (std::mem::take(&mut branch.candidate), &self.events[event]);
        branch.known.clear();
        branch.known.extend(old.hits.iter().rev().map(|&(hit, _)| hit));
        old.hits.clear();
        let fresh = Candidate::new(event, self.first_evidence(index, &turned) + ending, old.hits);
        branch.candidate = Candidate { outer_holes: old.outer_holes, ..fresh };
        (branch.navigation, branch.inwards, branch.open_holes) = (navigation, true, Holes::default());
        branch.branches = branch.branches.max(INWARD_BRANCHES);
    }
}

#[inline]
fn course(track: &Track<f64>, bending: f64) -> Course {
    Course::new(&track.state, bending).with_errors(&track.covariance)
}

/// Where a track that is on its way in passes the beam.
fn origin(track: &Track<f64>, bending: f64, beam: Vector) -> Origin<f64> {
    let mut state = track.estimate();
    state.position = minus(state.position, beam);
    let (curvature, position) = (bending * state.kappa, &state.position);
    let turn = atan2(curvature * state.ahead(position), 1.0 + curvature * state.left(position));
    let path = if curvature.abs() > 1e-9 { -turn / curvature } else { -state.ahead(position) };
    let arc = HelixArc::new(&state, bending, path);
    let (end, c) = (arc.end(&state), track.covariance.transformed(&arc));
    Origin {
        d0: end.left(&end.position),
        d0_variance: c[(D, D)],
        z0: end.position[2],
        z0_variance: c[(Z, Z)],
        slope: end.slope,
    }
}
