//! The combinatorial Kalman filter: a depth-first search from one hit towards greater z for its best track.

use super::Finder;
use super::branch::{Branch, Choice};
use super::index::{FEW, Index};
use super::strategy::{PRIOR_SIGMAS, Pass};
use crate::planes::hit::Hit;
use crate::planes::transport::{QOP, State, TX, TY, X, Y};
use crate::vector::dot;

/// A hit within this χ² is always tried. One beyond it must be likelier than a hole.
const CORE_CHI2: f64 = PRIOR_SIGMAS * PRIOR_SIGMAS;
/// A branch is given up when it falls this far behind the best track of its seed.
const MARGIN: f64 = 6.0;
/// A second pixel that leaves less evidence than this is one of too many. Its track is left to a later seed.
const HOPELESS: f64 = -10.0;
/// The cost of a layer that the track may or may not have crossed.
const MAYBE: f64 = -0.7;
/// The most that ending costs, since particles decay and collide.
const END: f64 = -5.0;
const MAX_HOLES_IN_A_ROW: u32 = 2;
const MAX_DOUBTS: u32 = 2;
/// A hit that changes the bend before it by more than this, in rad, is taken in again about the new trajectory.
const NONLINEAR_TURN: f64 = 0.02;
/// The variance of the share of its momentum that a track may lose, per unit of angle variance at 1 GeV.
const LOSS_PER_SCATTERING: f64 = 100.0;
/// The way back starts with errors this many times the variances of the way out, whose hits it uses again.
const FORGETTING: f64 = 10.0;
/// The most layers that one seed may visit, and hits that it may look at.
const SEED_WORK: u64 = 100_000;
/// No track has more hits.
const MAX_HITS: usize = 200;

/// A hit on the way, with the evidence before and after it.
#[derive(Clone, Copy)]
struct Step {
    hit: u32,
    sheet: usize,
    before: f64,
    after: f64,
}

/// The layers since the last hit.
#[derive(Clone, Copy, Default)]
struct Gap {
    cost: f64,
    misses: u32,
    holes: u32,
}

/// The best track of a seed.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// At its last hit, with its final evidence.
    pub branch: Branch,
    /// Whether it goes on to where the layers end.
    pub is_complete: bool,
}

/// Memory that one search after another uses.
#[derive(Default)]
pub struct Scratch {
    choices: Vec<Choice>,
    path: Vec<Step>,
    best_path: Vec<Step>,
    /// By sheet: the least evidence that the best track has there or later.
    bars: Vec<f64>,
    /// By hit: the last search that came to it, and with how much evidence.
    visits: Vec<(u64, f64)>,
    searches: u64,
    /// Layers visited and hits looked at.
    pub work: u64,
    pub met_limit: bool,
}

pub struct Search<'a> {
    finder: &'a Finder,
    hits: &'a [Hit],
    index: &'a Index,
    scratch: &'a mut Scratch,
    best: Option<Outcome>,
    max_work: u64,
}

impl<'a> Search<'a> {
    pub fn new(finder: &'a Finder, hits: &'a [Hit], index: &'a Index, scratch: &'a mut Scratch) -> Self {
        let max_work = scratch.work + SEED_WORK;
        Self { finder, hits, index, scratch, best: None, max_work }
    }

    /// Appends the hits of the best track that starts with `seed` to `list`.
    pub fn run(mut self, seed: u32, pass: &Pass, list: &mut Vec<u32>) -> Option<Outcome> {
        let (finder, hit) = (self.finder, &self.hits[seed as usize]);
        let sheet = finder.stack.place_of(hit);
        self.scratch.searches += 1;
        self.scratch.visits.resize(self.scratch.visits.len().max(self.hits.len()), (0, 0.0));
        self.scratch.bars.clear();
        self.scratch.path.clear();
        self.scratch.path.push(Step { hit: seed, sheet, before: 0.0, after: 0.0 });
        self.follow(
            &Branch::new(hit, pass, finder.strategy.cuts.max_slope, finder.detector.magnet()),
            hit,
            sheet,
        );
        self.scratch.met_limit |= self.scratch.work > self.max_work;
        let best = self.best?;
        list.extend(self.scratch.best_path.iter().map(|step| step.hit));
        Some(best)
    }

