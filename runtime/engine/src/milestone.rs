//! Facts that become true once every rank has done something, agreed on the job's tree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use crate::message::Message;
use crate::plan::TableId;
use crate::post::Post;
use crate::tree::{Tree, Wave};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Milestone {
    /// Every producer has closed, and all its rows have arrived.
    Sealed(TableId),
    /// Every consumer has ended.
    Abandoned(TableId),
    /// A self-feeding table is empty for good. A census finds this out.
    Drained(TableId),
    /// Every handle has ended.
    Ended,
}

/// Which of this rank and its children have passed each milestone.
#[derive(Default)]
pub(crate) struct Milestones(BTreeMap<Milestone, Wave<()>>);

impl Milestones {
    pub fn pass(&mut self, from: Rank, milestone: Milestone, tree: &Tree, post: &mut Post) {
        let wave = self.0.entry(milestone).or_default();
        if wave.climb((from, ()), tree, |()| Message::Passed(milestone), post).is_some() {
            post.send(post.rank, Message::Reached(milestone));
        }
    }
}
