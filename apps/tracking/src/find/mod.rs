//! Finds tracks among bare hits.
//!
//! The search runs in rounds. Each makes seeds from the hits that are still free, follows them with the
//! Kalman filter, and lets the best candidates take their hits. The events of a batch go through the rounds
//! together, so that small events fill the lanes.

mod follow;
mod grid;
mod index;
mod search;
mod seeds;
mod strategy;

use std::f64::consts::TAU;

use index::{EventIndex, Point};
use seeds::{Seed, Seeder};
pub use strategy::{Cuts, Strategy};
use strategy::{Neighbours, Pass, Round};

use crate::detector::{BENDING, Field, Layer, Shell, Slab};
use crate::event::flags;
use crate::fit::Fitted;
use crate::hit::Hit;
use crate::kalman::Filter;
use crate::kalman::material::Matter;
use crate::kalman::update::Innovation;
use crate::parallel;
use crate::simd::math::rough_ln;
use crate::walls::{Wall, Walls};

/// A thread's share of a round is at least this many middle points, or seeds.
const POINTS_A_THREAD: usize = 128;
const SEEDS_A_THREAD: usize = 64;
/// Among this many seeds of one event and round, chance alignments are too rare to guard against.
const FEW_SEEDS: usize = 100;

/// A list of hits that may be a track.
#[derive(Clone, Default)]
struct Candidate {
    /// Which event of the batch it is in.
    event: usize,
    hits: Vec<u32>,
    dimensions: u32,
    chi2: f64,
    /// The logarithm of how much likelier its hits are as a track than by chance.
    evidence: f64,
    /// Hits that tracks of earlier rounds have.
    shared: usize,
    /// Layers crossed without a hit: between hits, since the last hit, and beyond the outermost hit.
    holes: u32,
    open_holes: u32,
    outer_holes: u32,
}

impl Candidate {
    #[inline]
    fn add(&mut self, index: &EventIndex, number: u32, innovation: &Innovation<f64>) {
        let (hit, used) = (&index.hits[number as usize], index.used[number as usize]);
        let Innovation { chi2, weight: [uu, uv, vv], .. } = *innovation;
        // Any two hits make a track.
        if self.hits.len() >= 2 {
            let ln_likelihood = 0.5 * (rough_ln((uu * vv - uv * uv) / (TAU * TAU)) - chi2);
            self.evidence += ln_likelihood - index.spreads[usize::from(hit.layer)].ln_density;
        }
        self.hits.push(number);
        self.dimensions += hit.dimensions();
        self.chi2 += chi2;
        self.shared += usize::from(used);
        self.holes += std::mem::take(&mut self.open_holes);
    }

    fn is_acceptable(&self, pass: &Pass, cuts: &Cuts) -> bool {
        let ndf = f64::from(self.dimensions) - 5.0;
        self.hits.len() >= cuts.min_hits
            && ndf > 0.0
            && self.chi2 < pass.max_chi2_per_ndf * (ndf + 4.0)
            && self.holes + self.outer_holes <= pass.max_holes[1]
    }

    /// Like a log-likelihood: a hit is worth more than it costs unless it fits very badly.
    fn score(&self) -> f64 {
        let free = self.hits.len() as f64 - 0.5 * self.shared as f64;
        10.0 * free + 3.0 * f64::from(self.dimensions)
            - self.chi2
            - 4.0 * f64::from(self.holes + self.outer_holes)
    }
}

pub struct Finder {
    filter: Filter,
    strategy: Strategy,
    walls: Walls,
    /// What scatters a seed whose middle point is in each station.
    station_matter: Vec<Matter<f64>>,
    /// The curvature at q/pT = 1/GeV in the strongest field.
    strongest_bending: f64,
    /// By what share a seed's curvature may differ from the track's nearer to the beam.
    field_variation: f64,
}

impl Finder {
    pub fn new(filter: Filter) -> Self {
        let (detector, field) = (&filter.detector, filter.detector.field());
        let (strategy, walls) = (Strategy::new(detector), Wall::merged(detector));
        let station_matter =
            strategy.stations.iter().map(|station| matter_around(&walls, station.layer)).collect();
        let field_variation = if let Field::Map(_) = field { 0.05 } else { 0.005 };
        let strongest_bending = BENDING * field.strongest();
        Self {
            strategy,
            walls: Walls::new(walls),
            station_matter,
            strongest_bending,
            field_variation,
            filter,
        }
    }

    /// Whether a found track stands after its fit. A short one that loses hits or fits badly was chance.
    pub fn confirms(&self, track: &Fitted) -> bool {
        let min_hits = self.strategy.cuts.min_hits;
        let sound = track.flags & (flags::POOR_CHI2 | flags::NOT_CONVERGED) == 0;
        track.hits.len() >= if sound { (min_hits - 1).max(4).min(min_hits) } else { min_hits + min_hits / 2 }
    }

