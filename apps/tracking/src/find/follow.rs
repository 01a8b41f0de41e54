//! Follows seeds through the detector with the Kalman filter, one a lane.
//!
//! A candidate goes outwards from its seed and takes the best hits of each layer. Where the choice is close
//! it forks. If there are layers inside the seed, it then runs back in and searches those.

use super::index::EventIndex;
use super::search::{Match, Probe, gate};
use super::seeds::Seed;
use super::strategy::Pass;
use super::{Candidate, Finder};
use crate::detector::Shape;
use crate::kalman::state::{Covariance, KAPPA, Track, each_parameter};
use crate::kalman::{Bundle, MAX_STEPS, Obstacle, Pilot};
use crate::simd::{LANES, Lanewise};
use crate::vector::{length, minus};
use crate::walls::{Course, Cursor};

/// How many candidates one seed may become, with and without z.
const BRANCHES: [u32; 2] = [6, 48];
/// A hit that costs at most this much more than the best is followed too.
const FORK_COST: f64 = 6.0;
/// If even the best hit costs this much, the candidate also goes on without it.
const DOUBTFUL_COST: f64 = 12.0;

/// What the lane's last step went to.
#[derive(Clone, Copy, Default)]
enum Step {
    /// A wall, and its layer.
    Wall(Option<u16>),
    Hit {
        hit: u32,
        required: bool,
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
    cursor: Cursor,
    step: Step,
    steps: usize,
    /// How many hits it had before the present layer.
    hits_before: usize,
    branches: u32,
    inwards: bool,
    /// How many layers lie inside the seed, and if any do, the track at its last hit.
    inner_layers: usize,
    last_hit: Option<Box<(Track<f64>, Cursor)>>,
}

struct Follower<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    events: &'a [EventIndex<'a>],
    seeds: std::slice::Iter<'a, Seed>,
    /// Forks that wait for a lane, each with the hit that it is to take.
    forks: Vec<(Branch, Track<f64>, Option<u32>)>,
    found: Vec<Candidate>,
}

struct FollowPilot<'a> {
    follower: Follower<'a>,
    /// Each lane's branch, and the hits that it may still take on its present layer.
    lanes: [(Option<Branch>, Vec<Match>); LANES],
}

/// The candidates that grow from these seeds and meet the pass's demands, in no particular order.
pub fn follow(finder: &Finder, pass: &Pass, events: &[EventIndex], seeds: &[Seed]) -> Vec<Candidate> {
    let follower =
        Follower { finder, pass, events, seeds: seeds.iter(), forks: Vec::new(), found: Vec::new() };
    let mut pilot = FollowPilot { follower, lanes: Default::default() };
    finder.filter.run(&mut pilot);
    pilot.follower.found
}

impl Pilot for FollowPilot<'_> {
    #[inline]
    fn steer(&mut self, lane: usize, bundle: &mut Bundle) -> bool {
        let (follower, (slot, matches)) = (&mut self.follower, &mut self.lanes[lane]);
        if let Some(branch) = slot
            && follower.advance(branch, matches, lane, bundle)
        {
            return true;
        }
        matches.clear();
        *slot = follower.start(lane, bundle);
        slot.is_some()
    }
}

