//! The writers of a simulated run, which take each step of a merge one after another, in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rand::prelude::*;
use spidercube::Failure;
use spidercube_files::Disk;

use super::run::Run;
use crate::store::Team;

pub(super) const PAGE_BYTES: u64 = 32;

pub(super) struct InTurn<'a> {
    pub run: &'a Run<'a>,
    pub disk: &'a dyn Disk,
}

impl Team for InTurn<'_> {
    fn writers(&self) -> usize {
        self.run.request.ranks as usize
    }

    /// As on real ranks, one writer's failure does not hold the others back.
    fn each<T>(&self, count: usize, work: impl Fn(usize) -> Result<T, Failure>) -> Result<Vec<T>, Failure> {
        let (mut order, mut answers, mut pages) =
            (Vec::from_iter(0..count), BTreeMap::new(), BTreeSet::new());
        order.shuffle(&mut self.run.random.borrow_mut());
        self.run.history().shared_steps += u64::from(count > 1);
        let written = || self.run.simulation.take_written_pages(self.disk, PAGE_BYTES);
        written();
        for writer in order {
            answers.insert(writer, work(writer));
            assert!(written().into_iter().all(|page| pages.insert(page)), "two writers have shared a page");
        }
        answers.into_values().collect()
    }

    /// A second merge would hide any fault of the first.
    fn report_damage(&self, file: &Path) {
        let has_cause = self.run.history().may_spoil_merge;
        assert!(has_cause, "{} is damaged for no reason", file.display());
    }
}
