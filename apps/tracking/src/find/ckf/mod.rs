//! The combinatorial Kalman filter: follows seeds through the detector, one a lane, in single precision.
//!
//! A candidate goes outwards from its seed and takes the best hits of each layer. Where the choice is close
//! it forks. If there are layers inside the seed, it then runs back in and searches those.
//!
//! This file has the loop. [`start`] makes a track of a seed, [`branch`] has a candidate's counts and rules, [`window`] finds the hits near it,
//! [`probe`] compares it with them, and [`choice`] takes the best.

mod branch;
mod choice;
pub mod probe;
mod start;
mod trail;
pub mod window;

use std::ops::Range;

use branch::{Branch, End};
use start::{Restart, Start};
use trail::Trail;
use window::Window;

use super::Finder;
use super::candidate::Candidate;
use super::grid::Picks;
use super::index::HitIndex;
use super::seeding::seeds::Seed;
use super::space_points::SpacePoints;
use super::strategy::Pass;
use crate::event_flags;
use crate::kalman::state::{Covariance, KAPPA, State, Track};
use crate::kalman::{MAX_STEPS, Target};
use crate::navigator::{Course, NavigationSurface};
use crate::simd::{
    Lanewise, Octet, Real, SINGLE_LANES, Single, SingleRow, Vectorised, bits_from, each_bit, lanewise,
    single_lane,
};

/// Seeds are followed so many at a time, which keeps their trail in the cache.
const SEEDS_A_TRAIL: usize = 1024;
/// Material acts at the candidate's own momentum once that is known to this share.
const KNOWN_MOMENTUM: f64 = 0.1;
const ALL_LANES: u32 = (1 << SINGLE_LANES) - 1;

/// A candidate's track. The filter is always linearised about its best estimate.
#[derive(Clone, Copy, Default)]
pub struct Follower<R> {
    pub state: State<R>,
    pub covariance: Covariance<R>,
    /// As in [`Track`].
    pub assumed_pt: R,
    pub sense: R,
    /// The curvature at q/pT = 1/GeV where it is.
    pub bending: R,
}
lanewise!(Follower: state, covariance, assumed_pt, sense, bending);

/// A surface as the lanes load it: the numbers of its [`Target`], then its position, range and depth.
#[derive(Clone, Copy)]
pub struct PackedSurface([Octet; 2]);

impl PackedSurface {
    pub fn new(surface: &NavigationSurface, depth: f64) -> Self {
        let ([a, b, c, d, e, f, g, h, i, j, k], shell) = (surface.target.packed(), surface.shell);
        let rest = [i, j, k, shell.position, shell.range[0], shell.range[1], depth, 0.0];
        Self([[a, b, c, d, e, f, g, h], rest].map(|octet| octet.map(|x| x as f32)))
    }
}

struct Ckf<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    index: &'a HitIndex,
    /// The seeds that wait for a lane, the next last.
    starts: Vec<Start>,
    /// Branches that wait for a lane.
    forks: Vec<(Branch, Follower<Single>)>,
    trail: Trail,
    found: Vec<Candidate>,

    branches: [Branch; SINGLE_LANES],
    tracks: Follower<SingleRow>,
    windows: Window<SingleRow>,
    /// The hits that each lane may still take on its layer.
    near: [Picks; SINGLE_LANES],
    /// What each of them costs each lane.
    costs: Vec<SingleRow>,
    /// Scratch space for the places in which each lane looks, and for a fork.
    runs: Vec<(usize, Range<usize>)>,
    rivals: Vec<usize>,
    /// A bit for each lane that has a branch.
    busy: u32,
    /// For each that is still on its way to its surface, through a field map.
    under_way: u32,
    /// For each that goes to a layer, and for each that is there already, since it forked there.
    to_layer: u32,
    on_layer: u32,
    /// For each whose first hit on that layer is known.
    known: u32,
}