impl Follower<'_> {
    /// Puts the next fork or seed into a lane.
    fn start(&mut self, lane: usize, bundle: &mut Bundle) -> Option<Branch> {
        loop {
            let (mut branch, track, hit) =
                self.forks.pop().or_else(|| self.seeds.next().map(|seed| self.branch_of(seed)))?;
            bundle.tracks.set_lane(lane, &track);
            if let Some(hit) = hit {
                self.aim_at_hit(&mut branch, hit, false, lane, bundle);
            } else if !self.next_wall(&mut branch, lane, bundle) {
                continue;
            }
            return Some(branch);
        }
    }

    fn branch_of(&self, seed: &Seed) -> (Branch, Track<f64>, Option<u32>) {
        let (track, first, walls) = (seed.track(self.finder, self.pass), &seed.points[0], &self.finder.walls);
        let shell = self.finder.shell(first);
        let cursor = match shell.shape {
            Shape::Cylinder => walls.cursor(shell.position, track.state.position[2]),
            Shape::Disc => walls.cursor(first.r, shell.position - 1e-6 * track.state.slope.signum()),
        };
        let (mut behind, course) = (cursor, self.course(&track));
        let inner_layers = std::iter::from_fn(|| walls.next(&mut behind, &course, -1.0))
            .filter(|wall| wall.layer.is_some())
            .count();
        let mut known: Vec<u32> = seed.points.iter().flat_map(|point| point.hits).collect();
        known.dedup();
        let candidate = Candidate { event: seed.event, hits: Vec::with_capacity(20), ..Candidate::default() };
        let branches = BRANCHES[usize::from(seed.blind)];
        (Branch { candidate, known, cursor, inner_layers, branches, ..Branch::default() }, track, None)
    }

    #[inline]
    fn bending(&self, track: &Track<f64>) -> f64 {
        self.finder.filter.detector.field().bending(track.state.position)
    }

    #[inline]
    fn course(&self, track: &Track<f64>) -> Course {
        Course::new(&track.state, self.bending(track)).with_errors(&track.covariance)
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
            return branch.steps < MAX_STEPS;
        }
        let (index, hit_chi2) = (&self.events[branch.candidate.event], self.finder.strategy.cuts.hit_chi2);
        match branch.step {
            Step::Wall(Some(layer)) if bundle.arrived(lane) => {
                return self.enter_layer(branch, layer, matches, lane, bundle);
            }
            Step::Hit { hit, required } => {
                let taken = &index.hits[hit as usize];
                match bundle.accepted_chi2(lane) {
                    Some(_) => branch.candidate.add(index, hit, &bundle.records.innovation.lane(lane)),
                    None if required => return false,
                    None => {}
                }
                if branch.candidate.shared > 2 + branch.candidate.hits.len() / 3 {
                    return false;
                }
                // Modules overlap, so the layer may hold another hit of this track.
                matches.retain(|other| index.hits[other.hit as usize].module != taken.module);
                if !matches.is_empty() {
                    let track = bundle.tracks.lane(lane);
                    let probe = Probe::new(&track, self.bending(&track));
                    matches.retain_mut(|other| {
                        probe.try_hit(index, other.hit, hit_chi2).map(|now| *other = now).is_some()
                    });
                    if let Some(best) = matches.iter().min_by(|a, b| a.cost.total_cmp(&b.cost)) {
                        self.aim_at_hit(branch, best.hit, false, lane, bundle);
                        return true;
                    }
                }
                self.leave_layer(branch, lane, bundle);
            }
            _ => {}
        }
        self.next_wall(branch, lane, bundle)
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
        let known = branch.known.iter().copied().find(|&hit| index.hits[hit as usize].layer == number);
        let track = bundle.tracks.lane(lane);
        branch.hits_before = branch.candidate.hits.len();
        matches.clear();
        let mut crosses = true;
        if known.is_none() || !layer.modules.is_empty() {
            let probe = Probe::new(&track, self.bending(&track));
            crosses = probe.search(index, number.into(), layer, self.finder.strategy.cuts.hit_chi2, matches);
        }
        if let Some(hit) = known {
            self.aim_at_hit(branch, hit, !branch.inwards, lane, bundle);
            return true;
        }

        matches.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost).then(a.hit.cmp(&b.hit)));
        let Some(&best) = matches.first() else {
            branch.candidate.open_holes += u32::from(crosses);
            return self.next_wall(branch, lane, bundle);
        };
        if branch.branches > 1 && (matches.len() > 1 || best.cost > DOUBTFUL_COST) {
            let chosen = &index.hits[best.hit as usize];
            let overlap = 4.0 * layer.depth * track.state.secant_squared().sqrt();
            let is_rival = |other: &&Match| {
                let hit = &index.hits[other.hit as usize];
                other.cost < best.cost + FORK_COST
                    && (hit.module == chosen.module || length(minus(hit.point(), chosen.point())) > overlap)
            };
            let rivals = matches[1..].iter().filter(is_rival).map(|other| Some(other.hit));
            let options =
                rivals.chain((best.cost > DOUBTFUL_COST).then_some(None)).take(branch.branches as usize - 1);
            branch.branches /= 1 + options.clone().count() as u32;
            for hit in options {
                let mut fork = branch.clone();
                fork.candidate.open_holes += u32::from(hit.is_none() && crosses);
                self.forks.push((fork, track, hit));
            }
        }
        self.aim_at_hit(branch, best.hit, false, lane, bundle);
        true
    }

    #[inline]
    fn aim_at_hit(&self, branch: &mut Branch, number: u32, required: bool, lane: usize, bundle: &mut Bundle) {
        let hit = &self.events[branch.candidate.event].hits[number as usize];
        // The step to the layer's wall has brought its material.
        bundle.aim_at_hit(lane, hit, Obstacle::default(), gate(hit, self.finder.strategy.cuts.hit_chi2));
        branch.step = Step::Hit { hit: number, required };
    }

    #[inline]
    fn leave_layer(&self, branch: &mut Branch, lane: usize, bundle: &mut Bundle) {
        if branch.candidate.hits.len() == branch.hits_before {
            branch.candidate.open_holes += 1;
            return;
        }
        let (kappa, variance) =
            (bundle.tracks.state.kappa.lane(lane), bundle.tracks.covariance[(KAPPA, KAPPA)].lane(lane));
        if variance < 0.01 * kappa * kappa {
            bundle.tracks.assumed_pt.set_lane(lane, &(1.0 / kappa.abs()));
        }
        if branch.inner_layers > 0 && !branch.inwards {
            **branch.last_hit.get_or_insert_default() = (bundle.tracks.lane(lane), branch.cursor);
        }
    }

    /// Aims at the next wall. Returns false when the branch has ended.
    #[inline]
    fn next_wall(&mut self, branch: &mut Branch, lane: usize, bundle: &mut Bundle) -> bool {
        let candidate = &branch.candidate;
        if candidate.holes > self.pass.max_holes[0] {
            return false;
        }
        if candidate.open_holes <= self.pass.max_holes[0] {
            let (course, sense) =
                (self.course(&bundle.tracks.lane(lane)), if branch.inwards { -1.0 } else { 1.0 });
            if let Some(wall) = self.finder.walls.next(&mut branch.cursor, &course, sense) {
                bundle.aim_at(lane, &wall.target);
                branch.step = Step::Wall(wall.layer);
                return true;
            }
        }
        self.end(branch, lane, bundle)
    }

    /// Turns a branch round at its outer end, or hands it in. Returns whether it goes on.
    fn end(&mut self, branch: &mut Branch, lane: usize, bundle: &mut Bundle) -> bool {
        let (candidate, cuts) = (&mut branch.candidate, &self.finder.strategy.cuts);
        if !branch.inwards {
            candidate.outer_holes = candidate.open_holes;
            let may_suffice = candidate.hits.len() + 2 * branch.inner_layers >= cuts.min_hits
                && candidate.hits.len() + branch.inner_layers + 1 >= cuts.min_hits
                && candidate.holes + candidate.outer_holes <= self.pass.max_holes[1];
            if !may_suffice {
                return false;
            }
            if let Some((track, cursor)) = branch.last_hit.take().map(|boxed| *boxed) {
                let errors = each_parameter!(i => 10.0 * track.covariance[(i, i)].sqrt());
                let turned =
                    Track::new(track.estimate(), Covariance::from_errors(errors), track.assumed_pt, -1.0);
                bundle.tracks.set_lane(lane, &Track { scattering_scale: track.scattering_scale, ..turned });
                let fresh = Candidate {
                    event: candidate.event,
                    outer_holes: candidate.outer_holes,
                    ..Candidate::default()
                };
                branch.known =
                    std::mem::replace(candidate, Candidate { hits: Vec::with_capacity(20), ..fresh }).hits;
                (branch.cursor, branch.inwards) = (cursor, true);
                return self.next_wall(branch, lane, bundle);
            }
        }
        if candidate.is_acceptable(self.pass, cuts) {
            if branch.inwards {
                candidate.hits.reverse();
            }
            self.found.push(std::mem::take(candidate));
        }
        false
    }
}
