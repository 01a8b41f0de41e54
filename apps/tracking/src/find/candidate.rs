//! Lists of hits that may be tracks, and their contest for the hits.

use super::index::EventIndex;
use super::odds;
use super::strategy::Pass;
use crate::kalman::update::Innovation;

/// A list of hits that may be a track.
#[derive(Clone, Default)]
pub struct Candidate {
    /// Which event of the batch it is in.
    pub event: usize,
    /// Each with what it adds to the evidence.
    pub hits: Vec<(u32, f32)>,
    pub tally: Tally,
    /// Layers crossed without a hit beyond the outermost hit.
    pub outer_holes: u32,
}

/// The sums over a candidate's hits.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub hits: usize,
    pub dimensions: u32,
    pub chi2: f64,
    /// See [`odds`].
    pub evidence: f64,
    /// Hits that tracks of earlier rounds have.
    pub shared: usize,
    /// Layers crossed without a hit between hits.
    pub holes: u32,
}

/// Layers crossed without a hit, and what they cost.
#[derive(Clone, Copy, Default)]
pub struct Holes {
    pub count: u32,
    pub cost: f64,
}

impl Candidate {
    pub fn new(event: usize, evidence: f64) -> Self {
        let tally = Tally { evidence, ..Tally::default() };
        Self { event, hits: Vec::with_capacity(20), tally, outer_holes: 0 }
    }

    /// Adds a hit, which closes the holes before it.
    #[inline]
    pub fn add(&mut self, index: &EventIndex, number: u32, innovation: &Innovation<f64>, holes: Holes) {
        let (gain, tally) =
            (index.evidence(number, innovation.chi2, innovation.determinant()), &mut self.tally);
        self.hits.push((number, gain as f32));
        tally.hits += 1;
        tally.dimensions += index.hits[number as usize].dimensions();
        tally.chi2 += innovation.chi2;
        tally.evidence += gain - holes.cost;
        tally.shared += usize::from(index.used[number as usize]);
        tally.holes += holes.count;
    }

    /// Goes back to an earlier tally.
    pub fn cut_to(&mut self, tally: Tally) {
        self.hits.truncate(tally.hits);
        self.tally = tally;
    }

    pub fn is_acceptable(&self, pass: &Pass) -> bool {
        let Tally { hits, dimensions, chi2, evidence, holes, .. } = self.tally;
        let ndf = f64::from(dimensions) - 5.0;
        hits >= pass.min_hits
            && ndf > 0.0
            && chi2 < pass.max_chi2_per_ndf * (ndf + 4.0)
            && evidence > pass.min_evidence
            && (pass.may_end_early || holes + self.outer_holes <= pass.max_holes)
    }

    fn numbers(&self) -> impl Iterator<Item = u32> + '_ {
        self.hits.iter().map(|&(number, _)| number)
    }
}

/// Sorts by event and then best first. The order is total, so nothing depends on which lane or thread was first.
pub fn rank(candidates: &mut [Candidate]) {
    candidates.sort_unstable_by(|a, b| {
        let by_evidence = b.tally.evidence.total_cmp(&a.tally.evidence);
        a.event.cmp(&b.event).then(by_evidence).then_with(|| a.numbers().cmp(b.numbers()))
    });
}

/// Accepts the ranked candidates of one event in turn, unless they rest on hits that are taken by then.
pub fn select(pass: &Pass, rivals: &[Candidate], index: &mut EventIndex, tracks: &mut Vec<Vec<u32>>) {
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
