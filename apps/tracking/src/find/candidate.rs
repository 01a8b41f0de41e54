//! Lists of hits that may be tracks.

use std::ops::Range;

use super::strategy::Pass;

/// The limit on χ² counts this many more degrees of freedom, since a short track's spreads widely.
const EXTRA_NDF: f64 = 4.0;

/// A list of hits that may be a track.
#[derive(Clone)]
pub struct Candidate {
    /// Which event of the batch it is in.
    pub event: u32,
    /// See [`super::odds`].
    pub evidence: f32,
    /// Which of [`Candidates::hits`] are its own.
    pub hits: Range<u32>,
}

#[derive(Default)]
pub struct Candidates {
    pub list: Vec<Candidate>,
    /// Inside out, the place of each hit and what it adds to the evidence.
    hits: Vec<(u32, f32)>,
}

impl Candidates {
    /// Adds one, and gives its hits.
    #[inline(always)]
    pub fn push(
        &mut self,
        event: u32,
        evidence: f32,
        hits: impl Iterator<Item = (u32, f32)>,
    ) -> &mut [(u32, f32)] {
        let first = self.hits.len();
        self.hits.extend(hits);
        self.list.push(Candidate { event, evidence, hits: first as u32..self.hits.len() as u32 });
        &mut self.hits[first..]
    }

    #[inline(always)]
    pub fn hits(&self, candidate: &Candidate) -> &[(u32, f32)] {
        &self.hits[candidate.hits.start as usize..candidate.hits.end as usize]
    }
}

/// The sums over a candidate's hits.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub chi2: f32,
    pub evidence: f32,
    pub hits: u32,
    pub dimensions: u32,
    /// Hits that tracks of earlier rounds have.
    pub shared: u32,
    /// Layers crossed without a hit between hits.
    pub holes: u32,
}

impl Tally {
    /// Whether it meets all of the pass's demands but that on the evidence. `outer_holes` are beyond the outermost hit.
    #[inline(always)]
    pub fn is_complete(&self, outer_holes: u32, pass: &Pass) -> bool {
        let ndf = f64::from(self.dimensions) - 5.0;
        self.hits as usize >= pass.min_hits
            && ndf > 0.0
            && f64::from(self.chi2) < pass.max_chi2_per_ndf * (ndf + EXTRA_NDF)
            && (pass.may_end_early || self.holes + outer_holes <= pass.max_holes)
    }
}
