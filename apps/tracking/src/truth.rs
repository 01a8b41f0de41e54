//! Compares tracks with the true particles of a simulation. The report, the tests and the docs share these rules.

use crate::{Detector, Particle};

/// A findable particle has hits for this percentage of the layers that a typical track crosses.
pub const FINDABLE_PERCENT: usize = 70;
/// The fewest and the most hits that this may ask for.
pub const FINDABLE_HITS: [usize; 2] = [3, 7];

impl Detector {
    /// The hits that make a particle findable. The finder's settings do not change it.
    pub fn findable_hits(&self) -> usize {
        (FINDABLE_PERCENT * self.typical_layers()).div_ceil(100).clamp(FINDABLE_HITS[0], FINDABLE_HITS[1])
    }
}

/// What a track is, by the truth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The first track that shares more than half of its own and of this particle's hits with it.
    Finds(usize),
    /// A further such track.
    Duplicate,
    /// Any other.
    Fake,
}

impl Verdict {
    /// The number of the particle that the track finds.
    pub fn particle(self) -> Option<usize> {
        if let Self::Finds(particle) = self { Some(particle) } else { None }
    }
}

/// Judges each track of an event, given as its hit ids. `hit_ids` are those of the event, in the order in
/// which `particles` count them. Gives none at all if a track has a hit that the event lacks.
pub fn judge<'a>(
    tracks: impl IntoIterator<Item = &'a [u64]>,
    hit_ids: &[u64],
    particles: &[Particle],
) -> Option<Vec<Verdict>> {
    let mut owners = Vec::from_iter(hit_ids.iter().map(|&id| (id, None)));
    for (number, particle) in particles.iter().enumerate() {
        for &hit in &particle.hits {
            owners.get_mut(hit as usize).into_iter().for_each(|owner| owner.1 = Some(number));
        }
    }
    owners.sort_unstable_by_key(|owner| owner.0);
    let (mut is_found, mut votes) = (vec![false; particles.len()], Vec::new());
    let verdict = |hits: &[u64]| {
        votes.clear();
        for id in hits {
            votes.extend(owners[owners.binary_search_by_key(id, |owner| owner.0).ok()?].1);
        }
        // A majority, if there is one, has the middle place.
        votes.sort_unstable();
        let owner = votes.get(votes.len() / 2).copied().filter(|&particle| {
            let shared = votes.iter().filter(|&&vote| vote == particle).count();
            2 * shared > hits.len().max(particles[particle].hits.len())
        });
        Some(match owner {
            None => Verdict::Fake,
            Some(particle) if std::mem::replace(&mut is_found[particle], true) => Verdict::Duplicate,
            Some(particle) => Verdict::Finds(particle),
        })
    };
    tracks.into_iter().map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_track_needs_most_of_its_own_hits_and_most_of_its_particles() {
        let particles =
            [vec![0, 1, 2, 3], vec![4, 5, 6]].map(|hits| Particle { hits, ..Particle::unknown(0) });
        let ids = [17, 16, 15, 14, 13, 12, 11, 10];
        let tracks: [&[u64]; 5] =
            [&[17, 16], &[17, 16, 15, 10], &[16, 15, 14], &[13, 12, 10, 17], &[13, 12, 10]];
        let verdicts =
            [Verdict::Fake, Verdict::Finds(0), Verdict::Duplicate, Verdict::Fake, Verdict::Finds(1)];
        assert_eq!(judge(tracks, &ids, &particles).unwrap(), verdicts);
        assert_eq!(judge([&[17, 9][..]], &ids, &particles), None);
    }
}
