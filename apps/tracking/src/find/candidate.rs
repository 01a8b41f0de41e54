//! Lists of hits that may be tracks.

use super::index::EventIndex;
use super::strategy::Pass;
use crate::kalman::update::Innovation;

/// The limit on χ² counts this many more degrees of freedom, since a short track's spreads widely.
const EXTRA_NDF: f64 = 4.0;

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
    /// See [`super::odds`].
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
    /// `hits` is empty, and only lends its memory.
    pub fn new(event: usize, evidence: f64, hits: Vec<(u32, f32)>) -> Self {
        let tally = Tally { evidence, ..Tally::default() };
        Self { event, hits, tally, outer_holes: 0 }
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
            && chi2 < pass.max_chi2_per_ndf * (ndf + EXTRA_NDF)
            && evidence > pass.min_evidence
            && (pass.may_end_early || holes + self.outer_holes <= pass.max_holes)
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> + '_ {
        self.hits.iter().map(|&(number, _)| number)
    }
}