    /// The hit lists of each event's tracks; none for an event that is too dense to search.
    pub fn find(&self, events: &[&[Hit]]) -> Vec<Option<Vec<Vec<u32>>>> {
        let (layers, stations) = (self.filter.detector.layers(), &self.strategy.stations);
        let mut indices: Vec<_> = events.iter().map(|hits| EventIndex::new(hits, layers, stations)).collect();
        let too_dense: Vec<bool> = indices.iter().map(|index| self.is_too_dense(index)).collect();
        for (index, _) in indices.iter_mut().zip(&too_dense).filter(|(_, dense)| **dense) {
            *index = EventIndex::new(&[], layers, stations);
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
            // A total order, so that nothing depends on which lane or thread finished first.
            candidates.sort_unstable_by(|a, b| {
                a.event.cmp(&b.event).then(b.score().total_cmp(&a.score())).then_with(|| a.hits.cmp(&b.hits))
            });
            for rivals in candidates.chunk_by_mut(|a, b| a.event == b.event) {
                let event = rivals[0].event;
                let before = tracks[event].len();
                let tried = seeds.partition_point(|seed| seed.event <= event)
                    - seeds.partition_point(|seed| seed.event < event);
                self.select(&round.pass, tried, rivals, &mut indices[event].used, &mut tracks[event]);
                if tracks[event].len() > before {
                    indices[event].drop_used_points(stations.len());
                }
            }
        }
        tracks.into_iter().zip(too_dense).map(|(tracks, dense)| (!dense).then_some(tracks)).collect()
    }

    /// Whether even the first round would meet its bounds on work at most of a sample of points.
    fn is_too_dense(&self, index: &EventIndex) -> bool {
        const SAMPLE: usize = 64;
        const NEVER_BELOW: usize = 3000;
        let Some(round) = self.strategy.rounds.first().filter(|_| index.points.items().len() > NEVER_BELOW)
        else {
            return false;
        };
        let rows = round.neighbours.iter().map(|around| (around, index.points.row(around.middle)));
        let middles: Vec<_> =
            rows.flat_map(|(around, row)| row.iter().map(move |point| (around, point))).collect();
        let (mut seeder, mut excess) = (Seeder::new(self, round), 0);
        for &(around, point) in middles.iter().step_by(middles.len() / SAMPLE + 1) {
            seeder.add(0, &index.points, point, around, &mut Vec::new());
            excess += if std::mem::take(&mut seeder.overwhelmed) { 1 } else { -1 };
        }
        excess > 0
    }

    fn seeds(&self, round: &Round, indices: &[EventIndex]) -> Vec<Seed> {
        let mut middles: Vec<(usize, &Neighbours, &Point)> = Vec::new();
        for (event, index) in indices.iter().enumerate().filter(|(_, index)| index.points.items().len() >= 3)
        {
            for around in &round.neighbours {
                middles.extend(index.points.row(around.middle).iter().map(|point| (event, around, point)));
            }
        }
        let mut seeds = parallel::in_pieces(&middles, POINTS_A_THREAD, |middles| {
            let (mut seeder, mut seeds) = (Seeder::new(self, round), Vec::with_capacity(middles.len()));
            for &(event, around, point) in middles {
                seeder.add(event, &indices[event].points, point, around, &mut seeds);
            }
            seeds
        });
        seeds::drop_twins(&mut seeds, |event| indices[event].hits.len());
        seeds
    }

    /// Accepts candidates, best first, unless too many of their hits are taken.
    fn select(
        &self,
        pass: &Pass,
        seeds: usize,
        candidates: &mut [Candidate],
        used: &mut [bool],
        tracks: &mut Vec<Vec<u32>>,
    ) {
        // The more seeds have been tried, the more a chance alignment among them looks like a track.
        let needed = if seeds > FEW_SEEDS { 2.0 * rough_ln(seeds as f64) } else { f64::NEG_INFINITY };
        for Candidate { hits, .. } in candidates.iter_mut().filter(|candidate| candidate.evidence > needed) {
            let shared = hits.iter().filter(|&&hit| used[hit as usize]).count();
            if shared as f64 <= pass.max_shared * hits.len() as f64
                && hits.len() + 1 >= self.strategy.cuts.min_hits + shared
            {
                hits.iter().for_each(|&hit| used[hit as usize] = true);
                tracks.push(std::mem::take(hits));
            }
        }
    }

    fn layer(&self, point: &Point) -> &Layer {
        &self.filter.detector.layers()[self.strategy.stations[usize::from(point.station)].layer]
    }

    fn shell(&self, point: &Point) -> &Shell {
        &self.layer(point).shell
    }
}

/// The material between the layers on either side of one, each piece counting less the further away it is.
fn matter_around(walls: &[Wall], layer: usize) -> Matter<f64> {
    let own = &walls[layer].shell;
    let beside = |wall: &&Wall| wall.shell.shape == own.shape && wall.shell.spans(own.middle(), 0.0);
    let gaps = || walls.iter().filter(beside).map(|wall| (wall, wall.shell.position - own.position));
    let far = |side: f64| {
        let layers =
            gaps().filter(|(wall, gap)| wall.layer.is_some() && side * gap > crate::fit::seed::MAX_PAIR_GAP);
        layers.map(|(_, gap)| gap.abs()).fold(f64::INFINITY, f64::min)
    };
    let (below, above) = (far(-1.0), far(1.0));
    let weight = |gap: f64| (1.0 - gap.abs() / if gap < 0.0 { below } else { above }).max(0.0);
    let radiation_lengths = gaps().map(|(wall, gap)| weight(gap) * wall.shell.slab.radiation_lengths).sum();
    Slab { radiation_lengths, ..Slab::default() }.into()
}
