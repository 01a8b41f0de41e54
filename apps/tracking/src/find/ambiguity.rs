//! Ambiguity resolution: the candidates of a round compete for the hits, the most likely first.

use super::candidate::Candidate;
use super::index::HitIndex;
use super::odds;
use super::strategy::Pass;

/// Accepts the candidates in turn, unless they rest on hits that are taken by then. Each event's `tracks` get
/// the numbers of their hits. Says whether there is a new one.
pub fn resolve(
    pass: &Pass,
    candidates: &mut [Candidate],
    index: &mut HitIndex,
    tracks: &mut [Vec<Vec<u32>>],
) -> bool {
    // The order is total, so nothing depends on which lane or thread was first.
    candidates.sort_unstable_by(|a, b| {
        let by_evidence = b.evidence.total_cmp(&a.evidence);
        a.event.cmp(&b.event).then(by_evidence).then_with(|| a.places().cmp(b.places()))
    });
    let mut has_found = false;
    for candidate in &*candidates {
        let taken = candidate.hits.iter().filter(|&&(hit, _)| index.used[hit as usize]);
        let (shared, lost) = taken.fold((0, 0.0), |(count, lost), &(_, gain)| {
            (count + 1, lost + (gain - odds::SHARED_HIT).max(0.0))
        });
        let hits = candidate.hits.len();
        if shared as f64 <= pass.max_shared * hits as f64
            && hits + 1 >= pass.min_hits + shared
            && f64::from(candidate.evidence - lost) > pass.min_evidence
        {
            candidate.places().for_each(|place| index.take(candidate.event, place));
            tracks[candidate.event].push(candidate.places().map(|place| index.tags[place].number).collect());
            has_found = true;
        }
    }
    has_found
}
