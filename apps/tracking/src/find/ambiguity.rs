//! Ambiguity resolution: the candidates of a round compete for the hits, the most likely first.

use super::candidate::Candidate;
use super::index::EventIndex;
use super::odds;
use super::strategy::Pass;

/// Sorts by event and then best first. The order is total, so nothing depends on which lane or thread was first.
pub fn rank(candidates: &mut [Candidate]) {
    candidates.sort_unstable_by(|a, b| {
        let by_evidence = b.tally.evidence.total_cmp(&a.tally.evidence);
        a.event.cmp(&b.event).then(by_evidence).then_with(|| a.numbers().cmp(b.numbers()))
    });
}

/// Accepts the ranked candidates of one event in turn, unless they rest on hits that are taken by then.
pub fn resolve(pass: &Pass, rivals: &[Candidate], index: &mut EventIndex, tracks: &mut Vec<Vec<u32>>) {
    for candidate in rivals {
        let taken = candidate.hits.iter().filter(|&&(hit, _)| index.used[hit as usize]);
        let (shared, lost) = taken.fold((0, 0.0), |(count, lost), &(_, gain)| {
            (count + 1, lost + (f64::from(gain) - odds::SHARED_HIT).max(0.0))
        });
        let hits = candidate.hits.len();
        if shared as f64 <= pass.max_shared * hits as f64
            && hits + 1 >= pass.min_hits + shared
            && candidate.tally.evidence - lost > pass.min_evidence
        {
            candidate.numbers().for_each(|hit| index.take(hit));
            tracks.push(candidate.numbers().collect());
        }
    }
}
