//! The saved results that a run knows of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::base::Base;
use super::entries::Segment;
use crate::Totals;

/// What is on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stock {
    /// By part.
    pub segments: BTreeMap<u64, Vec<Segment>>,
    /// The parts that need no more work, of a job that has several.
    pub finished: BTreeMap<u64, Totals>,
    /// The result that a job with one file may grow.
    pub base: Option<Base>,
}

impl Stock {
    pub fn add(&mut self, segment: Segment) {
        self.segments.entry(segment.part).or_default().push(segment);
    }

    pub fn append(&mut self, other: Self) {
        other.segments.into_values().flatten().for_each(|segment| self.add(segment));
        self.finished.extend(other.finished);
        self.base = self.base.take().or(other.base);
    }

    pub fn totals(&self) -> Totals {
        let segments = self.segments.values().flatten().map(|segment| &segment.totals);
        segments.chain(self.finished.values()).chain(self.base.iter().map(|base| &base.totals)).sum()
    }
}
