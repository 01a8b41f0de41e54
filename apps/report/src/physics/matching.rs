//! Which true particle a track belongs to.

use spidercube_events::{ResultTrack, TrueEvent};

/// Keeps its buffers from event to event.
#[derive(Default)]
pub struct Matcher {
    /// Each hit's id and its particle, in the order of the ids.
    owners: Vec<(u64, Option<usize>)>,
    votes: Vec<usize>,
}

impl Matcher {
    /// For each track, the particle with which it shares more than half of the hits of both.
    /// Gives none at all if a track has a hit that the event lacks.
    pub fn particles_of(&mut self, tracks: &[ResultTrack], event: &TrueEvent) -> Option<Vec<Option<usize>>> {
        let Self { owners, votes } = self;
        owners.clear();
        owners.extend(event.hit_ids.iter().map(|&id| (id, None)));
        for (number, particle) in event.particles.iter().enumerate() {
            for &hit in &particle.hits {
                owners.get_mut(hit as usize).into_iter().for_each(|owner| owner.1 = Some(number));
            }
        }
        owners.sort_unstable_by_key(|owner| owner.0);
        let particle_of = |track: &ResultTrack| {
            votes.clear();
            for id in &track.hit_ids {
                votes.extend(owners[owners.binary_search_by_key(id, |owner| owner.0).ok()?].1);
            }
            // A majority, if there is one, has the middle place.
            votes.sort_unstable();
            Some(votes.get(votes.len() / 2).copied().filter(|&particle| {
                let shared = votes.iter().filter(|&&vote| vote == particle).count();
                2 * shared > track.hit_ids.len().max(event.particles[particle].hits.len())
            }))
        };
        tracks.iter().map(particle_of).collect()
    }
}
