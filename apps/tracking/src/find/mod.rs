//! Finds tracks among bare hits.
//!
//! The search runs in rounds, each on the hits that are still free: [`seeding`] makes triplets of
//! [`space_points`], the combinatorial Kalman filter of [`ckf`] follows them, and [`ambiguity`] resolution gives the
//! hits to the best candidates. The events of a batch go through the rounds together, so that small events fill
//! the lanes. docs/finder.md has the method and its formulas.

mod ambiguity;
mod candidate;
mod ckf;
mod grid;
mod index;
mod odds;
mod queue;
mod seeding;
mod space_points;
mod strategy;
#[cfg(test)]
mod tests;

use ckf::PackedSurface;
use ckf::route::Navigator;
use index::HitIndex;
use seeding::MiddlePoint;
use seeding::seeds::{self, Seed};
use space_points::SpacePoints;
pub use strategy::{Cuts, Purpose};
use strategy::{Neighbours, Round, Strategy};

use crate::beam::Beam;
use crate::detector::{BENDING, Layer, MAX_PAIR_GAP};
use crate::event::HitLists;
use crate::fit::Fitted;
use crate::hit::Hit;
use crate::kalman::Filter;
use crate::kalman::material::Scatterer;
use crate::navigator::NavigationSurface;
use crate::{Remarks, flags, parallel, status};

/// A thread's share of a round is at least this many middle points, or seeds.
const POINTS_A_THREAD: usize = 128;
const SEEDS_A_THREAD: usize = 64;
/// A survey of the beam looks for seeds around about this many points of an event in each round.
const SURVEY_MIDDLES: usize = 2000;
/// Whether an event is too dense is judged on this many points, if it has more than this many hits.
const DENSITY_SAMPLE: usize = 64;
const NEVER_TOO_DENSE: usize = 3000;

pub struct Finder {
    filter: Filter,
    beam: Beam,
    purpose: Purpose,
    strategy: Strategy,
    /// Those that each of the strategy's stages needs.
    stations: [Vec<bool>; 2],
    navigator: Navigator,
    /// What scatters a seed whose middle point is in each station.
    scatterers: Vec<Scatterer<f64>>,
    /// The curvature at q/pT = 1/GeV in the strongest field.
    strongest_bending: f64,
    /// By layer: see [`odds::hole`].
    hole_costs: Vec<f32>,
    /// The layers, and then the passive surfaces.
    surfaces: Vec<PackedSurface>,
}

impl Finder {
    pub fn new(filter: Filter, beam: Beam, purpose: Purpose) -> Self {
        let (detector, field) = (&filter.detector, filter.detector.field());
        let (strategy, surfaces) =
            (Strategy::new(detector, &beam, purpose), NavigationSurface::merged(detector));
        let scatterers =
            strategy.stations.iter().map(|station| matter_around(&surfaces, station.layer)).collect();
        let hole_costs = detector.layers().iter().map(odds::hole).collect();
        let strongest_bending = BENDING * field.strongest();
        let depth = |layer: u16| detector.layers()[usize::from(layer)].depth;
        let packed =
            |surface: &NavigationSurface| PackedSurface::new(surface, surface.layer.map_or(0.0, depth));
        let navigator = Navigator::new(&surfaces, field);
        let surfaces = surfaces.iter().map(packed).collect();
        Self {
            stations: strategy.stages().map(|rounds| strategy.stations_of(rounds)),
            strategy,
            navigator,
            scatterers,
            strongest_bending,
            hole_costs,
            surfaces,
            filter,
            beam,
            purpose,
        }
    }

    /// Whether a found track stands after its fit. A short one that loses hits or fits badly was chance.
    pub fn confirms(&self, track: &Fitted) -> bool {
        let min_hits = self.strategy.fewest_hits;
        let sound = track.fit.flags & (flags::POOR_CHI2 | flags::NOT_CONVERGED) == 0;
        track.hits.len() >= if sound { (min_hits - 1).max(4).min(min_hits) } else { min_hits + min_hits / 2 }
    }