    /// Goes on from a branch that has just taken `last`, on the sheet `from`.
    fn follow(&mut self, start: &Branch, last: &Hit, from: usize) {
        let (finder, mut branch, mut gap, mut turn) = (self.finder, *start, Gap::default(), 0.0);
        let sheets = &finder.stack.sheets;
        self.scatter(&mut branch, from);
        // Modules overlap, so a layer of them may hold another hit.
        let first = from + usize::from(sheets[from].modules.len() < 2);
        for (place, sheet) in sheets.iter().enumerate().skip(first) {
            self.scratch.work += 1;
            let before = branch.state;
            turn += branch.go_to(sheet, finder.magnet());
            if self.scratch.work > self.max_work || self.has_left(&branch, &before) {
                break;
            }
            if sheet.tracks && self.is_near(&branch, place) {
                let choices = self.scratch.choices.len();
                self.add_choices(&branch, place, (place == from).then_some(last));
                for choice in choices..self.scratch.choices.len() {
                    let choice = self.scratch.choices[choice];
                    self.try_choice(start, &branch, &choice, place, gap, turn);
                }
                self.scratch.choices.truncate(choices);
                let bar = self.bar(place);
                if branch.evidence + gap.cost >= bar
                    && place != from
                    && !self.may_miss(&branch, place, &mut gap)
                {
                    break;
                }
                if branch.evidence + gap.cost < bar {
                    return;
                }
            }
            if place != from && sheet.stops(&branch.state, 0.0) {
                self.scatter(&mut branch, place);
            }
        }
        self.end(start, gap);
    }

    fn try_choice(
        &mut self,
        start: &Branch,
        branch: &Branch,
        choice: &Choice,
        sheet: usize,
        gap: Gap,
        turn: f64,
    ) {
        let (hit, before) = (&self.hits[choice.hit as usize], branch.evidence + gap.cost);
        let after = before + choice.gain;
        let is_hopeless = after < HOPELESS && hit.measures_v && !branch.has_direction();
        if is_hopeless || after < self.bar(sheet) || self.scratch.path.len() == MAX_HITS {
            return;
        }
        let mut next = *branch;
        next.take(hit, choice);
        // Wide errors let in any hit, and such a branch would go on dividing.
        if next.doubts > MAX_DOUBTS || next.doubts > 1 && choice.gain < 0.0 {
            return;
        }
        if let Some(magnet) = self.finder.magnet() {
            let mut about = branch.state.x[QOP];
            for _ in 0..3 {
                let qop = next.state.x[QOP];
                if (qop - about).abs() * turn < NONLINEAR_TURN {
                    break;
                }
                let correction = branch.curvature_correction(start, qop, magnet);
                (about, next) = (qop, *branch);
                next.state.x.iter_mut().zip(correction).for_each(|(x, change)| *x += change);
                let Some((innovation, dz)) = next.compare(hit).filter(|_| correction[X].is_finite()) else {
                    return;
                };
                next.take(hit, &Choice { innovation, dz, ..*choice });
            }
        }
        // Of two branches that come to one hit with a tested direction, only the better has a future.
        if next.is_confirmed && branch.is_confirmed {
            let visit = &mut self.scratch.visits[choice.hit as usize];
            if visit.0 == self.scratch.searches && visit.1 >= after {
                return;
            }
            *visit = (self.scratch.searches, after);
        }
        (next.evidence, next.holes) = (after, branch.holes + gap.holes);
        next.skips += if branch.has_direction() { 0 } else { gap.misses };
        self.scratch.path.push(Step { hit: choice.hit, sheet, before, after });
        self.follow(&next, hit, sheet);
        self.scratch.path.pop();
    }