/// The candidates that grow from these seeds and meet the pass's demands, in no particular order.
pub fn follow(
    finder: &Finder,
    pass: &Pass,
    index: &HitIndex,
    points: &SpacePoints,
    seeds: &[&Seed],
) -> Vec<Candidate> {
    let (forks, trail, found, branches, tracks, windows, near, costs, rivals) = Default::default();
    let (starts, runs) = Default::default();
    let [busy, under_way, to_layer, on_layer, known] = [0; 5];
    let mut ckf = Ckf {
        finder,
        pass,
        index,
        starts,
        runs,
        forks,
        trail,
        found,
        branches,
        tracks,
        windows,
        near,
        costs,
        rivals,
        busy,
        under_way,
        to_layer,
        on_layer,
        known,
    };
    for seeds in seeds.chunks(SEEDS_A_TRAIL) {
        ckf.trail = Trail::for_seeds(seeds.len());
        ckf.starts
            .extend(seeds.iter().rev().map(|seed| Start::new(finder, index, points, seed, &mut ckf.trail)));
        finder.filter.instruction_set.run_single(&mut ckf);
    }
    ckf.found
}

impl Vectorised for &mut Ckf<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, wide: W, narrow: N) {
        while self.refill() {
            self.navigate(narrow);
            let mut arrived = 0;
            for first in (0..SINGLE_LANES).step_by(W::WIDTH) {
                if bits_from::<W>(self.busy, first) != 0 {
                    arrived |= self.propagate(wide, first) << first;
                }
            }
            let searching = self.open_windows(narrow, arrived & self.to_layer);
            let mut with_hits = 0;
            for first in (0..SINGLE_LANES).step_by(N::WIDTH) {
                if bits_from::<N>(searching, first) != 0 {
                    with_hits |= self.take_hits(narrow, first, searching);
                    self.trust_momentum(narrow, first, with_hits);
                }
            }
            self.leave_surfaces(searching, with_hits);
        }
    }
}

