//! Lists of hits that may be tracks.

use super::strategy::Pass;

/// The limit on χ² counts this many more degrees of freedom, since a short track's spreads widely.
const EXTRA_NDF: f64 = 4.0;

/// A list of hits that may be a track.
#[derive(Clone, Default)]
pub struct Candidate {
    /// Which event of the batch it is in.
    pub event: usize,
    /// Inside out, the place of each and what it adds to the evidence.
    pub hits: Vec<(u32, f32)>,
    /// See [`super::odds`].
    pub evidence: f32,
}

impl Candidate {
    pub fn places(&self) -> impl Iterator<Item = usize> + '_ {
        self.hits.iter().map(|&(place, _)| place as usize)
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
    /// `outer_holes` are those beyond the outermost hit.
    pub fn is_acceptable(&self, outer_holes: u32, pass: &Pass) -> bool {
        let ndf = f64::from(self.dimensions) - 5.0;
        self.hits as usize >= pass.min_hits
            && ndf > 0.0
            && f64::from(self.chi2) < pass.max_chi2_per_ndf * (ndf + EXTRA_NDF)
            && f64::from(self.evidence) > pass.min_evidence
            && (pass.may_end_early || self.holes + outer_holes <= pass.max_holes)
    }
}
