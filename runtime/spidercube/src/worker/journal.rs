//! What a role did before its first task, so that a new worker can run it from its start.
//!
//! A barrier, a broadcast or an insert there must not happen twice. The new worker gets the answers
//! that the first one got, and reads are simply made again.

use std::mem::{Discriminant, discriminant};

use spidercube_engine::Outcome;

use crate::handle::Call;

#[derive(Default)]
pub(super) struct Journal {
    calls: Vec<(Discriminant<Call>, Outcome)>,
    /// How many of them the worker has made, until it asks for its first task.
    made: Option<usize>,
}

/// A new worker has made a call that cannot be answered again.
pub(super) struct Diverged;

impl Journal {
    pub fn rewind(&mut self) {
        self.made = Some(0);
    }

    pub fn close(&mut self) {
        self.made = None;
    }

    /// Answers `call` as before, or has it performed.
    pub fn answer(&mut self, call: Call, perform: impl FnOnce(Call) -> Outcome) -> Result<Outcome, Diverged> {
        let Some(made) = self.made.as_mut().filter(|_| changes_something(&call)) else {
            return Ok(perform(call));
        };
        let kind = discriminant(&call);
        *made += 1;
        match self.calls.get(*made - 1) {
            // The rows of a snapshot are read once.
            Some(_) if matches!(call, Call::Snapshot(_) | Call::OpenSnapshot(..)) => Err(Diverged),
            Some((earlier, outcome)) => (*earlier == kind).then(|| outcome.clone()).ok_or(Diverged),
            None => {
                let outcome = perform(call);
                self.calls.push((kind, outcome.clone()));
                Ok(outcome)
            }
        }
    }
}

pub(super) fn changes_something(call: &Call) -> bool {
    match call {
        Call::Fetch(_, fetch, _) => fetch.remove,
        Call::Insert(..) | Call::Close(_) | Call::Delete(..) | Call::Combine(..) => true,
        Call::Snapshot(_) | Call::OpenSnapshot(..) => true,
        Call::Flush(_)
        | Call::Select(..)
        | Call::SelectLast(..)
        | Call::NextPage(..)
        | Call::CloseCursor(..)
        | Call::Pause(_) => false,
    }
}
