//! Saving and loading whole tables.

use std::path::Path;

use spidercube::{Error, Failure};
use spidercube_saved::Existing;

use crate::fault::{Fault, Kind, Result};
use crate::role::Role;

impl Role<'_> {
    /// Saves a table in a folder, and counts its rows. *Collective* over `roles`.
    pub fn save(&mut self, table: &[u8], folder: &Path, roles: &str, replaces: bool) -> Result<u64> {
        let existing = if replaces { Existing::Replace } else { Existing::Refuse };
        let (group, table) = (self.group(roles)?, self.table(table)?.table);
        spidercube_saved::save(self.handle(), group, table, folder, existing).map_err(fault)
    }

    /// Inserts the rows saved in a folder, and counts them. *Collective* over `roles`.
    pub fn load(&mut self, table: &[u8], folder: &Path, roles: &str) -> Result<u64> {
        let (group, table) = (self.group(roles)?, self.table(table)?.table);
        spidercube_saved::load(self.handle(), group, table, folder).map_err(fault)
    }
}

/// A failure may come from another member, so it has only its words to tell a deadlock by.
fn fault(failure: Failure) -> Fault {
    let is_deadlock = failure.message.starts_with(&Error::Deadlock(String::new()).to_string());
    if is_deadlock { Kind::Deadlock } else { Kind::File }.because(failure)
}
