//! What an alignment is asked for, and what it asks of each pass over the events.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spidercube_tracking::{Calibration, Settings};

use crate::beam_core::BeamCore;

/// What to align, and from where.
#[derive(Clone, Debug)]
pub struct Options {
    /// How tracks are found and fitted.
    pub settings: Settings,
    /// Where the layers and modules are thought to be. What the tracks cannot see stays there.
    pub start: Calibration,
    /// About how far they may be from there, in mm.
    pub tolerance: f64,
    /// Whether modules move within their layers.
    pub modules: bool,
    /// The layers that stay, with their modules.
    pub fixed: BTreeSet<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            start: Calibration::default(),
            tolerance: 1.0,
            modules: true,
            fixed: BTreeSet::new(),
        }
    }
}

/// One pass over the events.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Pass {
    /// It needs a sample of about this many hits, or all events if they have fewer.
    pub hits: u64,
    pub(crate) calibration: Calibration,
    /// What is added to the hits' errors, in mm. It is 0 in an exact pass.
    pub(crate) tolerance: f64,
    /// In an exact pass, each sensor's parameters so far.
    pub(crate) moved: Vec<[f64; 6]>,
    pub(crate) core: Option<BeamCore>,
}
