//! Finds tracks among bare hits.
//!
//! The search runs in rounds. Each makes seeds from the hits that are still free, follows them with the
//! Kalman filter, and lets the best candidates take their hits. The events of a batch go through the rounds
//! together, so that small events fill the lanes.

mod candidate;
mod follow;
mod grid;
mod index;
mod links;
mod odds;
mod search;
mod seeds;
mod strategy;

use index::{EventIndex, Point};
use seeds::{Seed, Seeder};
pub use strategy::{Cuts, Purpose};
use strategy::{Neighbours, Round, Strategy};

use crate::beam::Beam;
use crate::detector::{BENDING, Layer, MAX_PAIR_GAP, Shell, Slab};
use crate::fit::Fitted;
use crate::hit::Hit;
use crate::kalman::Filter;
use crate::kalman::material::Matter;
use crate::walls::{Wall, Walls};
use crate::{Remarks, flags, parallel, status};

/// A thread's share of a round is at least this many middle points, or seeds.
const POINTS_A_THREAD: usize = 128;
const SEEDS_A_THREAD: usize = 64;
/// A survey of the beam looks for seeds around about this many points of an event in each round.
const SURVEY_MIDDLES: usize = 2000;

pub struct Finder {
    filter: Filter,
    beam: Beam,
    purpose: Purpose,
    strategy: Strategy,
    walls: Walls,
    /// What scatters a seed whose middle point is in each station.
    station_matter: Vec<Matter<f64>>,
    /// The curvature at q/pT = 1/GeV in the strongest field.
    strongest_bending: f64,
    /// By layer: see [`odds::hole`].
    hole_costs: Vec<f64>,
}

impl Finder {
    pub fn new(filter: Filter, beam: Beam, purpose: Purpose) -> Self {
        let (detector, field) = (&filter.detector, filter.detector.field());
        let (strategy, walls) = (Strategy::new(detector, &beam, purpose), Wall::merged(detector));
        let station_matter =
            strategy.stations.iter().map(|station| matter_around(&walls, station.layer)).collect();
        let hole_costs = detector.layers().iter().map(odds::hole).collect();
        let strongest_bending = BENDING * field.strongest();
        let walls = Walls::new(walls);
        Self { strategy, walls, station_matter, strongest_bending, hole_costs, filter, beam, purpose }
    }

    /// Whether a found track stands after its fit. A short one that loses hits or fits badly was chance.
    pub fn confirms(&self, track: &Fitted) -> bool {
        let min_hits = self.strategy.fewest_hits;
        let sound = track.fit.flags & (flags::POOR_CHI2 | flags::NOT_CONVERGED) == 0;
        track.hits.len() >= if sound { (min_hits - 1).max(4).min(min_hits) } else { min_hits + min_hits / 2 }
    }

    /// The hit lists of each event's tracks.
    pub fn find(&self, events: &[&[Hit]]) -> Vec<(Remarks, Vec<Vec<u32>>)> {
        let (layers, stations) = (self.filter.detector.layers(), &self.strategy.stations);
        let index_of = |hits| EventIndex::new(hits, layers, stations, self.beam.centre);
        let mut indices: Vec<_> = events.iter().copied().map(index_of).collect();
        let too_dense: Vec<bool> = indices.iter().map(|index| self.is_too_dense(index)).collect();
        for (index, _) in indices.iter_mut().zip(&too_dense).filter(|(_, dense)| **dense) {
            *index = index_of(&[]);
        }
        let mut tracks = vec![Vec::new(); events.len()];
        for round in &self.strategy.rounds {
            let seeds = self.seeds(round, &indices);
            if seeds.is_empty() {
                continue;
            }
            let mut candidates = parallel::in_pieces(&seeds, SEEDS_A_THREAD, |seeds| {
                follow::follow(self, &round.pass, &indices, seeds)
            });
            candidate::rank(&mut candidates);
            for rivals in candidates.chunk_by(|a, b| a.event == b.event) {
                let (index, tracks) = (&mut indices[rivals[0].event], &mut tracks[rivals[0].event]);
                let before = tracks.len();
                candidate::select(&round.pass, rivals, index, tracks);
                if tracks.len() > before {
                    index.drop_used_points();
                }
            }
        }
        let remarks = |(index, dense): (&EventIndex, bool)| {
            if dense { Remarks::failed(status::TOO_DENSE) } else { index.remarks() }
        };
        indices.iter().zip(too_dense).map(remarks).zip(tracks).collect()
    }

