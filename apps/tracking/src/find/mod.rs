//! Finds tracks among bare hits.
//!
//! The search runs in rounds, each on the hits that are still free: [`doublets`] and [`triplets`] of space points
//! make [`seeds`], the combinatorial Kalman filter of [`ckf`] follows them, and [`ambiguity`] resolution gives the
//! hits to the best candidates. The events of a batch go through the rounds together, so that small events fill
//! the lanes. docs/finder.md has the method and its formulas.

mod ambiguity;
mod candidate;
mod ckf;
mod doublets;
mod grid;
mod index;
mod odds;
mod search;
mod seeds;
mod strategy;
#[cfg(test)]
mod tests;
mod triplets;

use index::{EventIndex, SpacePoint};
use seeds::{Seed, Seeder};
pub use strategy::{Cuts, Purpose};
use strategy::{Neighbours, Round, Strategy};

use crate::beam::Beam;
use crate::detector::{BENDING, Layer, MAX_PAIR_GAP};
use crate::fit::Fitted;
use crate::hit::Hit;
use crate::kalman::material::Scatterer;
use crate::kalman::{Filter, SurfaceMaterial};
use crate::navigator::{NavigationSurface, Navigator};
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
    navigator: Navigator,
    /// What scatters a seed whose middle point is in each station.
    scatterers: Vec<Scatterer<f64>>,
    /// The curvature at q/pT = 1/GeV in the strongest field.
    strongest_bending: f64,
    /// By layer: see [`odds::hole`].
    hole_costs: Vec<f64>,
    /// By layer: its material, for a step that goes straight to one of its hits.
    materials: Vec<SurfaceMaterial<f64>>,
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
        let materials = surfaces[..detector.layer_count()]
            .iter()
            .map(|surface| SurfaceMaterial::beside_surface(&surface.shell))
            .collect();
        let navigator = Navigator::new(surfaces);
        Self {
            strategy,
            navigator,
            scatterers,
            strongest_bending,
            hole_costs,
            materials,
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
                ckf::follow(self, &round.pass, &indices, seeds)
            });
            ambiguity::rank(&mut candidates);
            for rivals in candidates.chunk_by(|a, b| a.event == b.event) {
                let (index, tracks) = (&mut indices[rivals[0].event], &mut tracks[rivals[0].event]);
                let before = tracks.len();
                ambiguity::resolve(&round.pass, rivals, index, tracks);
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

    /// Whether even the first seeds, with z and without, would meet their bounds on work at most of a sample of points.
    fn is_too_dense(&self, index: &EventIndex) -> bool {
        const SAMPLE: usize = 64;
        const NEVER_BELOW: usize = 3000;
        if self.purpose != Purpose::AllTracks || index.points.grid.items().len() <= NEVER_BELOW {
            return false;
        }
        let mut rounds = self.strategy.rounds.iter().filter(|round| round.searches(index.free_hits));
        let Some(round) = rounds.next() else { return false };
        let without_z =
            rounds.next().filter(|next| next.neighbours[0].without_z && !round.neighbours[0].without_z);
        let middles = [round]
            .into_iter()
            .chain(without_z)
            .flat_map(|round| self.middles(round, std::slice::from_ref(index)));
        let (middles, mut seeder, mut excess) = (Vec::from_iter(middles), Seeder::new(self, &round.pass), 0);
        for middle in middles.iter().step_by(middles.len() / SAMPLE + 1) {
            seeder.add(0, index, middle.place, middles.len(), middle.around);
            excess += if seeder.is_overwhelmed() { 1 } else { -1 };
        }
        excess > 0
    }

    fn seeds(&self, round: &Round, indices: &[EventIndex]) -> Vec<Seed> {
        let mut seeds = parallel::in_pieces(&self.middles(round, indices), POINTS_A_THREAD, |middles| {
            let mut seeder = Seeder::new(self, &round.pass);
            for &MiddlePoint { event, place, among, around } in middles {
                seeder.add(event, &indices[event as usize], place, among as usize, around);
            }
            seeder.finish()
        });
        seeds::drop_twins(&mut seeds, |event| indices[event].points.grid.items().len());
        seeds
    }

    fn layer(&self, point: &SpacePoint) -> &Layer {
        &self.filter.detector.layers()[self.strategy.stations[usize::from(point.station)].layer]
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
        for (index, event) in indices.iter().zip(0..).filter(|(index, _)| round.searches(index.free_hits)) {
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
    Scatterer { radiation_lengths, max_stretch: own.slab.max_stretch }
}