impl Ckf<'_> {
    /// Puts forks and seeds into the idle lanes. Says whether any lane has a branch.
    #[inline(always)]
    fn refill(&mut self) -> bool {
        self.on_layer = 0;
        while self.busy != ALL_LANES {
            let lane = self.busy.trailing_ones() as usize;
            self.busy |= 1 << lane;
            if let Some((branch, track)) = self.forks.pop() {
                self.branches[lane] = branch;
                self.tracks.write::<Single>(&track, lane);
                self.on_layer |= u32::from(branch.has_forked_here) << lane;
                if !branch.has_forked_here && !branch.may_go_on(self.pass) {
                    self.end(lane);
                }
            } else if let Some(start) = self.starts.pop() {
                self.branches[lane] = Branch::new(self.pass, &start);
                self.restart(lane, &start.track, 1.0);
            } else {
                self.busy &= !(1 << lane);
                break;
            }
        }
        self.busy != 0
    }

    #[inline(always)]
    fn restart(&mut self, lane: usize, start: &Restart, sense: f32) {
        let Restart { state, variances, assumed_pt, bending } = *start;
        let covariance = Covariance::diagonal(variances);
        self.tracks.write::<Single>(
            &Follower { state, covariance, assumed_pt, sense: Single(sense), bending },
            lane,
        );
    }

    /// Gives each lane its next surface, or ends its branch.
    #[inline(always)]
    fn navigate<R: Real>(&mut self, zero: R) {
        let (navigator, layers) = (&self.finder.navigator, self.finder.layers().len());
        let (mut courses, mut to_next_cylinder) = (Course::<SingleRow>::default(), 0);
        for first in (0..SINGLE_LANES).step_by(R::WIDTH) {
            if bits_from::<R>(self.busy, first) != 0 {
                let Follower { state, covariance, bending, sense, .. } = self.tracks.read(zero, first);
                let (course, mut navigations) = (
                    Course::new(&state, bending).with_errors(&covariance),
                    [Default::default(); SINGLE_LANES],
                );
                for (navigation, branch) in navigations.iter_mut().zip(&self.branches[first..][..R::WIDTH]) {
                    *navigation = branch.navigation;
                }
                to_next_cylinder |= navigator.meet_next_cylinder(&navigations, &course, sense) << first;
                courses.write(&course, first);
            }
        }
        let mut turned = 0;
        (self.to_layer, self.known) = (0, 0);
        each_bit!(lane in self.busy => {
            let branch = &mut self.branches[lane];
            if (self.under_way | self.on_layer) >> lane & 1 == 0 {
                if branch.inner_layers == branch::UNCOUNTED {
                    branch.count_inner_layers(self.finder, &single_lane(&courses, lane).read(zero, 0));
                }
                let next = if to_next_cylinder >> lane & 1 == 1 {
                    Some(navigator.pass_cylinder(&mut branch.navigation, !branch.inwards))
                } else {
                    let course = single_lane(&courses, lane).read(zero, 0);
                    navigator.next_number(&mut branch.navigation, &course, !branch.inwards)
                };
                match next {
                    Some(surface) => branch.surface = surface as u32,
                    None => {
                        turned |= u32::from(self.end(lane)) << lane;
                        continue;
                    }
                }
            }
            if (branch.surface as usize) < layers {
                self.to_layer |= 1 << lane;
                self.known |= u32::from(branch.knows_hit_here(&self.trail)) << lane;
            }
        });
        // One that has just turned round sits this step out.
        self.on_layer |= turned;
    }

    /// Moves the lanes from `first` on to their surfaces and through the material there, and works out where on
    /// them to look. Returns the bits of those that have arrived.
    #[inline(always)]
    fn propagate<R: Real>(&mut self, zero: R, first: usize) -> u32 {
        let (surfaces, last_layer) = (&self.finder.surfaces, self.finder.layers().len() - 1);
        let mut octets = [[&surfaces[0].0[0]; SINGLE_LANES]; 3];
        for (lane, &Branch { surface, event, .. }) in self.branches[first..][..R::WIDTH].iter().enumerate() {
            let PackedSurface([target, rest]) = &surfaces[surface as usize];
            let reach = &self.index.layer(event as usize, last_layer.min(surface as usize)).reach;
            (octets[0][lane], octets[1][lane], octets[2][lane]) = (target, rest, reach);
        }
        let [a, b, c, d, e, f, g, h] = zero.gather(&octets[0]);
        let [i, j, k, position, min, max, depth, _] = zero.gather(&octets[1]);
        let target = Target::unpacked([a, b, c, d, e, f, g, h, i, j, k], zero);

        let Follower { state, covariance, assumed_pt, sense, .. } = self.tracks.read(zero, first);
        let scattering_scale = zero.constant(self.pass.scattering_scale);
        let mut track =
            Track { state, deviation: [zero; 5], covariance, assumed_pt, sense, scattering_scale };
        let approach = self.finder.filter.approach(&mut track, &target);
        track.covariance = track.covariance.transformed(&approach.passage.arc);
        approach.crossing.scatter(&mut track, zero.below(1.0));
        approach.crossing.lose_energy(&mut track, &self.finder.filter.species);
        let Track { state, covariance, assumed_pt, .. } = track;
        let moved = Follower { state, covariance, assumed_pt, sense, bending: approach.passage.arc.bending };
        let moving = bits_from::<R>(self.busy & !self.on_layer, first);
        self.tracks.write_if(&moved, zero.mask(moving), zero, first);

        let on_disc = target.surface.normal[2].above(0.5);
        let layer =
            window::Shell { on_disc, position, range: [min, max], depth, reach: zero.gather(&octets[2]) };
        let (known, hit_chi2) = (zero.mask(self.known >> first), self.finder.strategy.cuts.hit_chi2);
        self.windows.write(&Window::new(&self.tracks.read(zero, first), &layer, known, hit_chi2), first);

        let own = bits_from::<R>(ALL_LANES, 0) << first;
        self.under_way = (self.under_way & !own) | (R::bits(approach.passage.under_way) & moving) << first;
        (R::bits(approach.passage.arrived) & moving) | bits_from::<R>(self.on_layer, first)
    }

    /// Lists the hits near the lanes that have reached a layer. Returns the bits of those that go on to try them.
    #[inline(always)]
    fn open_windows<R: Real>(&mut self, zero: R, arrived: u32) -> u32 {
        // Each loop is short and lets the lanes wait for memory together.
        let (index, mut searching, mut scanning) = (self.index, arrived, arrived);
        self.near.iter_mut().for_each(|near| near.truncate(0));
        self.runs.clear();
        each_bit!(lane in arrived & self.known => {
            let branch = &mut self.branches[lane];
            let (hit, mut window) = (branch.take_known(&self.trail), single_lane(&self.windows, lane));
            self.near[lane].push(hit);
            window.centre_on(index, hit as usize);
            self.windows.centre.write::<Single>(&window.centre, lane);
            // Only modules overlap.
            scanning &= !(u32::from(self.finder.layers()[branch.surface as usize].modules.is_empty()) << lane);
        });
        each_bit!(lane in scanning => {
            let layer = index.layer(self.branches[lane].event as usize, self.branches[lane].surface as usize);
            single_lane(&self.windows, lane).add_runs(index, layer, lane, &mut self.runs);
        });
        index.fetch_runs(self.runs.iter().map(|(_, run)| run.start));
        for (lane, run) in &self.runs {
            single_lane(&self.windows, *lane).scan(
                zero,
                index,
                run.clone(),
                &mut self.near[lane % SINGLE_LANES],
            );
        }
        each_bit!(lane in scanning => {
            let (branch, near) = (&mut self.branches[lane], &mut self.near[lane]);
            let is_known = self.known >> lane & 1 == 1;
            if !is_known && !branch.enter_layer(self.pass, near.len()) {
                searching &= !(1 << lane);
                near.truncate(0);
                self.end(lane);
            } else if near.len() > window::MAX_HITS {
                index.events[branch.event as usize].meet_limit(event_flags::FOLLOWING_LIMIT);
                near.truncate(is_known.into());
                self.windows.is_surely_crossed.0[lane] = 0.0;
            }
        });
        index.fetch_hits(&self.near);
        searching
    }

    #[inline(always)]
    fn trust_momentum<R: Real>(&mut self, zero: R, first: usize, with_hits: u32) {
        let Follower { state: State { kappa, .. }, covariance, .. } = self.tracks.read(zero, first);
        let is_known = covariance[(KAPPA, KAPPA)].less((kappa * KNOWN_MOMENTUM).squared());
        self.tracks.assumed_pt.write_if(
            &kappa.abs().inverse(),
            is_known & zero.mask(with_hits >> first),
            zero,
            first,
        );
    }

    /// Counts what the lanes that have searched a layer found there, and ends the branches that may not go on.
    #[inline(always)]
    fn leave_surfaces(&mut self, searching: u32, with_hits: u32) {
        each_bit!(lane in searching & self.busy => {
            let branch = &mut self.branches[lane];
            if with_hits >> lane & 1 == 1 {
                if branch.is_mostly_shared() {
                    self.end(lane);
                    continue;
                }
                if branch.keep_hits(self.pass) {
                    branch.turning_point = Some((Restart::of(&single_lane(&self.tracks, lane)), branch.navigation));
                }
            } else if self.known >> lane & 1 == 1 && !branch.inwards {
                self.busy &= !(1 << lane);
                continue;
            } else if (self.known >> lane & 1 == 1) | (self.windows.is_surely_crossed.0[lane] > 0.0) {
                branch.miss(self.finder);
            }
            if !branch.may_go_on(self.pass) {
                self.end(lane);
            }
        });
        each_bit!(lane in self.under_way => {
            let branch = &mut self.branches[lane];
            branch.map_steps += 1;
            if branch.map_steps as usize >= MAX_STEPS {
                self.index.events[branch.event as usize].meet_limit(event_flags::FOLLOWING_LIMIT);
                self.busy &= !(1 << lane);
            }
        });
        self.under_way &= self.busy;
    }

    /// Turns a lane's branch round at its outer end, or hands it in. Says whether it goes on.
    #[inline(never)]
    fn end(&mut self, lane: usize) -> bool {
        let branch = &mut self.branches[lane];
        let end = if branch.inwards {
            branch.end_inside(self.finder, &self.tracks.lane(lane))
        } else {
            branch.end_outside(self.finder, self.pass, self.index)
        };
        match end {
            End::TurnRound(start) => {
                self.restart(lane, &start, -1.0);
                return true;
            }
            End::Done => self.found.extend(branch.candidate(self.pass, &self.trail)),
            End::Dropped => {}
        }
        self.busy &= !(1 << lane);
        false
    }
}
