//! What the result keeps of each command.

use std::path::Path;

use spidercube::{Bytes, Failure, Record, Row, TaskFailure, host_name};
use spidercube_durable::Finished;
use spidercube_map::{Answer, result_columns};

use crate::template::Command;

/// The attribute `format` of such a result.
pub(crate) const FORMAT: &str = "spidercube commands";
/// The status of a command that was ended for overrunning a limit, or that never started.
pub(crate) const NO_STATUS: i32 = -1;

/// What one command did.
#[derive(Row)]
pub struct Entry {
    /// Its items, with spaces between them.
    pub item: String,
    /// As a shell would take it.
    pub command: String,
    /// Its exit status, 128 and a signal's number, or −1 if it has none.
    pub status: i32,
    /// How long it ran.
    pub seconds: f64,
    /// The most bytes that one of its processes had in memory.
    pub peak_memory: u64,
    /// Where it ran.
    pub host: String,
    /// What it printed.
    pub stdout: Bytes,
    /// What it complained of.
    pub stderr: Bytes,
}

impl Entry {
    pub(crate) fn before(command: &Command, host: &str) -> Self {
        let (seconds, peak_memory, stdout, stderr) = Default::default();
        let (item, command, host) = (command.item.clone(), command.to_string(), host.to_owned());
        Self { item, command, status: NO_STATUS, seconds, peak_memory, host, stdout, stderr }
    }

    /// That of a command whose worker is dead: what it last said of it.
    pub(crate) fn after(command: &Command, failure: &TaskFailure) -> Self {
        let known = failure
            .evidence
            .as_ref()
            .map_or_else(|| Self::before(command, &host_name()), |row| Record(row.clone()).to::<Self>());
        Self {
            seconds: if known.status == NO_STATUS { failure.spent.as_secs_f64() } else { known.seconds },
            ..known
        }
    }
}

/// Shows `each` the commands of a result, in the order in which they were first listed.
pub fn read_log(
    path: &Path,
    mut each: impl FnMut(u64, Option<&str>, Entry) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (file, columns) = (Finished::open(path)?, result_columns(&Entry::schema()));
    if file.attribute("format") != Some(FORMAT) {
        return Err(Failure::bad_input(format!("{} is no result of `spidercube run`", path.display())));
    }
    file.records(&columns)?.try_for_each(|row| {
        let Answer { key, failure, row, .. } = Answer::of(&row?);
        each(key, failure.as_deref(), row.to())
    })
}