    /// The hit lists of each event's tracks.
    pub fn find(&self, events: &[&[Hit]]) -> Vec<(Remarks, HitLists<'static>)> {
        let mut index = HitIndex::new(events, self.layers(), self.filter.instruction_set);
        let room =
            |hits: &&[Hit]| HitLists { hits: Vec::with_capacity(hits.len()).into(), ..HitLists::default() };
        let (mut tracks, mut too_dense) =
            (Vec::from_iter(events.iter().map(room)), vec![false; events.len()]);
        let mut searched = Vec::from_iter(0..events.len());
        // The first rounds need only a few stations, and take most hits before any other becomes a space point.
        for (stage, (rounds, stations)) in self.strategy.stages().into_iter().zip(&self.stations).enumerate()
        {
            let mut points = SpacePoints::new(self, events, &index, stations);
            if stage == 0 {
                searched.retain(|&event| {
                    too_dense[event] = self.is_too_dense(rounds, &index, &points, event);
                    !too_dense[event]
                });
            }
            let mut is_stale = false;
            for round in rounds {
                searched.retain(|&event| self.strategy.may_have_track(index.events[event].free_hits));
                if !searched.iter().any(|&event| round.searches(index.events[event].free_hits)) {
                    continue;
                }
                if is_stale {
                    points.drop_used(&index);
                }
                let seeds = self.seeds(round, &index, &points, &searched);
                let follow = |seeds: &[&Seed]| vec![ckf::follow(self, &round.pass, &index, &points, seeds)];
                is_stale = !seeds.is_empty() && {
                    let candidates = parallel::in_pieces(&seeds::by_slope(&seeds), SEEDS_A_THREAD, follow);
                    ambiguity::resolve(&round.pass, &candidates, &mut index, &mut tracks)
                };
            }
        }
        let remarks = |(event, is_too_dense): (&index::EventState, bool)| {
            if is_too_dense { Remarks::failed(status::TOO_DENSE) } else { event.remarks() }
        };
        index.events.iter().zip(too_dense).map(remarks).zip(tracks).collect()
    }

    /// Whether even the first seeds, with z and without, would meet their bounds on work at most of a sample of points.
    fn is_too_dense(&self, rounds: &[Round], index: &HitIndex, points: &SpacePoints, event: usize) -> bool {
        if self.purpose != Purpose::AllTracks || index.events[event].free_hits <= NEVER_TOO_DENSE {
            return false;
        }
        let Some(round) = rounds.first() else { return false };
        let middles =
            Vec::from_iter(rounds.iter().flat_map(|round| self.middles(round, index, points, &[event])));
        let among = middles.len() as u32;
        let sample = middles.iter().step_by(middles.len() / DENSITY_SAMPLE + 1);
        let sample = Vec::from_iter(sample.map(|&middle| MiddlePoint { among, ..middle }));
        2 * seeding::around(self, &round.pass, index, points, &sample).overwhelmed > sample.len()
    }

    fn seeds(&self, round: &Round, index: &HitIndex, points: &SpacePoints, events: &[usize]) -> Vec<Seed> {
        let middles = self.middles(round, index, points, events);
        if middles.is_empty() {
            return Vec::new();
        }
        let around =
            |middles: &[MiddlePoint]| seeding::around(self, &round.pass, index, points, middles).seeds;
        let mut seeds = parallel::in_pieces(&middles, POINTS_A_THREAD, around);
        seeds::drop_twins(&mut seeds, points);
        seeds
    }

    fn middles<'a>(
        &self,
        round: &'a Round,
        index: &HitIndex,
        points: &SpacePoints,
        events: &[usize],
    ) -> Vec<MiddlePoint<'a>> {
        let row = |event, around: &Neighbours| points.grid.row(points.row(event, around.middle));
        let sample = |&event: &usize| {
            let all: usize = round.neighbours.iter().map(|around| row(event, around).len()).sum();
            let stride = if self.purpose == Purpose::BeamSurvey { all / SURVEY_MIDDLES + 1 } else { 1 };
            (event, stride, if stride == 1 { all } else { all.div_ceil(stride) })
        };
        let samples = Vec::from_iter(
            events.iter().filter(|&&event| round.searches(index.events[event].free_hits)).map(sample),
        );
        let mut middles = Vec::with_capacity(samples.iter().map(|&(.., among)| among).sum());
        for around in &round.neighbours {
            for &(event, stride, among) in &samples {
                let mut places = row(event, around);
                while !places.is_empty() {
                    middles.push(MiddlePoint {
                        event: event as u32,
                        place: places.start as u32,
                        among: among as u32,
                        around,
                    });
                    places.start += stride;
                }
            }
        }
        middles
    }

    fn layers(&self) -> &[Layer] {
        self.filter.detector.layers()
    }
}

/// The material between the layers on either side of one, each piece counting less the further away it is.
fn matter_around(surfaces: &[NavigationSurface], layer: usize) -> Scatterer<f64> {
    let own = &surfaces[layer].shell;
    let beside = |surface: &&NavigationSurface| {
        surface.shell.shape == own.shape && surface.shell.spans(own.middle(), 0.0)
    };
    let gaps =
        || surfaces.iter().filter(beside).map(|surface| (surface, surface.shell.position - own.position));
    let far = |side: f64| {
        let layers = gaps().filter(|(surface, gap)| surface.layer.is_some() && side * gap > MAX_PAIR_GAP);
        layers.map(|(_, gap)| gap.abs()).fold(f64::INFINITY, f64::min)
    };
    let (below, above) = (far(-1.0), far(1.0));
    let weight = |gap: f64| (1.0 - gap.abs() / if gap < 0.0 { below } else { above }).max(0.0);
    let radiation_lengths =
        gaps().map(|(surface, gap)| weight(gap) * surface.shell.slab.radiation_lengths).sum();
    Scatterer { radiation_lengths, max_path_correction: own.slab.max_path_correction }
}