    /// Appends the hits of a sheet that a branch on its face may take, best first. They must lie on another
    /// module than `beside`, and behind it.
    #[inline(always)]
    fn add_choices(&mut self, branch: &Branch, place: usize, beside: Option<&Hit>) {
        let (sheet, layer, c) = (&self.finder.stack.sheets[place], &self.index.layers[place], &branch.c);
        if layer.free == 0 || beside.is_some() && !branch.has_direction() {
            return;
        }
        let hit_chi2 = self.finder.strategy.cuts.hit_chi2;
        let (normal, point, depth) = (&sheet.face.normal, branch.state.point(), layer.depth);
        let per_rate = 1.0 / branch.state.rate(normal);
        let variance_along = |axis| {
            let [a, b] = branch.state.projection(axis, normal, per_rate);
            a * a * c[(X, X)] + 2.0 * a * b * c[(X, Y)] + b * b * c[(Y, Y)]
        };
        let mut gate = if branch.has_direction() { hit_chi2 } else { hit_chi2.min(CORE_CHI2) };
        if gate > CORE_CHI2 && layer.entries.len() >= FEW {
            let least = self.finder.hole_costs[place] + layer.ln_density(point);
            let of_strips = (layer.variance_across == f64::INFINITY).then(|| variance_along(&layer.axis));
            gate = gate.min(branch.furthest_chi2(of_strips, least).max(CORE_CHI2));
        }
        gate *= branch.scale;
        let reach_along = |axis, of_hits: f64| {
            let variance = variance_along(axis) + of_hits + depth * depth * (c[(TX, TX)] + c[(TY, TY)]);
            (gate * variance).sqrt() + depth * branch.state.rate(axis).abs()
        };
        let (across, reach_across) =
            (dot(point, sheet.face.v), reach_along(&sheet.face.v, layer.variance_across));
        let reach = reach_along(&layer.axis, layer.variance) + layer.slack;
        let Scratch { choices, work, .. } = self.scratch;
        let first = choices.len();
        for entry in self.index.near(layer, dot(point, layer.axis), reach) {
            *work += 1;
            if (entry.across - across).abs() > reach_across {
                continue;
            }
            let hit = &self.hits[entry.hit as usize];
            let is_before = |last: &Hit| {
                last.module == hit.module || (hit.point[2], hit.module) < (last.point[2], last.module)
            };
            if self.index.is_taken[entry.hit as usize] || beside.is_some_and(is_before) {
                continue;
            }
            let Some((innovation, dz)) = branch.compare(hit).filter(|(innovation, _)| innovation.chi2 < gate)
            else {
                continue;
            };
            let gain = branch.ln_likelihood(hit, &innovation) - layer.ln_density(hit.point);
            let least = if beside.is_some() { 0.0 } else { self.finder.hole_costs[place] };
            if gain > least || beside.is_none() && innovation.chi2 < CORE_CHI2 * branch.scale {
                choices.push(Choice { hit: entry.hit, gain, dz, innovation });
            }
        }
        if choices.len() > first + 1 {
            choices[first..].sort_unstable_by(|a, b| b.gain.total_cmp(&a.gain).then(a.hit.cmp(&b.hit)));
        }
    }

    /// The error of a branch's position, and how far it moves sideways within a sheet.
    #[inline]
    fn blur(&self, branch: &Branch, place: usize) -> f64 {
        let ([tx, ty], depth) = (branch.state.slopes(), self.finder.stack.sheets[place].depth);
        (branch.scale * (branch.c[(X, X)] + branch.c[(Y, Y)])).sqrt() + depth * (tx.abs() + ty.abs())
    }

    /// Whether a branch may have crossed a sheet. A file gives an outline only roughly.
    #[inline]
    fn is_near(&self, branch: &Branch, place: usize) -> bool {
        let (sheet, point) = (&self.finder.stack.sheets[place], branch.state.point());
        sheet.surrounds(point, 0.0)
            || sheet.surrounds(point, PRIOR_SIGMAS * self.blur(branch, place) + self.finder.rims[place])
    }

    /// Whether a branch is lost, or is straight and has gone out of the detector or through the beam's hole.
    #[inline]
    fn has_left(&self, branch: &Branch, before: &State<f64>) -> bool {
        let (stack, [x, y, _]) = (&self.finder.stack, branch.state.point());
        if !x.is_finite() || self.finder.magnet().is_some() || !branch.has_direction() {
            return !x.is_finite();
        }
        let way = [x - before.x[X], y - before.x[Y]];
        let (outwards, length2) = (x * way[0] + y * way[1], way[0] * way[0] + way[1] * way[1]);
        let passed_axis = outwards > 0.0 && outwards < length2;
        let nearest2 = x * x + y * y - if passed_axis { outwards * outwards / length2 } else { 0.0 };
        let beyond = 1.2 * stack.outer_radius;
        nearest2 < 0.25 * stack.hole * stack.hole && stack.target.is_some()
            || outwards > 0.0
                && nearest2 > beyond * beyond + CORE_CHI2 * (branch.c[(X, X)] + branch.c[(Y, Y)])
    }

    /// Adds a layer without a hit to a gap, and says whether the search goes on behind it.
    #[inline]
    fn may_miss(&self, branch: &Branch, place: usize, gap: &mut Gap) -> bool {
        let (finder, blur) = (self.finder, 2.0 * self.blur(branch, place));
        let (sheet, strategy) = (&finder.stack.sheets[place], &finder.strategy);
        let may_be_other_half = strategy.may_stagger && gap.misses.is_multiple_of(2);
        if !may_be_other_half && sheet.stops(&branch.state, -blur) {
            gap.cost += finder.hole_costs[place];
            gap.holes += u32::from(finder.hole_costs[place] < 2.0 * MAYBE);
        } else if sheet.stops(&branch.state, blur) {
            gap.cost += if may_be_other_half { 0.0 } else { MAYBE.max(finder.hole_costs[place]) };
        } else if branch.has_direction() {
            return true;
        }
        gap.misses += 1;
        let in_a_row = if branch.is_confirmed { MAX_HOLES_IN_A_ROW } else { 1 };
        gap.holes <= in_a_row
            && branch.holes + gap.holes <= strategy.cuts.max_holes
            && (branch.has_direction() || branch.skips + gap.misses <= strategy.max_skips)
    }

