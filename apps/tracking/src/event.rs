//! Events before reconstruction, as flat lists that move into tables and files unchanged.

use std::borrow::Cow;

/// The hits of one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawEvent {
    /// The input's own number for the event.
    pub id: u64,
    /// The run in which it was taken; 0 if the input names none.
    pub run: u64,
    /// 0, or the [`status`] for which its reader left it without hits.
    pub status: u32,
    /// The input's own number for each hit.
    pub hit_ids: Vec<u64>,
    /// Each hit's layer, counted from 0 in the order of the detector file.
    pub layers: Vec<u32>,
    /// Each hit's module within its layer; 0 on a layer without modules.
    pub modules: Vec<u32>,
    /// x, y and z of each hit, in mm. A one-dimensional hit gives any point of its strip or wire.
    pub positions: Vec<f64>,
    /// The errors in u and v of each hit, in mm. Where it is empty or 0, the layer's resolution holds.
    pub errors: Vec<f32>,
    /// The length of each true particle's hit list. Empty unless the truth was asked for.
    pub true_hit_counts: Vec<u32>,
    /// Those lists, one after another, as hit numbers within the event.
    pub true_hits: Vec<u32>,
}

impl RawEvent {
    /// The number of hits.
    pub fn hit_count(&self) -> usize {
        self.hit_ids.len()
    }

    /// Adds a hit with its layer's resolution, and returns its number within the event.
    pub fn push_hit(&mut self, id: u64, layer: u32, module: u32, position: [f64; 3]) -> u32 {
        self.hit_ids.push(id);
        self.layers.push(layer);
        self.modules.push(module);
        self.positions.extend(position);
        self.hit_ids.len() as u32 - 1
    }

    /// Sets the true hit lists to those of `particles`.
    pub fn set_true_hits(&mut self, particles: &[Particle]) {
        self.true_hit_counts = particles.iter().map(|particle| particle.hits.len() as u32).collect();
        self.true_hits = particles.iter().flat_map(|particle| &particle.hits).copied().collect();
    }
}

/// A true particle. Whatever the input does not tell is NaN, or 0 for a code.
#[derive(Clone, Debug, PartialEq)]
pub struct Particle {
    /// The input's own number for the particle.
    pub id: u64,
    /// Its kind, in the Particle Data Group's numbering.
    pub pdg: i32,
    /// The kind of the particle that decayed into it; 0 for a primary.
    pub parent_pdg: i32,
    /// Its charge, in e.
    pub charge: f64,
    /// Where it was made, in mm.
    pub vertex: [f64; 3],
    /// Its momentum there, in GeV; or at its first hit, if the vertex is unknown.
    pub momentum: [f64; 3],
    /// Its hits, as hit numbers within the event.
    pub hits: Vec<u32>,
}

impl Particle {
    /// A particle of which only the number is known so far.
    pub fn unknown(id: u64) -> Self {
        let unknown = [f64::NAN; 3];
        Self { id, pdg: 0, parent_pdg: 0, charge: f64::NAN, vertex: unknown, momentum: unknown, hits: vec![] }
    }
}

/// Values of [`crate::Remarks::status`].
pub mod status {
    /// The event was reconstructed.
    pub const OK: u32 = 0;
    /// A position or an error is NaN or infinite, or an error, an id or the run is negative.
    pub const BAD_NUMBER: u32 = 1;
    /// A hit names a layer or module that the detector lacks.
    pub const UNKNOWN_SURFACE: u32 = 2;
    /// Most hits lie far from the layers or modules that they name.
    pub const OFF_SURFACE: u32 = 3;
    /// The event has more hits than the limit, or over ten times that many true particles or true hits.
    pub const TOO_MANY_HITS: u32 = 4;
    /// The event's lists differ in length, or a true hit list names a hit that does not exist.
    pub const INCONSISTENT: u32 = 5;
    /// The hits lie so densely that tracks cannot be told from chance.
    pub const TOO_DENSE: u32 = 6;
    /// The event crashed its rank or overran its time limit.
    pub const SET_ASIDE: u32 = 7;
    /// No calibration covers the event.
    pub const NO_CALIBRATION: u32 = 8;
    /// The event lies in a damaged part of its file.
    pub const UNREADABLE: u32 = 9;

    /// Says what a status means, in words that fit after "events".
    pub fn describe(status: u32) -> &'static str {
        match status {
            OK => "reconstructed",
            BAD_NUMBER => "with a position, error or id that is not a valid number",
            UNKNOWN_SURFACE => "with a hit on a layer or module that the detector lacks",
            OFF_SURFACE => "with most hits far from their layer or module",
            TOO_MANY_HITS => "past the hit limit",
            INCONSISTENT => "whose lists of hits do not agree",
            TOO_DENSE => "with hits too dense to find tracks in",
            SET_ASIDE => "set aside after a crash or an overrun",
            NO_CALIBRATION => "that no calibration covers",
            UNREADABLE => "that could not be read",
            _ => "with an unknown status",
        }
    }
}

/// The hits of each track of an event, as hit numbers.
#[derive(Clone, Default)]
pub(crate) struct HitLists<'a> {
    pub hits: Cow<'a, [u32]>,
    pub counts: Cow<'a, [u32]>,
}

impl HitLists<'_> {
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        split_lists(&self.hits, &self.counts)
    }

    pub fn count(&self) -> usize {
        self.counts.len()
    }
}

/// Cuts `values` into consecutive lists of the given lengths, as far as the values last.
pub(crate) fn split_lists<'a, T>(mut values: &'a [T], counts: &'a [u32]) -> impl Iterator<Item = &'a [T]> {
    counts.iter().map_while(move |&count| values.split_off(..count as usize))
}
