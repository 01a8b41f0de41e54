//! Ambiguity resolution: the candidates of a round compete for the hits, the most likely first.

use std::cmp::Reverse;

use super::candidate::Candidates;
use super::index::HitIndex;
use super::odds;
use super::queue::Queue;
use super::strategy::Pass;
use crate::event::HitLists;
use crate::order::ordinal;

/// Accepts the candidates in turn, unless they rest on hits that are taken by then. Each event's `tracks` get
/// the numbers of their hits. Says whether there is a new one.
pub fn resolve(pass: &Pass, pieces: &[Candidates], index: &mut HitIndex, tracks: &mut [HitLists]) -> bool {
    let mut order = Vec::with_capacity(pieces.iter().map(|piece| piece.list.len()).sum());
    for piece in pieces {
        order.extend(piece.list.iter().map(|one| (Reverse(ordinal(one.evidence)), one, piece.hits(one))));
    }
    order.sort_unstable_by_key(|&(rank, ..)| rank);
    // The order is total, so nothing depends on which lane or thread was first.
    for equals in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|equals| equals.len() > 1) {
        equals.sort_unstable_by(|a, b| a.2.iter().map(|hit| hit.0).cmp(b.2.iter().map(|hit| hit.0)));
    }
    let (mut accepted, mut newly_used) = (Vec::with_capacity(order.len()), Queue::default());
    for (_, candidate, hits) in order {
        let taken = hits.iter().filter(|&&(hit, _)| index.used[hit as usize]);
        let (shared, lost) = taken.fold((0, 0.0), |(count, lost), &(_, gain)| {
            (count + 1, lost + (gain - odds::SHARED_HIT).max(0.0))
        });
        if shared as f64 <= pass.max_shared * hits.len() as f64
            && hits.len() + 1 >= pass.min_hits + shared
            && f64::from(candidate.evidence - lost) > pass.min_evidence
        {
            index.take(candidate.event as usize, hits.iter().map(|&(place, _)| place), &mut newly_used);
            accepted.push((candidate.event as usize, hits));
        }
    }
    index.weigh_used(&newly_used);
    for &(event, hits) in &accepted {
        let (HitLists { hits: numbers, counts }, tags) = (&mut tracks[event], &index.tags[..]);
        numbers.to_mut().extend(hits.iter().map(|&(place, _)| tags[place as usize].number));
        counts.to_mut().push(hits.len() as u32);
    }
    !accepted.is_empty()
}