    #[inline]
    fn scatter(&self, branch: &mut Branch, place: usize) {
        let (finder, secant2) = (self.finder, branch.state.secant_squared());
        let (qop, mut inverse_p2) = (branch.state.x[QOP], finder.stack.assumed_inverse_p2(secant2));
        if finder.magnet().is_some() {
            inverse_p2 = qop * qop + inverse_p2.min(branch.c[(QOP, QOP)]);
            branch.c[(QOP, QOP)] += qop * qop * finder.scattering[place] * LOSS_PER_SCATTERING;
        }
        let path_correction =
            secant2.sqrt() / branch.state.rate(&finder.stack.sheets[place].face.normal).abs();
        let per_momentum2 = inverse_p2 * (1.0 + finder.mass * finder.mass * inverse_p2);
        branch.state.scatter(&mut branch.c, finder.scattering[place] * path_correction * per_momentum2);
    }

    /// The evidence below which a branch at a sheet is given up.
    #[inline]
    fn bar(&self, sheet: usize) -> f64 {
        let Some(best) = &self.best else { return f64::NEG_INFINITY };
        let from_seed = sheet - self.scratch.path[0].sheet;
        self.scratch.bars.get(from_seed).copied().unwrap_or(best.branch.evidence) - MARGIN
    }

    /// Lets the track of the path end with `branch`.
    fn end(&mut self, branch: &Branch, gap: Gap) {
        let Scratch { path, best_path, bars, .. } = self.scratch;
        let evidence = branch.evidence + gap.cost.max(END);
        let is_better = self.best.as_ref().is_none_or(|best| evidence > best.branch.evidence);
        if !is_better || !branch.is_confirmed || path.len() < self.finder.strategy.cuts.min_hits {
            return;
        }
        self.best = Some(Outcome { branch: Branch { evidence, ..*branch }, is_complete: gap.holes <= 1 });
        best_path.clone_from(path);
        let (first, mut least) = (path[0].sheet, evidence);
        bars.resize(path[path.len() - 1].sheet + 1 - first, 0.0);
        for (number, step) in path.iter().enumerate().rev() {
            least = least.min(step.after);
            bars[step.sheet - first] = least;
            let earlier = path[number.saturating_sub(1)].sheet;
            if earlier + 1 < step.sheet {
                least = least.min(step.before);
                bars[earlier + 1 - first..step.sheet - first].fill(least);
            }
        }
    }

    /// Runs back over a track, whose hits are the `own` ones of `list`, now that its direction is known. Appends
    /// them again, with those that it missed and those before its seed, and returns the change in its evidence.
    pub fn complete(
        mut self,
        mut branch: Branch,
        list: &mut Vec<u32>,
        mut own: std::ops::Range<usize>,
    ) -> f64 {
        let (finder, hits, first) = (self.finder, self.hits, list.len());
        branch.c.lower.iter_mut().for_each(|variance| *variance *= FORGETTING);
        (branch.evidence, branch.holes) = (0.0, 0);
        let (mut gap, mut cost) = (Gap::default(), 0.0);
        for place in (0..=finder.stack.place_of(&hits[list[own.end - 1] as usize])).rev() {
            let (sheet, before, had) = (&finder.stack.sheets[place], branch.state, list.len());
            branch.go_to(sheet, finder.magnet());
            let is_leading = own.is_empty();
            if is_leading && self.has_left(&branch, &before) {
                break;
            }
            while !own.is_empty() && finder.stack.place_of(&hits[list[own.end - 1] as usize]) == place {
                own.end -= 1;
                let hit = list[own.end];
                if let Some((innovation, dz)) = branch.compare(&hits[hit as usize]) {
                    branch.take(&hits[hit as usize], &Choice { hit, gain: 0.0, dz, innovation });
                }
                list.push(hit);
            }
            if list.len() == had && sheet.tracks && self.is_near(&branch, place) {
                self.add_choices(&branch, place, None);
                match self.scratch.choices.first().filter(|choice| choice.gain > 0.0) {
                    Some(choice) => {
                        branch.take(&hits[choice.hit as usize], choice);
                        list.push(choice.hit);
                        cost += std::mem::take(&mut gap).cost;
                    }
                    None if is_leading && !self.may_miss(&branch, place, &mut gap) => break,
                    None => {}
                }
                self.scratch.choices.clear();
            }
            if list.len() > had || sheet.stops(&branch.state, 0.0) {
                self.scatter(&mut branch, place);
            }
        }
        list[first..].reverse();
        branch.evidence + cost + gap.cost.max(END)
    }
}