    /// Whether even the first round would meet its bounds on work at most of a sample of points.
    fn is_too_dense(&self, index: &EventIndex) -> bool {
        const SAMPLE: usize = 64;
        const NEVER_BELOW: usize = 3000;
        let may_be = self.purpose == Purpose::AllTracks && index.points.grid.items().len() > NEVER_BELOW;
        let Some(round) = self.strategy.rounds.first().filter(|_| may_be) else { return false };
        let (middles, mut seeder, mut excess) =
            (self.middles(round, std::slice::from_ref(index)), Seeder::new(self, round), 0);
        for middle in middles.iter().step_by(middles.len() / SAMPLE + 1) {
            seeder.add(0, index, middle.place, middles.len(), middle.around, &mut Vec::new());
            excess += if seeder.is_overwhelmed() { 1 } else { -1 };
        }
        excess > 0
    }

    fn seeds(&self, round: &Round, indices: &[EventIndex]) -> Vec<Seed> {
        let mut seeds = parallel::in_pieces(&self.middles(round, indices), POINTS_A_THREAD, |middles| {
            let (mut seeder, mut seeds) = (Seeder::new(self, round), Vec::with_capacity(middles.len()));
            for &MiddlePoint { event, place, among, around } in middles {
                let event = event as usize;
                seeder.add(event, &indices[event], place, among as usize, around, &mut seeds);
            }
            seeds
        });
        seeds::drop_twins(&mut seeds, |event| indices[event].points.grid.items().len());
        seeds
    }

    fn layer(&self, point: &Point) -> &Layer {
        &self.filter.detector.layers()[self.strategy.stations[usize::from(point.station)].layer]
    }

    fn shell(&self, point: &Point) -> &Shell {
        &self.layer(point).shell
    }
}

/// A point around which a round looks for seeds.
struct MiddlePoint<'a> {
    event: u32,
    place: u32,
    /// How many its event has in this round.
    among: u32,
    around: &'a Neighbours,
}

impl Finder {
    fn middles<'a>(&self, round: &'a Round, indices: &[EventIndex]) -> Vec<MiddlePoint<'a>> {
        let mut middles = Vec::new();
        // A track may share one of the fewest hits that it can have.
        for (index, event) in
            indices.iter().zip(0..).filter(|(index, _)| index.free_hits + 1 >= round.pass.min_hits)
        {
            let rows =
                || round.neighbours.iter().map(|around| (around, index.points.grid.places(around.middle)));
            let all: usize = rows().map(|(_, places)| places.len()).sum();
            let stride = if self.purpose == Purpose::BeamSurvey { all / SURVEY_MIDDLES + 1 } else { 1 };
            let among = all.div_ceil(stride) as u32;
            for (around, places) in rows() {
                let middle = |place| MiddlePoint { event, place: place as u32, among, around };
                middles.extend(places.step_by(stride).map(middle));
            }
        }
        middles
    }
}

/// The material between the layers on either side of one, each piece counting less the further away it is.
fn matter_around(walls: &[Wall], layer: usize) -> Matter<f64> {
    let own = &walls[layer].shell;
    let beside = |wall: &&Wall| wall.shell.shape == own.shape && wall.shell.spans(own.middle(), 0.0);
    let gaps = || walls.iter().filter(beside).map(|wall| (wall, wall.shell.position - own.position));
    let far = |side: f64| {
        let layers = gaps().filter(|(wall, gap)| wall.layer.is_some() && side * gap > MAX_PAIR_GAP);
        layers.map(|(_, gap)| gap.abs()).fold(f64::INFINITY, f64::min)
    };
    let (below, above) = (far(-1.0), far(1.0));
    let weight = |gap: f64| (1.0 - gap.abs() / if gap < 0.0 { below } else { above }).max(0.0);
    let radiation_lengths = gaps().map(|(wall, gap)| weight(gap) * wall.shell.slab.radiation_lengths).sum();
    Slab { radiation_lengths, ..own.slab }.into()
}
